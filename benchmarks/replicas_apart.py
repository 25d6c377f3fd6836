"""Runs a job's two replicas in two network namespaces, on PostgreSQL, Redis and S3. Needs root.

    python -m benchmarks.replicas_apart [--nmnist ZIP]

Both namespaces are new, and a veth pair is their only link. The first holds the servers, the API
and a worker, and the second another worker. It exits 0 only if each job's replicas talked over that
link and nowhere else, and its weights are those of two replicas under `spikepod train`.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

from benchmarks.conv.workloads import nmnist_job
from benchmarks.speed import workloads
from tests.harness import servers
from tests.harness.deployment import SPIKEPOD, Deployment, reaches, training_process
from tests.harness.processes import until

ADDRESSES = {"near": "192.0.2.1", "far": "192.0.2.2"}  # reserved for examples
SETTINGS = ["resources.threads=1", "resources.replicas=2", "train.epochs=4"]


def connect(stack: ExitStack) -> list[str]:
    """Make the second namespace. Gives the words that run a command in it."""
    holder = subprocess.Popen(
        ["unshare", "--net", "sh", "-c", "echo ready && read line"],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
    )
    if not stack.enter_context(holder).stdout.readline():
        raise SystemExit("this kernel forbids network namespaces")
    enter = ["nsenter", "--target", str(holder.pid), "--net"]
    subprocess.run(
        f"ip link add near type veth peer name far netns {holder.pid}".split(), check=True
    )
    for prefix, (name, address) in zip(([], enter), ADDRESSES.items(), strict=True):
        for words in (f"addr add {address}/24 dev {name}", f"link set {name} up", "link set lo up"):
            subprocess.run([*prefix, "ip", *words.split()], check=True)
    return enter


def sockets_of(worker, prefix: list[str]) -> set[str]:
    """The addresses at both ends of its training process's sockets, as its namespace sees them."""
    listing = subprocess.run([*prefix, "ss", "-Htanp"], capture_output=True, text=True, check=True)
    its = f"pid={training_process(worker).pid},"
    rows = [line.split() for line in listing.stdout.splitlines() if its in line]
    ends = [end for row in rows for end in row[3 : 4 if row[0] == "LISTEN" else 5]]
    return {end.rpartition(":")[0].strip("[]").removeprefix("::ffff:") for end in ends}


def run(folder: Path, nmnist: Path | None) -> bool:
    os.environ["SPIKEPOD_HOME"] = str(folder / "local")
    jobs = {"recurrent adlif": workloads.recurrent(folder)}
    jobs |= {"convolutions": nmnist_job(folder, nmnist, seed=0)} if nmnist else {}
    with ExitStack() as stack:
        prefixes = {"near": [], "far": connect(stack)}
        cluster = stack.enter_context(servers.cluster(ADDRESSES["near"]))
        deployment, workers = stack.enter_context(Deployment(folder, cluster)).serve(), {}
        for name, prefix in prefixes.items():
            own = {"SPIKEPOD_REPLICA_ADDRESS": name, "SPIKEPOD_HOME": str(folder / name)}
            worker = deployment.process(name, "worker", "--partition", name, environment=own)
            worker.command[:0] = prefix
            workers[name] = worker.start()
        until(lambda: all("is ready" in worker.output() for worker in workers.values()))
        passed = True
        for label, workload in jobs.items():
            file = workload.changed(*SETTINGS).file
            job = deployment.client.submit(file)
            reaches(job, "running", epoch=1)
            seen = {name: sockets_of(workers[name], prefix) for name, prefix in prefixes.items()}
            record, alone = job.wait().record, file.parent / "alone"
            subprocess.run(
                [SPIKEPOD, "train", file, "--out", alone], check=True, capture_output=True
            )
            runs = alone, job.download(file.parent / "apart")
            same = len({(each / "model.safetensors").read_bytes() for each in runs}) == 1
            linked = all(addresses == set(ADDRESSES.values()) for addresses in seen.values())
            print(
                f"{label}: {record.state} on {' and '.join(record.replicas)}, attempt "
                f"{record.attempt}; sockets on {', '.join(sorted(set().union(*seen.values())))}; "
                f"{'the same' if same else 'OTHER'} weights as on one machine"
            )
            passed &= same and linked
    return passed


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--nmnist", type=Path, help="the N-MNIST sample, for the convolutions")
    parser.add_argument("--inside", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if not options.inside:
        again = [sys.executable, "-m", __spec__.name, "--inside", *sys.argv[1:]]
        sys.exit(subprocess.run(["unshare", "--net", *again]).returncode)
    with tempfile.TemporaryDirectory() as folder:
        sys.exit(not run(Path(folder), options.nmnist))


if __name__ == "__main__":
    main()
