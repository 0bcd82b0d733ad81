"""Where a simulation keeps its ledger. Either runs a rule as one transaction, and shows the result in `seen`."""

from contextlib import suppress
from copy import deepcopy
from types import SimpleNamespace
from unittest.mock import patch

from ledger.core.enums import Phase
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

    def set_phase(self, rollback, phase):
        self.seen.phases[rollback] = phase

    def due_turns(self, rollback):
        """The runs that `turns.of` picks."""
        parked = [item for item in self.seen.all_items.values() if item.parked and item.rollback == rollback]
        if self.seen.phases[rollback] == Phase.RUNNING:
            parked = filter(self._is_ready, parked)
        return [item.run for item in sorted(parked, key=lambda item: item.position)]

    def _is_ready(self, item):
        ahead = [one for lane in item.lanes for one in self.seen.items_ahead(item.rollback, *lane, 1)]
        return not ahead or not all(one.open for one in ahead)

    def transact(self, now, run, rule, events=()):
        work = UnitOfWork(self.seen, SETTINGS, now, salt=lambda: "")
        rule(work)
        self.seen.save(work)
        return work


class InDatabase:
    """The real write path. `seen` only collects what was stored, for the actors to look at: no rule reads it."""

    def __init__(self, project):
        from ledger.accounts.users import digest

        self.project, self.seen, self.key, self.guessed = project, MemoryStore(), None, 0
        project.keys.create(role="agent", digest=digest("simulation"))

    def set_controls(self, gates, stops):
        from ledger.gates import changes

        changes.replace_gates(self.project, "oncall", gates, "Why")
        for row in self.project.stops.all():
            changes.lift(self.project, "oncall", row.id)
        for stop in stops:
            with patch.object(changes, "secrets", SimpleNamespace(token_hex=lambda _, stop=stop: stop.id[5:])):
                changes.stop(self.project, stop.actor, stop.reach)

    def set_phase(self, rollback, phase):
        from ledger.models import Rollback

        new = {"project": self.project, "phase": phase, "proposed_seq": 0, "created_at": 0, "moved_at": 0}
        Rollback.objects.update_or_create({"phase": phase}, new, id=rollback)
        self.seen.phases[rollback] = phase

    def due_turns(self, rollback):
        from ledger.delivery import turns
        from ledger.models import Rollback

        with patch.object(turns, "_give") as give:
            turns.of(Rollback.objects.get(id=rollback))
        return give.call_args.args[1]

    def transact(self, now, run, rule, events=()):
        from ledger import append
        from ledger.accounts import api_keys
        from ledger.db.guess import memory
        from ledger.db.guess.store import Miss
        from ledger.db.prefetch import Wanted

        def whole(work):
            rule(work)
            return work

        with patch.object(append, "time", SimpleNamespace(time=lambda: now)):
            work = None
            if events and self.key and (kept := memory.slot(self.project.pk, run).take()):
                with suppress(Miss):
                    work = append.guess(self.key, deepcopy(kept), whole, lambda one: one)  # `seen` has the same.
                    self.guessed += 1
            if work is None:
                self.key = api_keys.authenticate("simulation")
                keep = run if events and self.key.row_versions else ""
                work = append.transact(self.project, [run], whole, Wanted.by(events) if events else None, keep)
        self.seen.save(work)
        return work
