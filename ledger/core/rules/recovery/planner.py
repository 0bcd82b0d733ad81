"""The one planner: which of some writes, in any runs, are undone, by what call, and in what order."""

import heapq
import math
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import pairwise
from typing import Literal, NamedTuple

from ledger.core import payload_fields, requests
from ledger.core.enums import Effect, State, Status
from ledger.core.json_text import Json
from ledger.core.requests import Lacking, Request
from ledger.core.resource_steps import ResourceStore
from ledger.core.state import VERSIONED, Step

UNDOABLE = (Status.INTERRUPTED, Status.COMPLETED, Status.CLOSED, Status.IDLE)
Defaults = Mapping[str, str | Request]  # By tool, what undoes its steps that declared no undo: a tool or a request.
Action = Literal["undo", "manual", "stays", "overwritten", "blocked"]
# Why a write is not undone.
WHY = {
    "irreversible": "It cannot be undone.",
    "no_undo": "It has no undo, so a person has to reverse it.",
    "lacking": "Its tool's undo needs a value that it does not have, so a person has to reverse it.",
    "later_write": "A later write to its resource is not undone, and this undo would overwrite it.",
    "later_undo": "An earlier write to its resource was undone after it, and this undo would bring that one back.",
    "overlap": "Another write to its resource was running beside it. That may have landed last, and is not undone.",
    "in_doubt": "It is in doubt, and must be settled first.",
    "busy": "Its run is at work, is about to be, or is being undone.",
    "after": "It comes after a write that is blocked, or whose undo did not succeed.",
    "changed": "It changed after the plan was made.",
    "under_way": "Another write or undo of its resource is under way.",
    "paused": "The undos were paused.",
    "abandoned": "The approval broke off before it had reached every run.",
}


@dataclass(slots=True)
class Write:
    run: str
    step: str
    tool: str
    resource: str
    resource_text: str
    commutes: bool
    granted_at: float
    rank: int
    place: float
    overlap: float
    started_at: float
    group: str
    seen: tuple[int, int, int]  # Differs once the step, or anything that its call is made of, has changed.
    key: str = ""
    twin: str = ""
    action: Action = "undo"
    call: Json | None = None
    default: str | Request = ""
    why: str = ""
    lacking: str = ""
    because: str = ""  # The "run/step" that stands in its way, or that it may overwrite.
    beside: str = ""  # The "run/step" of an earlier write in the plan, which may have landed after it.
    over: float = 0.0  # As `Action.over`.
    position: int = 0
    resource_lane: int = 0
    resource_stage: int = 0
    tool_lane: int = 0
    tool_stage: int = 0

    @property
    def reference(self) -> str:
        return f"{self.run}/{self.step}"

    @property
    def covered(self) -> list[object]:
        """What an approval is bound to."""
        request = self.default.id if isinstance(self.default, Request) else ""
        state = (self.seen, self.call, request, self.over) if self.action == "undo" else ()
        return [self.run, self.step, self.action, *state]

    def leave(self, action: Action, why: str, because: str = "") -> None:
        self.action, self.why, self.because, self.over = action, why, because, 0.0


Pace = Callable[[Iterable[Write]], Iterator[Write]]  # Lets other work in between the writes.


def is_candidate(step: Step) -> bool:
    """It stands, or it may."""
    return step.is_write and not step.undoes and not step.reused and step.holds_key


def seen(step: Step) -> tuple[int, int, int]:
    return step.changed_seq, step.undo_seq, max(step.declared_seq, step.evidence_seq)


