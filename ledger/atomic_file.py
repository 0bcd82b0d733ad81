"""Writing a small file so that a crash cannot leave half of it."""

import os
import tempfile
from pathlib import Path


def keep(path: Path, text: str, mode: int) -> None:
    """The file appears whole or not at all, and is on the disk when this returns."""
    handle, draft = tempfile.mkstemp(dir=path.parent, prefix=".")
    try:
        with os.fdopen(handle, "w") as file:
            os.fchmod(handle, mode)
            file.write(text)
            file.flush()
            os.fsync(handle)
        Path(draft).replace(path)
    finally:
        Path(draft).unlink(missing_ok=True)
    folder = os.open(path.parent, os.O_RDONLY)
    try:
        os.fsync(folder)
    finally:
        os.close(folder)
