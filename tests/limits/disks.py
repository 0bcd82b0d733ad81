"""A disk that a test can fill, and then make room on."""

import errno
import resource
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

from tests.support.processes import family

ROOM = 1 << 20  # Left at first, so that it is the ledger's own writes that meet the end.


class Mounted:
    """A small file system in memory."""

    is_real = True

    def __init__(self, folder):
        self.folder = folder

    def fill(self, server, leaving):
        with (self.folder / "ballast").open("ab", buffering=0) as ballast:
            try:
                while ballast.write(bytes(1 << 20)):
                    pass
            except OSError as error:
                if error.errno != errno.ENOSPC:
                    raise
            ballast.truncate(ballast.tell() - leaving)

    def make_room(self, server):
        (self.folder / "ballast").unlink(missing_ok=True)


class Rationed:
    """Where mounting is not allowed: the server's processes may write no file past a size."""

    is_real = False

    def __init__(self, folder):
        self.folder = folder

    def fill(self, server, leaving):
        self._limit(server, leaving and leaving + (server.home / "afterlog.sqlite3-wal").stat().st_size)

    def make_room(self, server):
        self._limit(server, resource.RLIM_INFINITY)

    def _limit(self, server, size):
        for pid in family(server.process.pid):
            resource.prlimit(pid, resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))


@contextmanager
def small_disk():
    with tempfile.TemporaryDirectory(prefix="afterlog-disk-") as folder:
        mount = ["mount", "-t", "tmpfs", "-o", "size=128m", "tmpfs", folder]
        if subprocess.run(mount, capture_output=True, check=False).returncode:
            yield Rationed(Path(folder))
            return
        try:
            yield Mounted(Path(folder))
        finally:
            subprocess.run(["umount", "--lazy", folder], check=True)
