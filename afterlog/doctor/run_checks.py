"""Runs every check that can be run, in an order that puts causes before their effects."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from afterlog.doctor import background_work, database, machine
from afterlog.doctor.findings import Finding, Findings, Grade, fault


@dataclass(frozen=True, slots=True)
class _Check:
    name: str
    look: Callable[[], Findings]
    needs: str = ""  # A check without which this one would only repeat its fault.


_CHECKS = (
    _Check("folder", machine.folder),
    _Check("disk", machine.disk),
    _Check("address", machine.address),
    _Check("database", database.reachable),
    _Check("encoding", database.encoding, "database"),
    _Check("durability", database.durability, "database"),
    _Check("connections", database.connections, "database"),
    _Check("clock", database.clock, "database"),
    _Check("migrations", database.migrations, "database"),
    _Check("triggers", database.append_only, "migrations"),
    _Check("broker", background_work.broker),
    _Check("processes", background_work.processes, "migrations"),
    _Check("actions", background_work.actions, "migrations"),
    _Check("outgoing", background_work.addresses, "migrations"),
    _Check("seals", background_work.sealing, "migrations"),
    _Check("verification", background_work.verification, "migrations"),
)


def examine() -> Iterator[tuple[str, Finding]]:
    broken: dict[str, str] = {}  # Each check that did not pass, and the one that is to blame.
    for check in _CHECKS:
        if cause := broken.get(check.needs):
            broken[check.name] = cause
            yield check.name, Finding(Grade.SKIPPED, f"It needs the fault in `{cause}` mended first.")
            continue
        for finding in _survive(check):
            if finding.grade == Grade.FAULT:
                broken[check.name] = check.name
            yield check.name, finding


def _survive(check: _Check) -> Findings:
    try:
        yield from check.look()
    except Exception as error:  # noqa: BLE001  Whatever is broken, the other checks are still wanted.
        cause = str(error).partition("\n")[0]
        yield fault(f"The check failed: {type(error).__name__}: {cause}", "Mend that, and run it again.")
