"""Finds the steps, in any run, that matter to a resource: those in the store, as this transaction has changed them."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Protocol

from ledger.core.state import Step

_PAGE = 20


class ResourceStore(Protocol):
    def marks(self, resource: str, commutes: bool, above: float, most: int) -> list[Step]:
        """The first steps whose `mark` is above a place."""

    def all_marks(self, floors: Mapping[str, float]) -> list[Step]:
        """For each resource, all whose `mark` is at least its floor, without their texts."""

    def unsettled(self, resource: str) -> list[Step]:
        """Those that have a `mark` and are `watched`."""

    def undone_since(self, resource: str, version: int, but_run: str) -> list[Step]:
        """At least one, if there is any."""


class ResourceSteps:
    """Lock a resource before you ask about it."""

    def __init__(self, store: ResourceStore, adopt: Callable[[Iterable[Step]], None]) -> None:
        self._store, self._adopt = store, adopt
        self._loaded: dict[str, dict[tuple[str, str], Step]] = {}
        self._watched: dict[str, dict[tuple[str, str], Step]] = {}
        self._whole: set[str] = set()  # Those of which every watched step is loaded.

    def index(self, step: Step) -> None:
        name = step.run, step.name
        self._loaded.setdefault(step.resource, {})[name] = step
        watched = self._watched.setdefault(step.resource, {})
        if step.watched and step.mark:
            watched[name] = step
        else:
            watched.pop(name, None)

    def unsettled(self, resource: str) -> list[Step]:
        """The writes that are running, in doubt or being undone."""
        if resource not in self._whole:
            self._adopt(self._store.unsettled(resource))
            self._whole.add(resource)
        found = self._watched.get(resource, {}).values()
        return sorted((one for one in found if one.resource == resource and one.holds_resource), key=_order)

    def first_mark(self, resource: str, above: float, test: Callable[[Step], bool], *, commuting: bool) -> Step | None:
        """The first above a place that passes the test. With `commuting`, the writes that commute count too."""
        for commutes in (False, True)[: 1 + commuting]:
            floor = above
            while page := self._store.marks(resource, commutes, floor, _PAGE):
                floor = page[-1].mark
                self._adopt(page)
                if len(page) < _PAGE or any(one.mark > above and test(one) for one in self._current(resource, page)):
                    break
        found = (one for one in self._of(resource) if one.mark > above and (commuting or not one.commutes))
        return min(filter(test, found), key=_order, default=None)

    def undone_since(self, resource: str, version: int, but_run: str) -> Step | None:
        for stored in self._store.undone_since(resource, version, but_run):
            self._loaded.setdefault(resource, {}).setdefault((stored.run, stored.name), stored)
        found = (one for one in self._of(resource) if one.undo_version > version and one.run != but_run)
        return min(found, key=lambda step: step.undo_version, default=None)

    def _of(self, resource: str) -> Iterator[Step]:
        return (one for one in self._loaded.get(resource, {}).values() if one.resource == resource)

    def _current(self, resource: str, stored: list[Step]) -> Iterator[Step]:
        return (self._loaded.get(resource, {}).get((one.run, one.name), one) for one in stored)


def _order(step: Step) -> tuple[float, str, str]:
    return step.mark, step.run, step.name
