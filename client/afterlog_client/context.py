"""The group, the scope, the messages and the step that the calling code is in."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeVar

from afterlog_client.errors import NoRun
from afterlog_client.steps import Step

T = TypeVar("T")

GROUP: ContextVar[str | None] = ContextVar("afterlog_group", default=None)
SCOPE: ContextVar[tuple[str, ...]] = ContextVar("afterlog_scope", default=())
MESSAGES: ContextVar[Mapping[str, str] | None] = ContextVar("afterlog_messages", default=None)
STEP: ContextVar[Step | None] = ContextVar("afterlog_step", default=None)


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
