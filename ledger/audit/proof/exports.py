"""An export's lines: a heading, the seals, each run's events in order, and an end."""

from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import Any

from ledger.audit.proof.chains import RawEvent
from ledger.audit.proof.seal_index import SealIndex
from ledger.audit.proof.verifier import Scope, Stored, Verification, Verifier
from ledger.core.errors import Invalid
from ledger.core.json_text import Json, dumps, line
from ledger.core.records import VERSION
from ledger.core.seals import Damaged, Signed

_Numbered = tuple[int, Any]  # A line's number and its value.


def lines(
    project: str, run: str | None, now: float, seals: Iterable[Signed], runs: Iterable[tuple[str, Iterable[RawEvent]]]
) -> Iterator[str]:
    yield dumps({"kind": "export", "v": VERSION, "project": project, "run": run, "exported_at": now}) + "\n"
    for seal in seals:
        yield dumps(seal.document()) + "\n"
    count = 0
    for name, entries in runs:
        for seq, digest, record, payload, _ in entries:
            count += 1
            event = {"kind": "event", "run": name, "seq": seq, "hash": digest, "record": record, "payload": payload}
            yield dumps(event) + "\n"
    yield dumps({"kind": "end", "events": count}) + "\n"


def verify(values: Iterable[_Numbered], seal_index: SealIndex) -> Verification:
    reader = _Reader(iter(values))
    project, only_run = reader.heading()
    held = seal_index.projects()
    verifier = Verifier(seal_index, project, Scope.PROJECT_EXPORT if only_run is None else Scope.RUN_EXPORT)
    found = verifier.found
    if held and project not in held:
        found.fault(f"The seals given are of project {', '.join(map(line, held))}, and not of this one.")
    verifier.seals(reader.seals(found))
    for name, group in groupby(reader.events(found), lambda pair: pair[0]):
        entries = (entry for _, entry in group)
        if only_run in (None, name):
            verifier.run(name, entries)
        else:
            found.bad_run(name, next(entries).place, f"It does not belong in an export of run {line(only_run)}.")
    verifier.verdict(only_run)
    if found.bad_runs and found.held and not found.held.stored:
        found.caveats.append(f"Seal {found.held.number} is not in this export. If it is newer, ask for a new export.")
    return found


class _Reader:
    def __init__(self, values: Iterator[_Numbered]) -> None:
        self._values = values
        self._number = 0
        self._value: Json | None = None
        self._advance()

    def _advance(self) -> None:
        if pair := next(self._values, None):
            self._number, self._value = pair[0], pair[1] if isinstance(pair[1], dict) else {}
        else:
            self._value = None

    def heading(self) -> tuple[str, str | None]:
        match self._value:
            case {"kind": "export", "v": int(version)} if version != VERSION:
                raise Invalid("bad_export", f"It is in version {line(version)} of the format. Use a newer Afterlog.")
            case {"kind": "export", "v": version} if version != VERSION:
                raise Invalid("bad_export", "Its `v` is not a version number. Use the file as it was exported.")
            case {"kind": "export", "v": _, "project": str(project), "run": str() | None as run} if (
                project.isprintable()
            ):
                self._advance()
                return project, run
            case {"kind": "seal"}:
                raise Invalid("bad_export", "It is a seal, and not an export. Give it as --seal.")
        raise Invalid("bad_export", "It does not begin as an export does. `afterlog export` makes one.")

    def seals(self, found: Verification) -> Iterator[Stored]:
        while self._value is not None and self._value.get("kind") == "seal":
            name = f"The seal on line {self._number}"
            try:
                yield Stored(name, Signed.of(self._value))
            except Damaged as damage:
                found.fault(f"{name} {damage}.")
            self._advance()

    def events(self, found: Verification) -> Iterator[tuple[str, RawEvent]]:
        count, ended = 0, False
        while self._value is not None:
            if ended:
                found.fault(f"Line {self._number} comes after the export's end.")
            match self._value:
                case {
                    "kind": "event",
                    "run": str(run),
                    "seq": int() | str() as seq,
                    "hash": str(digest),
                    "record": str(record),
                    "payload": str() | None as payload,
                }:
                    count += 1
                    yield run, RawEvent(seq, digest, record, payload)
                case {"kind": "end", "events": int(total)}:
                    ended = True
                    if total != count:
                        found.fault(f"The export was made with {total:,} events, and now has {count:,}.")
                case _:
                    found.fault(f"Line {self._number} is not an event.")
            self._advance()
        if not count:
            found.fault("The export has no events, and every export is made with at least one.")
        if not ended:
            found.fault("The export has no last line: it was cut short.")
