"""A `Store` that lives in memory, for replaying a run from nothing and for running the rules with no database."""

import json
import math
from collections.abc import Collection, Iterable, Mapping

from ledger.core.apply import erase_values
from ledger.core.enums import ApprovalState, Status
from ledger.core.gates import definitions
from ledger.core.gates.definitions import Controls
from ledger.core.json_text import Json
from ledger.core.records import Written
from ledger.core.requests import Request
from ledger.core.state import Action, Approval, Attempt, Doubt, EffectKey, Group, Hit, Item, Pointer, Run, Step
from ledger.core.store import LAST, Reuse, Taken
from ledger.core.unit_of_work import UnitOfWork


class MemoryStore:
    """Hands out its own objects, so what one unit of work changes is at once what the next finds."""

    def __init__(self) -> None:
        self.effect_keys: dict[str, EffectKey] = {}
        self.runs: dict[str, Run] = {}
        self.all_steps: dict[tuple[str, str], Step] = {}
        self.attempts: dict[tuple[str, int], Attempt] = {}
        self.groups: dict[tuple[str, str], Group] = {}
        self.all_pointers: dict[tuple[str, str], Pointer] = {}
        self.actions: dict[str, Action] = {}
        self.approvals: dict[str, Approval] = {}
        self.hits: dict[tuple[str, str], Hit] = {}
        self.all_items: dict[tuple[str, str], Item] = {}
        self.all_doubts: dict[tuple[str, str], Doubt] = {}
        self.phases: dict[str, str] = {}
        self.in_force = definitions.NONE
        self.events: dict[str, list[Written]] = {}
        self.back_at = 0.0

    def save(self, work: UnitOfWork) -> None:
        for written in work.written:
            run = written.record["run"]
            if written.record["type"] == "erasure":
                self.events[run] = [one._replace(payload=None) for one in self.events[run]]
                erase_values([*self.outline(run), *(one for one in self.attempts.values() if one.run == run)])
            self.events.setdefault(run, []).append(written)
        for thing in work.touched.values():
            if isinstance(thing, Step):
                self.all_steps[thing.run, thing.name] = thing
            elif isinstance(thing, Attempt):
                self.attempts[thing.run, thing.number] = thing
            elif isinstance(thing, Group):
                self.groups[thing.run, thing.name] = thing
            elif isinstance(thing, Pointer):
                self.all_pointers[thing.run, thing.name] = thing
            elif isinstance(thing, Action):
                self.actions[thing.id] = thing
            elif isinstance(thing, Approval):
                self.approvals[thing.id] = thing
            elif isinstance(thing, Hit):
                self.hits[thing.run, thing.name] = thing
            elif isinstance(thing, Item):
                self.all_items[thing.run, thing.name] = thing
            elif isinstance(thing, Doubt):
                self.all_doubts[thing.run, thing.name] = thing
            elif isinstance(thing, Run):
                self.runs[thing.name] = thing
            else:
                self.effect_keys[thing.fingerprint] = thing

    def run(self, name: str) -> Run:
        return self.runs.get(name) or self.runs.setdefault(name, Run(name))

    def need_runs(self, names: Collection[str]) -> None:
        """It has no locks."""

    def keys(self, fingerprints: Collection[str]) -> list[EffectKey]:
        return [self.effect_keys.setdefault(one, EffectKey(one)) for one in fingerprints]

    def steps(self, run: str, names: Collection[str]) -> list[Step]:
        return [self.all_steps[run, name] for name in names if (run, name) in self.all_steps]

    def steps_where(self, run: str, field: str, value: object) -> list[Step]:
        return [step for step in self.outline(run) if getattr(step, field) == value]

    def steps_with_keys(self, keys: Collection[str]) -> list[Step]:
        return [step for step in self.all_steps.values() if step.key in keys and not step.reused]

    def reuses(self, field: str, values: Collection[str]) -> list[Reuse]:
        found = (one for one in self.all_steps.values() if one.reused and getattr(one, field) in values)
        return [Reuse(one.run, one.name, one.source_run, one.source_step) for one in found]

    def doubts(self, run: str) -> list[Doubt]:
        return [one for one in self.all_doubts.values() if one.open and one.run == run]

    def orphans(self, run: str, tool: str, resource: str | None, most: int) -> list[Step]:
        found = (step for step in self.outline(run) if step.is_orphan_of(tool, resource))
        return sorted(found, key=lambda step: step.position)[:most]

    def twins(self, fingerprint: str) -> list[Step]:
        return [step for step in self.all_steps.values() if step.twin == fingerprint and step.unanswered]

    def steps_by_sight(self, field: str, values: Collection[str], seen_in: range, most: int) -> list[Step]:
        steps = [
            one for one in self.all_steps.values() if one.seen_in in seen_in and (one.stands or field == "likeness")
        ]
        steps.sort(key=lambda step: (step.seen_in, step.position), reverse=seen_in.step < 0)
        return [step for value in values for step in [one for one in steps if getattr(one, field) == value][:most]]

    def outline(self, run: str, after: int = 0, until: int = LAST) -> list[Step]:
        return [step for step in self.all_steps.values() if step.run == run and after < step.position <= until]

    def marks(self, resource: str, commutes: bool, above: float, most: int) -> list[Step]:
        found = (step for step in self.all_marks({resource: above}) if step.commutes == commutes and step.mark > above)
        return sorted(found, key=lambda step: step.mark)[:most]

    def all_marks(self, floors: Mapping[str, float]) -> list[Step]:
        return [step for step in self.all_steps.values() if step.mark >= floors.get(step.resource, math.inf)]

    def unsettled(self, resource: str) -> list[Step]:
        return [step for step in self.all_marks({resource: 0}) if step.watched and step.mark]

    def undone_since(self, resource: str, version: int, but_run: str) -> list[Step]:
        return [step for step in self.all_steps.values() if step.resource == resource and step.undo_version > version]

    def request(self, kind: str, subject: str) -> Request | None:
        return None

    def phase(self, rollback: str) -> str:
        return self.phases[rollback]

    def items(self, run: str, names: Collection[str]) -> list[Item]:
        return [self.all_items[run, name] for name in names]

    def items_ahead(self, rollback: str, kind: str, lane: int, stage: int, most: int) -> list[Item]:
        found = [
            (one_stage, item.open, item.position, item)
            for item in self.all_items.values()
            for one_kind, one_lane, one_stage in item.lanes
            if (item.rollback, one_kind, one_lane) == (rollback, kind, lane) and one_stage < stage
        ]
        return [one[-1] for one in sorted(found)[:most]]

    def attempt(self, run: str, number: int) -> Attempt | None:
        return self.attempts.get((run, number))

    def group(self, run: str, name: str) -> Group | None:
        return self.groups.get((run, name))

    def pointers(self, run: str, names: Collection[str]) -> list[Pointer]:
        return [self.all_pointers[run, name] for name in names if (run, name) in self.all_pointers]

    def action(self, action_id: str) -> Action | None:
        return self.actions.get(action_id)

    def open_actions(self, run: str, kind: str, most: int | None) -> list[Action]:
        return [one for one in self.actions.values() if one.open and one.run == run and one.type == kind][:most]

    def open_actions_of_step(self, run: str, step: str) -> list[Action]:
        return [one for one in self.actions.values() if one.open and (one.run, one.step) == (run, step)]

    def records(self, run: str, request_ids: Collection[str]) -> list[Json]:
        return [written.record for written in self.events.get(run, ()) if written.record.get("id") in request_ids]

    def payload(self, run: str, seq: int) -> str | None:
        return self.events[run][seq - 1].payload

    def payloads(self, places: Collection[tuple[str, int]]) -> Iterable[tuple[str, int, Json]]:
        return [(run, seq, json.loads(text)) for run, seq in places if (text := self.payload(run, seq))]

    def owner(self, run: str) -> str:
        return self.run(run).owner

    def controls(self) -> Controls:
        return self.in_force

    def approval(self, run: str, name: str) -> Approval | None:
        return self.approvals.get(name)

    def open_approvals(self, run: str) -> list[Approval]:
        return [one for one in self.approvals.values() if one.open and one.run == run]

    def crowd(self, since: float) -> int:
        pending = (one for one in self.approvals.values() if one.state == ApprovalState.PENDING)
        return sum(one.asked_at > since and self.runs[one.run].status == Status.ACTIVE for one in pending)

    def hit(self, run: str, name: str) -> Hit | None:
        return self.hits.get((run, name))

    def last_hit(self, bucket: str) -> Hit | None:
        return max(
            (hit for hit in self.hits.values() if hit.bucket == bucket), key=lambda hit: hit.number, default=None
        )

    def taken(self, bucket: str, since: float) -> list[Taken]:
        found = (hit for hit in self.hits.values() if hit.bucket == bucket and hit.at > since)
        return [(hit.number, hit.at, hit.amount, hit.kind) for hit in found]

    def up_since(self, now: float) -> float:
        return min(self.back_at, now)

    def stalled_until(self, now: float, longer_than: float, began_before: float) -> float:
        return 0.0  # It has no lock to wait for.