def write_of(
    run: str, step: Step, status: str, defaults: Defaults, from_log: bool, *, undo_in_doubt: bool = False
) -> Write:
    """What would become of the step if there were no other. It keeps none of the step's large texts but the call."""
    about = run, step.name, step.tool, step.resource, step.resource_text, step.commutes, step.granted_at or 0.0
    write = Write(*about, step.rank, step.place, step.overlap, step.started_at or 0.0, step.group, seen(step))
    write.key, write.twin = step.key, step.twin
    default = defaults.get(step.tool, "")
    if step.effect == Effect.IRREVERSIBLE:
        write.leave("stays", "irreversible")
    elif step.has_undo:
        write.call = payload_fields.declared(step).get("undo")
    elif isinstance(default, Request):
        try:
            write.call, write.default = default.call(requests.values_of_step(run, step, from_log)), default
        except Lacking as lack:
            write.leave("manual", "lacking")
            write.lacking = str(lack)
    elif default and payload_fields.is_whole(args := payload_fields.declared(step).get("args")):
        write.call, write.default = {"tool": default, "args": args}, default
    else:
        write.leave("manual", "no_undo")
    if step.disputed or step.state == State.ORPHANED or step.deferred or undo_in_doubt:
        write.leave("blocked", "in_doubt")
    elif status not in UNDOABLE or not step.stands:
        write.leave("blocked", "busy")
    return write


def plan(
    store: ResourceStore, writes: list[Write], may_overwrite: Callable[[Write], bool], pace: Pace = iter
) -> list[Write]:
    """Decides each write in the light of the others, and gives them in an order in which they could be undone."""
    floors: dict[str, float] = {}
    for write in writes:
        if write.resource and write.action == "undo":
            floors[write.resource] = min(floors.get(write.resource, math.inf), write.overlap or write.place)
    marks = store.all_marks(floors)
    later, overlaps, lanes = _LaterWrites(marks, writes), _Overlaps(marks, writes), _Lanes(writes)
    ordered = list(pace(_newest_first(writes)))
    for write in pace(ordered):
        if write.action == "undo" and (blocker := lanes.blocker(write)):
            write.leave("blocked", "after", blocker)
        elif write.action == "undo" and (change := later.latest(write)):
            if may_overwrite(write):
                write.over, write.because = -change.minus_place, change.reference
            else:
                write.leave("overwritten", "later_undo" if change.crossed else "later_write", change.reference)
        elif write.action == "undo" and (rival := overlaps.rival(write, undone=False)):
            if may_overwrite(write):
                write.over, write.because = write.place, rival
            else:
                write.leave("overwritten", "overlap", rival)
        write.beside = overlaps.rival(write, undone=True) if write.action == "undo" else ""
        if write.action != "undo":
            later.add(write)
        lanes.add(write)
    for position, write in enumerate(ordered, 1):
        write.position = position
    return ordered


def _newest_first(writes: list[Write]) -> Iterator[Write]:
    """By time, but servers' clocks differ: within a run and within a resource, the ledger's own order holds."""
    by_time = sorted(writes, key=lambda write: (write.granted_at, write.run, write.rank), reverse=True)
    runs: dict[str, list[tuple[float, int]]] = defaultdict(list)
    resources: dict[str, list[tuple[float, int]]] = defaultdict(list)
    for index, write in enumerate(by_time):
        runs[write.run].append((write.rank, -index))
        if write.resource:
            resources[write.resource].append((write.place, -index))
    waiting, followers = Counter[int](), defaultdict(list)
    for chain in (*runs.values(), *resources.values()):
        for (_, newer), (_, older) in pairwise(sorted(chain, reverse=True)):
            followers[-newer].append(-older)
            waiting[-older] += 1
    ready = [index for index in range(len(by_time)) if not waiting[index]]
    unlisted = (index for index in range(len(by_time)) if waiting[index] >= 0)
    for _ in by_time:
        # Only a resource that was declared late can make a circle. The check at each undo's turn keeps that safe.
        index = heapq.heappop(ready) if ready else next(unlisted)
        waiting[index] = -1
        yield by_time[index]
        for follower in followers[index]:
            waiting[follower] -= 1
            if not waiting[follower]:
                heapq.heappush(ready, follower)


class _Change(NamedTuple):
    minus_place: float
    crossed: float  # Of an undo: the place of its write. It is in the way only of the writes after that.
    reference: str


