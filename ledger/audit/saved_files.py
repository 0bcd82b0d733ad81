"""Exports and seals as people keep them: gzipped, reformatted, re-encoded, piped, or as a webhook's body."""

import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from ledger.audit.proof import exports
from ledger.audit.proof.seal_index import SealIndex
from ledger.audit.proof.verifier import Verification, hold
from ledger.core.errors import Invalid
from ledger.core.seals import Damaged, Signed
from ledger.jsonio.files import Source


def verify_export(path: Path, seal_index: SealIndex) -> Verification:
    with _opened(path) as source, closing(source.values()) as values:
        try:
            found = exports.verify(_unlisted(values), seal_index)
        except Invalid as error:
            raise Invalid(error.code, f"Cannot verify {path}. {error.detail}") from None
        for problem in source.problems:
            found.fault(problem.detail)
    return found


def _unlisted(values: Iterator[tuple[int, object]]) -> Iterator[tuple[int, object]]:
    """`jq --slurp` makes one array of the lines."""
    for number, value in values:
        yield from ((number, item) for item in (value if value and isinstance(value, list) else [value]))


def hold_seals(seal_index: SealIndex, path: Path) -> None:
    files = (one for one in path.rglob("[!.]*.json*") if one.is_file()) if path.is_dir() else [path]
    if not sum(_hold_file(seal_index, file) for file in files):
        raise Invalid("bad_seal", f"There is no seal in {path}. `afterlog seal` prints one.")


def _hold_file(seal_index: SealIndex, path: Path) -> int:
    count = 0
    with _opened(path) as source, closing(source.records()) as records:
        for _, record in records:
            if record.get("kind") == "export":
                raise Invalid("bad_seal", f"{path} is an export, and not a seal. Give it as --file.")
            document = record["data"] if isinstance(record.get("data"), dict) else record
            try:
                hold(seal_index, Signed.of(document), str(path))
            except Damaged as damage:
                raise Invalid("bad_seal", f"{path} holds no seal: it {damage}.") from None
            count += 1
        if source.problems:
            raise Invalid("bad_seal", f"Cannot read the seal in {path}. {source.problems[0].detail}")
    return count


@contextmanager
def _opened(path: Path) -> Iterator[Source]:
    with ExitStack() as stack:
        try:
            file = sys.stdin.buffer if path == Path("-") else stack.enter_context(path.open("rb"))
            if not file.seekable():
                spool = stack.enter_context(tempfile.TemporaryFile())
                shutil.copyfileobj(file, spool)
                file = spool
        except OSError as error:
            raise Invalid("unreadable", f"Cannot read {path}: {error.strerror}.") from None
        yield Source(file)
