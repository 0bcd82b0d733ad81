"""What a web process keeps of a run from one request to the next. None of it is trusted: see `commit`."""

from collections import deque
from functools import lru_cache
from typing import NamedTuple, TypeVar

from ledger.core.enums import State
from ledger.core.state import Attempt, EffectKey, Pointer, Run, Step
from ledger.core.unit_of_work import UnitOfWork
from ledger.db.tables import STEPS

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

    def keep(self, run_id: int, version: str, run: Run, work: UnitOfWork, earlier: Kept | None = None) -> None:
        loaded = work.loaded(run.name)
        steps = [one for one in loaded if isinstance(one, Step) and one.state == State.RUNNING][-_STEPS:]
        attempt = next((one for one in loaded if isinstance(one, Attempt) and one.number == run.attempt), None)
        texts = [value for step in steps for value in STEPS.values(step) if value.__class__ is str]
        if attempt and sum(map(len, texts)) + len(run.labels) + len(attempt.shown) <= _CHARACTERS:
            pointers = _latest(earlier.pointers if earlier else {}, work.loaded_pointers(run.name), _POINTERS)
            keys = _latest(earlier.keys if earlier else {}, work.locked_keys, _KEYS)
            self._kept.append(Kept(run_id, version, run, attempt, steps, pointers, keys))

    def hit(self) -> None:
        self._misses = 0

    def miss(self) -> None:
        """A miss costs its request twice, so a run that keeps missing is guessed at less and less often."""
        self._rest = min(2**self._misses - 1, _LONGEST_REST)
        self._misses = min(self._misses + 1, _LONGEST_REST)


@lru_cache(maxsize=_RUNS)
def slot(project_id: int, run: str) -> Slot:
    return Slot()


def _latest(earlier: dict[str, Named], used: dict[str, Named], most: int) -> dict[str, Named]:
    for name, thing in used.items():
        earlier.pop(name, None)
        earlier[name] = thing
    return earlier if len(earlier) <= most else dict(list(earlier.items())[-most:])
