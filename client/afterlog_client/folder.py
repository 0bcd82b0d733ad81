"""A folder whose files change all at once or not at all. An `OSError` from here means that no file changed."""

import fcntl
import hashlib
import os
import stat
import uuid
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from afterlog_client.errors import Refused


def sha256(content: bytes | None) -> str | None:
    """None stands for no file, here and below."""
    return None if content is None else hashlib.sha256(content).hexdigest()


class Folder:
    def __init__(self, root: str | os.PathLike[str]) -> None:
        self.root = Path(root).resolve()

    def name(self, path: str | os.PathLike[str]) -> str:
        """The path from the root, with links followed. One that leads outside is refused."""
        # Not `resolve`, which raises RuntimeError on a loop of links.
        target = Path(os.path.realpath(self.root / path))
        if self.root not in target.parents:
            raise Refused(f"{path} is not inside {self.root}.")
        return target.relative_to(self.root).as_posix()

    def read(self, name: str) -> bytes | None:
        target = self._at(name)
        if not target.exists():
            return None
        if not target.is_file():
            raise Refused(f"{name} is not a regular file.")
        return target.read_bytes()

    def hashes(self, names: Iterable[str]) -> dict[str, str | None]:
        return {name: sha256(self.read(name)) for name in names}

    def mode(self, name: str) -> int | None:
        target = self._at(name)
        return stat.S_IMODE(target.stat().st_mode) if target.exists() else None

    def missing_folders(self, name: str) -> list[str]:
        """Those that a file of this name would need, innermost first."""
        return [self.name(folder) for folder in self._at(name).parents if not folder.exists()]

    def put(self, name: str, content: bytes | None, mode: int | None) -> None:
        target = self._at(name)
        if content is None:
            target.unlink()
        else:
            with self._room_for(name):
                _replace(target, content, mode)
        _sync(target.parent)

    def move(self, name: str, to: str) -> None:
        with self._room_for(to):
            self._at(name).rename(self._at(to))
        _sync(self._at(to).parent)

    def remove_if_empty(self, folders: Sequence[str]) -> None:
        for folder in folders:
            with suppress(OSError, Refused):
                self._at(folder).rmdir()

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Keeps these tools, in other threads and processes, from coming between a check and its change."""
        descriptor = os.open(self.root, os.O_RDONLY)
        try:
            with suppress(OSError):  # NFS cannot lock a folder
                fcntl.flock(descriptor, fcntl.LOCK_EX)
            yield
        finally:
            os.close(descriptor)

    def _at(self, name: str) -> Path:
        if self.name(name) != name:
            raise Refused(f"{name} now leads to {self.name(name)}.")
        return self.root / name

    @contextmanager
    def _room_for(self, name: str) -> Iterator[None]:
        made = self.missing_folders(name)
        try:
            self._at(name).parent.mkdir(parents=True, exist_ok=True)
            yield
        except OSError:
            self.remove_if_empty(made)
            raise


def _replace(target: Path, content: bytes, mode: int | None) -> None:
    draft = target.with_name(f".afterlog-{uuid.uuid4().hex}")
    # Private until it has its mode, since the file that it replaces may be.
    descriptor = os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o666 if mode is None else 0o600)
    try:
        with os.fdopen(descriptor, "wb") as file:
            file.write(content)
            file.flush()
            with suppress(FileNotFoundError, PermissionError):  # only root may give a file away
                owner = target.stat()
                os.fchown(descriptor, owner.st_uid, owner.st_gid)
            if mode is not None:
                os.fchmod(descriptor, mode)
            os.fsync(descriptor)
        draft.replace(target)
    except BaseException:
        draft.unlink(missing_ok=True)
        raise


def _sync(folder: Path) -> None:
    """The change is made by now, so a failure here must not pass for a refusal."""
    with suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
