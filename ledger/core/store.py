"""What a `UnitOfWork` may ask of stored state."""

from collections.abc import Collection, Iterable
from typing import NamedTuple, Protocol

from ledger.core.alike_steps import AlikeStore
from ledger.core.gates.definitions import Controls
from ledger.core.json_text import Json
from ledger.core.requests import Request
from ledger.core.resource_steps import ResourceStore
from ledger.core.state import Action, Approval, Attempt, Doubt, EffectKey, Group, Hit, Item, Pointer, Run, Step

LAST = 1 << 62  # Beyond every step's position.
Taken = tuple[int, float, float, str]  # A hit's number, time, amount and kind.


class Reuse(NamedTuple):
    """A step that was answered `done` with another's result."""

    run: str
    step: str
    source_run: str
    source_step: str


class Store(AlikeStore, ResourceStore, Protocol):
    """Stored state. `run` and `keys` return only what is locked, and may raise to have the work started again."""

    def run(self, name: str) -> Run: ...
    def need_runs(self, names: Collection[str]) -> None:
        """As `run` for each, but has the work started again once at most."""

    def keys(self, fingerprints: Collection[str]) -> list[EffectKey]: ...
    def steps(self, run: str, names: Collection[str]) -> list[Step]: ...
    def steps_where(self, run: str, field: str, value: object) -> list[Step]: ...
    def steps_with_keys(self, keys: Collection[str]) -> list[Step]: ...
    def twins(self, fingerprint: str) -> list[Step]: ...
    def orphans(self, run: str, tool: str, resource: str | None, most: int) -> list[Step]:
        """The first of a tool's blocking orphans, by position. With None, whatever their resource."""

    def reuses(self, field: str, values: Collection[str]) -> list[Reuse]:
        """Of the reused steps that have one of these as their "key" or their "twin"."""

    def doubts(self, run: str) -> list[Doubt]:
        """The open ones."""

    def outline(self, run: str, after: int = 0, until: int = LAST) -> list[Step]:
        """Every step of the run beyond a position and up to another, without its texts."""

    def attempt(self, run: str, number: int) -> Attempt | None: ...
    def group(self, run: str, name: str) -> Group | None: ...
    def pointers(self, run: str, names: Collection[str]) -> list[Pointer]: ...
    def action(self, action_id: str) -> Action | None: ...
    def open_actions(self, run: str, kind: str, most: int | None) -> list[Action]: ...
    def open_actions_of_step(self, run: str, step: str) -> list[Action]: ...
    def request(self, kind: str, subject: str) -> Request | None:
        """The one that an admin has set as a tool's "undo" or "probe", or as an agent's "resume"."""

    def phase(self, rollback: str) -> str: ...
    def items(self, run: str, names: Collection[str]) -> list[Item]: ...
    def items_ahead(self, rollback: str, kind: str, lane: int, stage: int, most: int) -> list[Item]:
        """The first of a lane that have a lower stage. Within a stage, those that have ended come first."""

    def records(self, run: str, request_ids: Collection[str]) -> list[Json]: ...
    def payload(self, run: str, seq: int) -> str | None: ...
    def payloads(self, places: Collection[tuple[str, int]]) -> Iterable[tuple[str, int, Json]]:
        """Those that have not been erased, by their run, which need not be locked, and their `seq`."""

    def owner(self, run: str) -> str:
        """Of a run that need not be locked."""

    def controls(self) -> Controls:
        """The gates and stops, which cannot change until the transaction ends."""

    def approval(self, run: str, name: str) -> Approval | None: ...
    def open_approvals(self, run: str) -> list[Approval]: ...
    def crowd(self, since: float) -> int:
        """How many requests made since then are pending in active runs, of any project."""

    def hit(self, run: str, name: str) -> Hit | None: ...
    def last_hit(self, bucket: str) -> Hit | None: ...
    def taken(self, bucket: str, since: float) -> list[Taken]: ...
    def up_since(self, now: float) -> float:
        """When the ledger last came back after being down."""

    def stalled_until(self, now: float, longer_than: float, began_before: float) -> float:
        """When it last ended so many seconds in which it could hear no agent. `now` if it still cannot."""
