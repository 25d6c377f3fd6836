"""Damaged files either read or get a message that names them, quickly and under a memory cap."""

import os
import random
import resource
import subprocess
import sys
import zipfile
import zlib
from pathlib import Path

import h5py
import numpy as np
import pytest

from spikepod.errors import InputError
from spikepod.spec import load_spec
from spikepod_engine.data.inspect.report import inspect_source
from tests.engine.data import making
from tests.engine.data.making import camera, table, write, write_folder

MEMORY_CAP = 1 << 30
PIECES = [
    b"\n",
    b",",
    b";",
    b'"',
    b"#",
    b"-",
    b"\0",
    b"\xff" * 4,
    b"\xff\xff\xff\x7f",
    b"nan",
    b"1e99",
]
PIECES += [
    b" ",
    b"\t",
    b".",
    b"&a ",
    b"*a",
    b"[",
    b"{",
    b": ",
    b"\\",
    b"..",
    b"/",
    b"\xff\xfe",
    b"!!",
]
# Parsed by our own code alone: a library's exception would mean a case that we did not think of.
OURS = ("csv", "bin", "aedat", "yaml", "json")


def seeds(folder):
    events = camera(12)
    files = {"a/1.csv": table((1, 2)), "b/1.csv": table((3, 4))}
    write_folder(folder, files)
    return {
        "events.csv": b"Title\n\ntrial;label;t (ms);unit\n1;a;0,5;3\n1;a;1.200,5;4\n2;b;7;0\n",
        "bare.csv": b"1 2 0 100\n3 4 1 250\n5 6 1 300\n",
        "features.csv": b"".join(b"%d.5,0,2,3,%d\n" % (n, n // 2) for n in range(4)),
        "manifest.csv": b"path,label,split,start,end\na/1.csv,a,train,0,0.5\nb/1.csv,b,test,0,1\n",
        "log.csv": b"trial,label,time,ax,n\n"
        + b"".join(
            b"%d,a,2024-03-01 10:00:0%d,0.%d,7\n" % (n // 5, n, n * n % 7) for n in range(9)
        ),
        "joined.csv": b"sweep,Elapsed (ms),emg,cue\n"
        + b"".join(b"%d,%d,0.%d,a\n" % (n // 8, n % 8 * 5, n * n % 7) for n in range(16)),
        "named.csv": b"mouse,trial,t_s,unit\nm1,1,0.5,A1\nm1,2,0.2,B2\nm2,1,0.1,A1\n",
        "a.mat": making.mat(x=np.ones((4, 5)), y=[0, 1, 0, 1], s={"t": range(5), "name": "ab"}),
        "cells.mat": making.mat(units=np.array([np.r_[0.1, 0.2, 0.9], np.r_[0.3, 0.5]], object)),
        "a.nwb": making.hdf5({"units/spike_times": [0.1, 0.4], "units/spike_times_index": [1, 2]}),
        "a.h5": making.hdf5({f"e/{n}": c for n, c in zip("txyp", np.array(events).T, strict=True)}),
        "a.npz": making.npz(x=np.ones((4, 5, 2)), y=[0, 1, 0, 1], t=range(5), lengths=[5] * 4),
        "a.bin": making.nmnist(events),
        "2.aedat": making.aedat2(events),
        "3.aedat": making.aedat3(
            making.aedat3_packet(events[:6]), making.aedat3_packet(events[6:])
        ),
        "a.aedat4": making.with_faery(folder / "s.aedat4", events).read_bytes(),
        "a.raw": making.with_faery(folder / "s.raw", events).read_bytes(),
        "a.dat": making.with_faery(folder / "s.dat", events).read_bytes(),
        "a.npy": making.npy(np.array(events, [(name, "i4") for name in "txyp"])),
        "a.wav": making.wav(making.tone(900, 0.005)),
        "a.zip": making.write_zip(folder / "s.zip", files).read_bytes(),
        "a.tar": making.write_tar(folder / "s.tar", files, "w").read_bytes()[:2560],
        "spec.yaml": b"name: a\ndata: {source: a, dt: 1e-3}\nmodel:\n  layers:\n    - size: 3\n",
        "spec.json": b'{"name": "a", "data": {"source": "a"}, "tags": ["b", 1]}',
    }


def mutated(content, draw):
    for _ in range(draw.choice([1, 1, 2, 5])):
        at = draw.randint(0, len(content))
        piece = draw.choice([draw.randbytes(1), draw.choice(PIECES), b""])
        end = draw.choice([at, at + len(piece), at + len(piece), at + draw.randint(0, 40), 10**6])
        content = content[:at] + piece + content[end:]
    return content


def error_of(path):
    try:
        load_spec(path) if path.stem == "spec" else inspect_source(str(path))
    except InputError as error:
        return error
    return None


def fuzz(folder, rounds):
    refused = 0
    for name, content in (files := seeds(folder)).items():
        assert error_of(write(folder / name, content)) is None
        draw = random.Random(name)
        for _ in range(rounds):
            if error := error_of(path := write(folder / name, mutated(content, draw))):
                case = name, path.read_bytes(), error
                assert path.stem == "spec" or str(folder) in str(error), case
                assert str(error).replace("\n", "").isprintable(), case
                assert not (name.endswith(OURS) and error.__cause__), case
                refused += 1
    assert rounds < refused < rounds * (len(files) - 1)


def capped(*command, cwd=None, home):
    return subprocess.run(
        list(map(str, command)),
        capture_output=True,
        text=True,
        cwd=cwd,
        env={**os.environ, "SPIKEPOD_HOME": str(home), "OPENBLAS_NUM_THREADS": "1"},
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_CAP, MEMORY_CAP)),
    )


@pytest.mark.parametrize("rounds", [20, pytest.param(300, marks=pytest.mark.slow)])
def test_mutated_files(tmp_path, rounds):
    root = Path(__file__).parents[3]
    result = capped(
        sys.executable,
        "-m",
        "tests.engine.data.test_fuzz",
        tmp_path,
        rounds,
        cwd=root,
        home=tmp_path / ".home",
    )
    assert result.returncode == 0, result.stderr


def zip_bomb(path):
    """It says what it would unpack to, so it need not hold that much."""
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("a/1.bin", bytes(1 << 20))
        archive.filelist[0].file_size = 1 << 40


def gzip_bomb(path):
    packer = zlib.compressobj(wbits=31)
    write(path, (packer.compress(bytes(8 << 20)) + packer.flush()) * 140)


def endless_hdf5(path):
    with h5py.File(path, "w") as file:
        for name in ("times", "units"):
            file.create_dataset(f"spikes/{name}", (2**40,), h5py.vlen_dtype("f4"), chunks=(8,))


def vast_image(path):
    def chunk(body):
        return (len(body) - 4).to_bytes(4) + body + zlib.crc32(body).to_bytes(4)

    header = chunk(b"IHDR" + (12_000).to_bytes(4) * 2 + bytes([8, 2, 0, 0, 0]))
    write(path, b"\x89PNG\r\n\x1a\n" + header + chunk(b"IDAT"))


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (zip_bomb, "unpacks to more than 1.0 GiB"),
        pytest.param(gzip_bomb, "unpacks to more than 1.0 GiB", marks=pytest.mark.slow),
        (endless_hdf5, "the limit is 10,000,000"),
        (vast_image, "more than the limit of 16,777,216 channels"),
    ],
)
def test_input_past_a_limit_is_refused_and_leaves_nothing(tmp_path, spikepod_command, make, cause):
    make(path := tmp_path / "upload")
    result = capped(spikepod_command, "data", "inspect", path, home=tmp_path / "home")
    assert (result.returncode, result.stderr.count("\n")) == (2, 1), result.stderr
    assert result.stderr.startswith(f"error: {path}: ")
    assert cause in result.stderr
    assert list((tmp_path / "home").glob("cache/*/*")) == []


if __name__ == "__main__":
    fuzz(Path(sys.argv[1]), int(sys.argv[2]))