class _LaterWrites:
    """For each resource, the changes that the plan leaves, latest first. Ask about its writes newest first."""

    def __init__(self, marks: Iterable[Step], writes: Collection[Write]) -> None:
        self._heaps: dict[tuple[str, bool], list[_Change]] = defaultdict(list)
        planned = {write.reference for write in writes}
        for step in marks:
            heap, reference = self._heaps[step.resource, step.commutes], f"{step.run}/{step.name}"
            if step.holds_resource and reference not in planned:
                heapq.heappush(heap, _Change(-step.place, 0.0, reference))
            if step.crossed:
                heapq.heappush(heap, _Change(-VERSIONED - step.undo_version, step.crossed, reference))

    def add(self, write: Write) -> None:
        if write.resource:
            heapq.heappush(self._heaps[write.resource, write.commutes], _Change(-write.place, 0.0, write.reference))

    def latest(self, write: Write) -> _Change | None:
        found = []
        for commutes in (False, True)[: 1 if write.commutes else 2] if write.resource else ():
            heap = self._heaps[write.resource, commutes]
            while heap and heap[0].crossed >= write.place:
                heapq.heappop(heap)
            found += [change for change in heap[:1] if -change.minus_place > write.place]
        return min(found, default=None)


class _Overlaps:
    """The order of grants is not that of effects where a write began before an earlier one had ended.

    A receipt often arrives late, so the agents' own times decide between writes that the ledger saw running together.
    """

    def __init__(self, marks: Iterable[Step], writes: Collection[Write]) -> None:
        undone = {write.reference for write in writes if write.action == "undo"}
        resources = {write.resource for write in writes if write.overlap}
        # In order of place, each write that ended later than all before it.
        self._last: dict[tuple[str, bool, bool], list[tuple[float, float, str]]] = defaultdict(list)
        for step in sorted((one for one in marks if one.resource in resources), key=lambda step: step.place):
            reference, end = f"{step.run}/{step.name}", step.ended_at or math.inf
            found = self._last[step.resource, step.commutes, reference in undone]
            if step.holds_resource and (not found or end >= found[-1][1]):
                found.append((step.place, end, reference))

    def rival(self, write: Write, *, undone: bool) -> str:
        """Among those that the plan undoes, or among the others."""
        for commutes in (False, True)[: 1 if write.commutes else 2] if write.overlap else ():
            found = self._last[write.resource, commutes, undone]
            before = bisect_left(found, (write.place,))
            for place, end, reference in found[max(before - 1, 0) : before]:
                if place >= write.overlap and end > write.started_at:
                    return reference
        return ""


_Sort = tuple[bool, bool]  # Of a write in a lane: whether it commutes, and whether it may touch what any other does.


class _Lanes:
    """The writes of a resource are a lane, and so are those of a tool of which some have no resource.

    A lane is cut into stages, whose members need no order among themselves.
    """

    def __init__(self, writes: Iterable[Write]) -> None:
        self._tools = {write.tool for write in writes if not write.resource}
        self._numbers: dict[tuple[str, str], int] = {}
        self._stages: dict[int, tuple[int, set[_Sort]]] = {}
        self._blocked: dict[int, dict[_Sort, str]] = defaultdict(dict)
        self._blocked_runs: dict[str, str] = {}

    def blocker(self, write: Write) -> str:
        blockers = (
            blocker
            for _, lane, sort in self._of(write)
            for other, blocker in self._blocked[lane].items()
            if _are_ordered(sort, other)
        )
        return self._blocked_runs.get(write.run) or next(blockers, "")

    def add(self, write: Write) -> None:
        if write.action == "blocked":
            self._blocked_runs.setdefault(write.run, write.because or write.reference)
        for kind, lane, sort in self._of(write):
            if write.action == "blocked":
                self._blocked[lane].setdefault(sort, write.because or write.reference)
            elif write.action == "undo":
                stage, sorts = self._stages.get(lane, (1, set()))
                if any(_are_ordered(sort, other) for other in sorts):
                    stage, sorts = stage + 1, set()
                self._stages[lane] = stage, sorts | {sort}
                setattr(write, f"{kind}_lane", lane)
                setattr(write, f"{kind}_stage", stage)

    def _of(self, write: Write) -> Iterator[tuple[str, int, _Sort]]:
        for kind, name in (("resource", write.resource), ("tool", write.tool if write.tool in self._tools else "")):
            if name:
                lane = self._numbers.setdefault((kind, name), len(self._numbers) + 1)
                yield kind, lane, (write.commutes, kind == "resource" or not write.resource)


def _are_ordered(one: _Sort, other: _Sort) -> bool:
    return not (one[0] and other[0]) and (one[1] or other[1])
