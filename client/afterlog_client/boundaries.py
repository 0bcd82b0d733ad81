"""The four points of a guarded call at which a crash leaves something different behind."""

from collections.abc import Callable
from enum import StrEnum

from afterlog_client.calls.declarations import Call


class Boundary(StrEnum):
    BEFORE_INTENT = "before_intent"
    BEFORE_EFFECT = "before_effect"
    AFTER_EFFECT = "after_effect"
    AFTER_RECEIPT = "after_receipt"
    """The receipt is on disk, and perhaps not yet delivered."""


Watcher = Callable[[Boundary, Call], None]

_watchers: list[Watcher] = []


def watch(watcher: Watcher) -> Callable[[], None]:
    """Call `watcher` at each boundary of each call in this process. Returns what stops that."""
    _watchers.append(watcher)
    return lambda: _watchers.remove(watcher)


def cross(boundary: Boundary, call: Call) -> None:
    for watcher in _watchers:
        watcher(boundary, call)
