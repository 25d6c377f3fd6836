"""A small file system that only our own processes see, so that a test can fill it."""

import subprocess
from contextlib import contextmanager, suppress
from pathlib import Path

_MOUNT = 'mount -t tmpfs -o size="$1"m none "$0" && echo mounted && read line'


class NoPrivateMounts(Exception):
    pass


class SmallDisk:
    """Mounted at `path` for the commands that start with `prefix`."""

    def __init__(self, path, pid):
        self.path, self._root = path, Path(f"/proc/{pid}/root")
        self.prefix = ["nsenter", "--target", pid, "--user", "--mount", "--preserve-credentials"]

    def reach(self, path):
        """The same file, for this process."""
        return self._root / path.relative_to("/")

    def fill(self):
        with self.reach(self.path / "filler").open("ab", buffering=0) as file, suppress(OSError):
            while True:
                file.write(bytes(2**20))

    def clear(self):
        self.reach(self.path / "filler").unlink()


@contextmanager
def small_disk(path, mib):
    path.mkdir(parents=True)
    command = ["unshare", "-rm", "sh", "-c", _MOUNT, path, str(mib)]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(command, **pipes) as holder:
        if not holder.stdout.readline():
            raise NoPrivateMounts("this kernel forbids private mounts")
        yield SmallDisk(path, holder.pid)
