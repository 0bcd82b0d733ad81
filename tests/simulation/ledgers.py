"""Where a simulation keeps its ledger. Either runs a rule as one transaction, and shows the result in `seen`."""

from types import SimpleNamespace
from unittest.mock import patch

from ledger.core.gates.definitions import Controls
from ledger.core.memory_store import MemoryStore
from ledger.core.unit_of_work import ProjectSettings, UnitOfWork
from ledger.schema_check import expectations

SETTINGS = ProjectSettings("simulation", b"secret", expectations, pickup_seconds=60, action_lease=20)


class InMemory:
    def __init__(self):
        self.seen = MemoryStore()

    def set_controls(self, gates, stops):
        self.seen.in_force = Controls(sorted(gates, key=lambda gate: gate.name), stops)

    def transact(self, now, run, rule, events=()):
        work = UnitOfWork(self.seen, SETTINGS, now, salt=lambda _: "")
        rule(work)
        self.seen.save(work)
        return work


class InDatabase:
    """The real write path. `seen` only collects what was stored, for the actors to look at: no rule reads it."""

    def __init__(self, project):
        self.project, self.seen = project, MemoryStore()

    def set_controls(self, gates, stops):
        from ledger.gates import changes

        changes.replace_gates(self.project, "oncall", gates, "Why")
        for row in self.project.stops.all():
            changes.lift(self.project, "oncall", row.id)
        for stop in stops:
            with patch.object(changes, "secrets", SimpleNamespace(token_hex=lambda _, stop=stop: stop.id[5:])):
                changes.stop(self.project, stop.actor, stop.reach)

    def transact(self, now, run, rule, events=()):
        from ledger import append
        from ledger.db.prefetch import Wanted

        def whole(work):
            rule(work)
            return work

        with patch.object(append, "time", SimpleNamespace(time=lambda: now)):
            work = append.transact(self.project, [run], whole, Wanted.by(events) if events else None)
        self.seen.save(work)
        return work
