"""What LangGraph does to plain guarded code that runs in it: it replays nodes, pauses them, and steers by values."""

import importlib
import sys
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any

from afterlog_client.calls.declarations import Call

CONTROL_FORM = '"control"'


class Framework:
    """As it is, this stands for none."""

    def watching(self) -> AbstractContextManager[object]:
        """For the length of a run's block."""
        return nullcontext()

    def with_origins(self, calls: Sequence[Call], *, are_made: bool) -> list[Call]:
        """The calls, which are made now or are planned, each with a name that a replay would give it again."""
        return list(calls)

    def branches(self) -> Sequence[tuple[str, str]]:
        """The stage of each graph that the caller is in, and its branch of that."""
        return ()

    def tell_passed(self, tell: Callable[[Sequence[str]], None]) -> None:
        """Once for each graph around the caller that goes on from a checkpoint: the stages behind that."""

    def note_failure(self, call: Call) -> None:
        """The call raised, and may be tried again."""

    def is_pause(self, error: BaseException) -> bool:
        return False

    def is_control(self, outcome: Any) -> bool:
        """Whether a value or an exception says where the program goes next."""
        return False

    def pack(self, outcome: Any) -> Any:
        """Such an outcome as JSON."""
        raise NotImplementedError

    def unpack(self, packed: Any) -> Any:
        raise ValueError("it steers a framework that is not in use")


_NONE = Framework()


def in_use() -> Framework:
    if "langgraph.pregel" not in sys.modules:
        return _NONE
    framework: Framework = importlib.import_module("afterlog_client.adapters.langgraph").FRAMEWORK
    return framework
