"""The rules' view of one project for the length of one transaction.

A `UnitOfWork` reads through to a `Store` as the rules ask, so that a write costs the same in a run of any length,
and collects what they change. Whoever opened it stores `written` and `touched`, or drops them both.
"""

import json
import secrets
import weakref
from collections.abc import Callable, Collection, Iterable, Iterator
from functools import partial
from operator import attrgetter
from typing import Any, NamedTuple

from ledger.core import long_values, payload_fields
from ledger.core.alike_steps import AlikeSteps
from ledger.core.gates import definitions
from ledger.core.gates.definitions import Controls
from ledger.core.json_text import Json, fingerprint
from ledger.core.protocol.limits import Checker, Limits
from ledger.core.records import Written
from ledger.core.resource_steps import ResourceSteps
from ledger.core.state import Action, Approval, Attempt, Doubt, EffectKey, Group, Hit, Item, Pointer, Run, Step
from ledger.core.store import LAST, Reuse, Store, Taken

Thing = Run | Step | Attempt | Group | Pointer | EffectKey | Action | Approval | Hit | Item | Doubt


class ProjectSettings(NamedTuple):
    """A project's name, secret and settings."""

    project: str
    secret: bytes
    checker: Checker
    pickup_seconds: float = 900
    allow_auto_resume: bool = True
    action_lease: float = 60
    action_backoff: float = 1
    limits: Limits = Limits()
    second_person: bool = False


class Sender(NamedTuple):
    agent: str = ""  # The one that its key is bound to.
    imports: bool = False  # It tells of the past, so no gate has anything to say.


class Preloaded(NamedTuple):
    run: str
    step_names: Collection[str]
    steps: list[Step]  # Those of the names that exist.
    request_ids: Collection[str]
    records: list[Json]
    attempt: Attempt | None  # The run's latest.


def _salts() -> Iterator[str]:
    """Several from each call of the system, which lets other threads in."""
    while True:
        yield from secrets.token_bytes(16 * 8).hex(" ", 16).split()


