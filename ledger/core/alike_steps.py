"""Finds steps by their "likeness" or their "family": those in the store, as this transaction has changed them."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Set
from operator import attrgetter
from typing import Protocol

from ledger.core.state import Step

_EVER = 1 << 62  # Beyond every epoch.
_POSITION, _SIGHT = attrgetter("position"), attrgetter("seen_in", "position")


class AlikeStore(Protocol):
    def steps_by_sight(self, field: str, values: Collection[str], seen_in: range, most: int) -> list[Step]:
        """For each likeness or family, the first steps by `seen_in`, which may run backwards, and by position.

        A family has only the steps that stand.
        """


class AlikeSteps:
    """No look-up reads more steps than it is asked for. `touched` has the `id` of each that has been changed."""

    def __init__(self, store: AlikeStore, adopt: Callable[[Iterable[Step]], None], touched: Set[int]) -> None:
        self._store, self._adopt, self._touched = store, adopt, touched
        self._loaded: dict[str, dict[int, Step]] = {}  # By likeness and by family.
        self._whole: set[str] = set()  # Those of which every step is loaded.
        self._all_unseen: set[tuple[str, int]] = set()  # Those whose unseen steps have all been read, with the epoch.

    def index(self, step: Step) -> None:
        self._loaded.setdefault(step.likeness, {})[id(step)] = step
        self._loaded.setdefault(step.family, {})[id(step)] = step

    def load(self, likenesses: Collection[str]) -> None:
        """One query, after which those that have a single step or none need no other."""
        found = self._store.steps_by_sight("likeness", likenesses, range(_EVER, -_EVER, -1), 2)
        self._adopt(found)
        counts = Counter(step.likeness for step in found)
        self._whole.update(one for one in likenesses if counts[one] < 2)

    def last_seen(self, field: str, value: str, most: int, before: int = _EVER) -> list[Step]:
        """Of those that were last seen before an epoch, or never. The latest is last."""
        if not self._load_by_sight(field, value, range(before - 1, -_EVER, -1), most) and before == _EVER:
            self._whole.add(value)
        return sorted(self._unseen(field, value, before), key=_SIGHT)[-most:] if value in self._loaded else []

    def unseen(self, field: str, value: str, epoch: int, most: int) -> list[Step]:
        """The first of those that have not been seen in an epoch. It takes a query for each epoch that saw some."""
        lowest = -_EVER
        while (value, epoch) not in self._all_unseen and (
            page := self._load_by_sight(field, value, range(lowest, epoch), most)
        ):
            lowest = page[-1].seen_in + (page[0].seen_in == page[-1].seen_in)
        if lowest == -_EVER:
            self._all_unseen.add((value, epoch))
        return sorted(self._unseen(field, value, epoch), key=_POSITION)[:most] if value in self._loaded else []

    def _load_by_sight(self, field: str, value: str, seen_in: range, most: int) -> list[Step]:
        """What it read, if there may be more."""
        if value in self._whole:
            return []
        most += 1 + len(self._loaded.get(value, {}).keys() & self._touched)  # Their rows may be out of date.
        page = self._store.steps_by_sight(field, [value], seen_in, most)
        self._adopt(page)
        return page if len(page) == most else []

    def _unseen(self, field: str, value: str, epoch: int) -> Iterator[Step]:
        for step in self._loaded.get(value, {}).values():
            if getattr(step, field) == value and step.seen_in < epoch and (step.stands or field == "likeness"):
                yield step
