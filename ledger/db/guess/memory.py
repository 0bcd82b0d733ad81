"""What a web process keeps of a run from one request to the next. None of it is trusted: see `commit`."""

from collections import deque
from functools import lru_cache
from typing import NamedTuple, TypeVar

from ledger.core.enums import State
from ledger.core.state import Attempt, EffectKey, Pointer, Run, Step
from ledger.core.unit_of_work import UnitOfWork
from ledger.db.sql import Row
from ledger.db.tables import ATTEMPTS, RUNS, STEPS

Named = TypeVar("Named", Pointer, EffectKey)

_RUNS = 2_000
_STEPS, _POINTERS, _KEYS = 8, 16, 16  # Of each run.
_CHARACTERS = 16_000  # Of a run's texts.
_LONGEST_REST = 15  # Requests.


class Kept(NamedTuple):
    """As the rows were when the run's own had this `version`. The latest pointer and key are last."""

    id: int
    version: str
    run: Run
    attempt: Attempt
    steps: list[Step]  # Running ones, which the next request is likely to end.
    pointers: dict[str, Pointer]
    keys: dict[str, EffectKey]
    values: list[Row]  # Of the run, the attempt and each step. Rules change the objects, and not these.


class Slot:
    """Rules change objects in place, so a request takes them out, and only a commit puts any back."""

    def __init__(self) -> None:
        self._kept: deque[Kept] = deque(maxlen=1)
        self._misses = 0
        self._rest = 0

    def take(self) -> Kept | None:
        try:
            kept = self._kept.pop()
        except IndexError:
            return None
        self._rest -= 1
        return kept if self._rest < 0 else None

    def keep(self, kept: Kept | None, version: str) -> None:
        if kept:
            self._kept.append(kept._replace(version=version))

    def hit(self) -> None:
        self._misses = 0

    def miss(self) -> None:
        """A miss costs its request twice, so a run that keeps missing is guessed at less and less often."""
        self._rest = min(2**self._misses - 1, _LONGEST_REST)
        self._misses = min(self._misses + 1, _LONGEST_REST)


@lru_cache(maxsize=_RUNS)
def slot(project_id: int, run: str) -> Slot:
    return Slot()


def worth_keeping(run_id: int, run: Run, work: UnitOfWork, earlier: Kept | None = None) -> Kept | None:
    """Its version is known only after the commit."""
    loaded = work.loaded(run.name)
    steps = [one for one in loaded if isinstance(one, Step) and one.state == State.RUNNING][-_STEPS:]
    attempt = next((one for one in loaded if isinstance(one, Attempt) and one.number == run.attempt), None)
    if attempt is None:
        return None
    values = [RUNS.values(run), ATTEMPTS.values(attempt), *map(STEPS.values, steps)]
    texts = [value for row in values[2:] for value in row if value.__class__ is str]
    if sum(map(len, texts)) + len(run.labels) + len(attempt.shown) > _CHARACTERS:
        return None
    pointers = _latest(earlier.pointers if earlier else {}, work.loaded_pointers(run.name), _POINTERS)
    keys = _latest(earlier.keys if earlier else {}, work.locked_keys, _KEYS)
    return Kept(run_id, "", run, attempt, steps, pointers, keys, values)


def _latest(earlier: dict[str, Named], used: dict[str, Named], most: int) -> dict[str, Named]:
    for name, thing in used.items():
        earlier.pop(name, None)
        earlier[name] = thing
    return earlier if len(earlier) <= most else dict(list(earlier.items())[-most:])
