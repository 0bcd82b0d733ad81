"""The run, group and step that the calling code is in."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TYPE_CHECKING, TypeVar

from afterlog_client.errors import NoRun
from afterlog_client.steps import Step

if TYPE_CHECKING:
    from afterlog_client.declarations import Call
    from afterlog_client.run import Run

T = TypeVar("T")

RUN: ContextVar["Run | None"] = ContextVar("afterlog_run", default=None)
GROUP: ContextVar[str | None] = ContextVar("afterlog_group", default=None)
STEP: ContextVar[Step | None] = ContextVar("afterlog_step", default=None)
# How an adapter tells a decorated tool what only the framework knows, such as its batch.
AMEND: ContextVar["Callable[[Call], Call] | None"] = ContextVar("afterlog_amend", default=None)


def current_run() -> "Run":
    """The run whose `with` block the caller is in."""
    run = RUN.get()
    if run is None:
        raise NoRun(
            "No run is open here, and a tool never executes unrecorded. Call it inside "
            "`with log.run(...)`. In a thread of your own, wrap the target in `run.bind(...)`."
        )
    return run


def current_step() -> Step:
    """The step that the calling tool, undo or probe is working on."""
    step = STEP.get()
    if step is None:
        raise NoRun("current_step() works only inside a tool, an undo or a probe.")
    return step


@contextmanager
def setting(variable: ContextVar[T], value: T) -> Iterator[None]:
    token = variable.set(value)
    try:
        yield
    finally:
        variable.reset(token)