class UnitOfWork:
    def __init__(
        self, store: Store, settings: ProjectSettings, now: float, salt: Callable[[], str] | None = None
    ) -> None:
        self.store = store
        self.settings = settings
        self.now = now
        self.salt = salt or _salts().__next__
        self.sender = Sender()
        self.written: list[Written] = []
        self.unsaved: dict[tuple[str, int], Json] = {}  # The payloads that may hold long values, by run and `seq`.
        self.touched: dict[int, Thing] = {}
        self.stored_texts: dict[int, dict[str, str]] = {}  # By `id`, as they were read. They need not be sent back.
        self.new_steps: set[int] = set()  # Those of `touched` that have no row yet.
        self.vacated: list[tuple[str, str, int, int]] = []  # The rollback and lane of each item that has ended.
        self._runs: dict[str, Run] = {}
        self._new_runs: set[str] = set()  # Runs with nothing stored, which need no look-ups.
        self._steps: dict[str, dict[str, Step | None]] = {}
        self._by_key: dict[str, dict[int, Step]] = {}
        self._pointers: dict[tuple[str, str], Pointer | None] = {}
        self.locked_keys: dict[str, EffectKey] = {}
        self._attempts: dict[tuple[str, int], Attempt] = {}
        self._groups: dict[tuple[str, str], Group] = {}
        self._actions: dict[str, Action] = {}
        self._step_actions: dict[tuple[str, str], set[str]] = {}
        self._orphans: dict[tuple[str, str, str | None], dict[int, Step]] = {}  # As `Store.orphans` is asked.
        self._doubts: dict[str, dict[str, Doubt]] = {}
        self._records: dict[tuple[str, str], Json | None] = {}
        self._controls: Controls | None = None
        self._approvals: dict[str, Approval] = {}
        self._hits: dict[tuple[str, str], Hit] = {}
        self._last_hits: dict[str, Hit | None] = {}
        self._items: dict[tuple[str, str], Item] = {}
        # With a cycle, all that a request has made would wait for the collector.
        adopt = partial(UnitOfWork._adopt, weakref.proxy(self))
        self.resources, self.alike = ResourceSteps(store, adopt), AlikeSteps(store, adopt, self.touched.keys())

    def touch(self, thing: Thing) -> None:
        self.touched[id(thing)] = thing

    def fingerprint(self, purpose: str, value: Any) -> str:
        return fingerprint(self.settings.secret, purpose, value)

    def run(self, name: str) -> Run:
        """A run that nobody has written to has `seq` 0."""
        if name not in self._runs:
            self._runs[name] = self.store.run(name)
            if not self._runs[name].seq:
                self._new_runs.add(name)
        return self._runs[name]

    def has_run(self, name: str) -> bool:
        return name in self._runs

    def preload(self, read: Preloaded) -> None:
        """Takes what the store read with the run's lock, so that the rules need not ask for it."""
        run = read.run
        self._adopt(read.steps)
        self._steps[run] = dict.fromkeys(read.step_names) | self._steps.get(run, {})
        for one in read.request_ids:
            self._records[run, one] = None
        for record in read.records:
            self._records[run, record["id"]] = record
        if read.attempt:
            self._attempts[run, read.attempt.number] = read.attempt

    # Steps

    def step(self, run: str, name: str) -> Step | None:
        known = self._steps.setdefault(run, {})
        if name not in known and run not in self._new_runs:
            self._adopt(self.store.steps(run, [name]))
        return known.setdefault(name, None)

    def load_steps(self, run: str, names: Iterable[str]) -> list[Step]:
        if not (wanted := dict.fromkeys(names)):
            return []
        known = self._steps.setdefault(run, {})
        if missing := [name for name in wanted if name not in known]:
            if run not in self._new_runs:
                self._adopt(self.store.steps(run, missing))
            for name in missing:
                known.setdefault(name, None)
        return [step for name in wanted if (step := known[name])]

    def add_step(self, step: Step) -> None:
        self._steps.setdefault(step.run, {})[step.name] = step
        self.new_steps.add(id(step))

    def steps_where(self, run: str, field: str, value: object) -> list[Step]:
        """`field` is "watched", "undoes", "group", or "state" for any but the committed. These are indexed."""
        if run not in self._new_runs:
            self._adopt(self.store.steps_where(run, field, value))
        found = (step for step in self._steps.get(run, {}).values() if step and getattr(step, field) == value)
        return sorted(found, key=lambda step: step.position)

    def outline(self, run: str, after: int = 0, until: int = LAST) -> list[Step]:
        """Every step beyond a position and up to another, for reading its facts only."""
        steps = {step.name: step for step in self.store.outline(run, after, until)}
        loaded = filter(None, self._steps.get(run, {}).values())
        steps.update((step.name, step) for step in loaded if after < step.position <= until)
        return sorted(steps.values(), key=lambda step: step.position)

    def whole(self, steps: Iterable[Step], *, with_evidence: bool = True) -> list[Step]:
        """With their long values, for reading only. That takes one query, if there are any."""
        found = [step.copy({}) if long_values.has_any(step) else step for step in steps]
        long_values.restore(((step.run, step) for step in found), self._payloads, with_evidence=with_evidence)
        return found

    def declared(self, step: Step) -> Json:
        if step.declaration == "{}":
            return {}
        if long_values.is_abridged(step.declaration):
            (step,) = self.whole([step], with_evidence=False)
        return payload_fields.at_hand(step)

    def _payloads(self, places: Collection[tuple[str, int]]) -> Iterator[tuple[str, int, Json]]:
        yield from ((*place, self.unsaved[place]) for place in places if place in self.unsaved)
        if stored := [place for place in places if place not in self.unsaved]:
            yield from self.store.payloads(stored)

    def _adopt(self, steps: Iterable[Step]) -> None:
        for step in steps:
            if self._steps.setdefault(step.run, {}).setdefault(step.name, step) is step:
                self.stored_texts[id(step)] = {"declaration": step.declaration, "evidence": step.evidence}
                self.index(step)
                if step.mark:
                    self.resources.index(step)
                if step.blocking:
                    self.index_orphan(step)

    def index(self, step: Step) -> None:
        if step.key:
            self._by_key.setdefault(step.key, {})[id(step)] = step
        if step.twin:
            self._by_key.setdefault(step.twin, {})[id(step)] = step
        if step.likeness:
            self.alike.index(step)

    def index_orphan(self, step: Step) -> None:
        for resource in (None, step.resource):
            self._orphans.setdefault((step.run, step.tool, resource), {})[id(step)] = step

    def first_orphan(self, run: str, tool: str, resource: str | None) -> Step | None:
        """Of a tool's blocking orphans. With None, whatever its resource."""
        most = 1
        while run not in self._new_runs:  # Some of the stored ones may have been settled in this transaction.
            self._adopt(page := self.store.orphans(run, tool, resource, most))
            current = self.load_steps(run, [one.name for one in page])
            if len(page) < most or any(one.is_orphan_of(tool, resource) for one in current):
                break
            most *= 8
        loaded = self._orphans.get((run, tool, resource), {}).values()
        return min(
            (one for one in loaded if one.is_orphan_of(tool, resource)), key=attrgetter("position"), default=None
        )

    # Pointers

    def pointers(self, run: str, names: Collection[str]) -> list[Pointer | None]:
        if missing := {name for name in names if name and (run, name) not in self._pointers}:
            self._pointers.update(((run, name), None) for name in missing)
            self._pointers.update(((run, one.name), one) for one in self.store.pointers(run, missing))
        return [self._pointers.get((run, name)) for name in names]

    def loaded_pointers(self, run: str) -> dict[str, Pointer]:
        return {one.name: one for one in self._pointers.values() if one and one.run == run}

    def point(self, run: str, name: str, step: str, seq: int) -> None:
        """It is overwritten whole, so it is not read first."""
        pointer = self._pointers[run, name] = self._pointers.get((run, name)) or Pointer(run, name, step, seq)
        pointer.step, pointer.seq = step, seq
        self.touch(pointer)

    # Keys

    def lock_keys(self, fingerprints: Iterable[str], resources: Iterable[str] = ()) -> None:
        missing = {one for one in fingerprints if one and one not in self.locked_keys}
        if rows := missing | {one for one in resources if one and one not in self.locked_keys}:
            self.locked_keys.update((key.fingerprint, key) for key in self.store.keys(rows))
        if missing:
            self._adopt(self.store.steps_with_keys(missing))

    def resource(self, fingerprint: str) -> EffectKey:
        self.lock_keys((), [fingerprint])
        return self.locked_keys[fingerprint]

    def key(self, fingerprint: str) -> EffectKey:
        if fingerprint not in self.locked_keys:
            self.lock_keys([fingerprint])
        return self.locked_keys[fingerprint]

    def holders(self, key: str) -> list[Step]:
        """The steps, in any run, through which the key's effect has or may have happened."""
        return [step for step in self._with_key(key) if step.holds_key] if key else []

    def reuses(self, source: Step) -> list[Reuse]:
        """Of this step's result. It loads none of the steps, as there may be any number."""
        field, value = ("key", source.key) if source.key else ("twin", source.twin)
        self.lock_keys([source.key])
        stored = self.store.reuses(field, [value])
        found = [one for one in stored if not self._steps.get(one.run, {}).get(one.step)]
        loaded = (one for one in self._by_key.get(value, {}).values() if one.reused)
        found += (Reuse(one.run, one.name, one.source_run, one.source_step) for one in loaded)
        return sorted(one for one in found if (one.source_run, one.source_step) == (source.run, source.name))

    def doubts(self, run: Run) -> list[Doubt]:
        """The open ones. They are read each time, as whoever adds one does not hold this run's lock."""
        if not run.reused:
            return []
        known = self._doubts.setdefault(run.name, {})
        for stored in self.store.doubts(run.name):
            known.setdefault(stored.name, stored)
        return sorted((one for one in known.values() if one.open), key=attrgetter("name"))

    def twins(self, fingerprint: str) -> list[Step]:
        """Those that are `unanswered`, in any run."""
        self._adopt(self.store.twins(fingerprint))
        found = (step for step in self._by_key.get(fingerprint, {}).values() if step.unanswered)
        return sorted(found, key=lambda step: (step.changed_at, step.run, step.name))

    def _with_key(self, key: str) -> list[Step]:
        self.key(key)
        found = (step for step in self._by_key.get(key, {}).values() if step.key == key)
        return sorted(found, key=lambda step: (step.changed_at, step.run, step.name))

    # Gates

    @property
    def controls(self) -> Controls:
        self._controls = self._controls or (definitions.NONE if self.sender.imports else self.store.controls())
        return self._controls

    def keep(self, thing: Approval | Hit) -> None:
        self.touch(thing)
        if isinstance(thing, Approval):
            self._approvals[thing.id] = thing
            return
        if thing.bucket in self._last_hits and (thing.run, thing.name) not in self._hits:
            self._last_hits[thing.bucket] = thing
        self._hits[thing.run, thing.name] = thing

    def approval(self, run: str, name: str) -> Approval | None:
        if name and name not in self._approvals and (stored := self.store.approval(run, name)):
            self._approvals[name] = stored
        found = self._approvals.get(name)
        return found if found and found.run == run else None

    def open_approvals(self, run: str) -> list[Approval]:
        for stored in self.store.open_approvals(run):
            self._approvals.setdefault(stored.id, stored)
        found = (one for one in self._approvals.values() if one.open and one.run == run)
        return sorted(found, key=lambda approval: approval.asked_seq)

    def hit(self, run: str, name: str) -> Hit | None:
        if (run, name) not in self._hits and (stored := self.store.hit(run, name)):
            self._hits[run, name] = stored
        return self._hits.get((run, name))

    def lock_limits(self, gates: Iterable[str]) -> None:
        """Each has a row among the keys, and sorts after them all, which gives the order of locks."""
        self.store.keys([f"~{gate}" for gate in gates])

    def last_hit(self, bucket: str) -> Hit | None:
        if bucket not in self._last_hits:
            self._last_hits[bucket] = self.store.last_hit(bucket)
        return self._last_hits[bucket]

    def taken(self, bucket: str, since: float) -> list[Taken]:
        """What was counted after a moment, the latest first."""
        found = {taken[0]: taken for taken in self.store.taken(bucket, since)}
        ours = (hit for hit in self._hits.values() if hit.bucket == bucket and hit.at > since)
        found.update((hit.number, (hit.number, hit.at, hit.amount, hit.kind)) for hit in ours)
        return sorted(found.values(), reverse=True)

    # Rollbacks

    def add_item(self, item: Item) -> None:
        self._items[item.run, item.name] = item
        self.touch(item)

    def items(self, run: Run, steps: Iterable[str]) -> list[Item]:
        """Of the run's latest compensation, if that is a part of a rollback."""
        names = [f"{run.rollback} {step}" for step in steps] if run.rollback else []
        if missing := [name for name in names if (run.name, name) not in self._items]:
            self._items.update(((one.run, one.name), one) for one in self.store.items(run.name, missing))
        return [self._items[run.name, name] for name in names]

    def item_ahead(self, rollback: str, kind: str, lane: int, stage: int) -> Item | None:
        stored = self.store.items_ahead(rollback, kind, lane, stage, len(self._items) + 1)
        current = (self._items.get((one.run, one.name), one) for one in stored)
        return next((one for one in current if one.lanes), None)

    # The rest

    def loaded(self, run: str) -> list[Step | Attempt]:
        """The run's steps and attempts that this unit of work has read or made."""
        return [*filter(None, self._steps.get(run, {}).values()), *(a for a in self._attempts.values() if a.run == run)]

    def attempt(self, run: str, number: int) -> Attempt:
        if (known := self._attempts.get((run, number))) is None:
            stored = None if run in self._new_runs else self.store.attempt(run, number)
            known = self._attempts[run, number] = stored or Attempt(run, number)
        return known

    def group(self, run: str, name: str) -> Group:
        if (run, name) not in self._groups:
            stored = None if run in self._new_runs else self.store.group(run, name)
            self._groups[run, name] = stored or Group(run, name)
        return self._groups[run, name]

    def action(self, action_id: str) -> Action | None:
        if action_id not in self._actions and (stored := self.store.action(action_id)):
            self._actions[action_id] = stored
        return self._actions.get(action_id)

    def add_action(self, action: Action) -> None:
        self._actions[action.id] = action
        self._step_actions.setdefault((action.run, action.step), set()).add(action.id)
        self.touch(action)

    def open_actions_of_step(self, step: Step, kind: str) -> list[Action]:
        ids = self._step_actions.setdefault((step.run, step.name), set())
        for stored in self.store.open_actions_of_step(step.run, step.name) if step.run not in self._new_runs else ():
            ids.add(self._actions.setdefault(stored.id, stored).id)
        return [one for one in map(self._actions.__getitem__, sorted(ids)) if one.open and one.type == kind]

    def open_actions(self, run: str, kind: str, most: int | None = None) -> list[Action]:
        # Some of the stored ones may have ended in this transaction.
        for stored in self.store.open_actions(run, kind, most and most + len(self._actions)):
            self._actions.setdefault(stored.id, stored)
        found = (one for one in self._actions.values() if one.open and one.run == run and one.type == kind)
        return sorted(found, key=lambda action: (action.position, action.id))[:most]

    def load_records(self, run: str, request_ids: Iterable[str]) -> None:
        missing = [one for one in request_ids if (run, one) not in self._records]
        for one in missing:
            self._records[run, one] = None
        for record in self.store.records(run, missing) if missing and run not in self._new_runs else ():
            self._records[run, record["id"]] = record

    def record(self, run: str, request_id: str) -> Json | None:
        """The record of the event that was sent with this `id`."""
        if (run, request_id) not in self._records:
            self.load_records(run, [request_id])
        return self._records[run, request_id]

    def content(self, run: str, seq: int, part: str = "content") -> Json | None:
        """An event's content or its "findings", or None if it was erased."""
        ours = (one.payload for one in self.written if (one.record["run"], one.record["seq"]) == (run, seq))
        payload = next(ours, None) or self.store.payload(run, seq)
        return json.loads(payload)[part] if payload else None

    def add_written(self, written: Written) -> None:
        self.written.append(written)
        if "id" in written.record:
            self._records[written.record["run"], written.record["id"]] = written.record
