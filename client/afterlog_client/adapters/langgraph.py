"""What LangGraph means for any guarded call in a graph, a model's or not: replays, pauses and commands."""

import threading
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from typing import Any
from uuid import UUID

from langchain_core.runnables.config import merge_configs, var_child_runnable_config
from langchain_core.tracers.context import register_configure_hook
from langgraph.callbacks import GraphCallbackHandler
from langgraph.errors import GraphInterrupt, ParentCommand
from langgraph.runtime import get_runtime

from afterlog_client.adapters import checkpoints, commands
from afterlog_client.adapters.history import Invocation
from afterlog_client.calls.declarations import Call
from afterlog_client.calls.values import digest
from afterlog_client.context import setting
from afterlog_client.frameworks import Framework
from afterlog_client.run import RUN


@dataclass
class _Execution:
    """One go of a node. Each has an `execution_info` of its own."""

    info: Any
    counts: Counter[object] = field(default_factory=Counter)
    """Of each tool's calls in each scope."""
    last: dict[object, list[Call]] = field(default_factory=dict)
    """In each scope, the last write, or the last that were made together."""
    failed: dict[str, list[str | None]] = field(default_factory=dict)
    """By `print`, the origins of the calls that raised."""


@dataclass
class _Graph:
    """One invocation of a graph."""

    thread: object
    invocation: Invocation = field(default_factory=Invocation)
    nodes: list[str] = field(default_factory=list)
    has_paused: bool = False
    resumed_from: tuple[str, str] | None = None
    """The namespace and the id of a checkpoint, until the ledger has been told of it."""
    telling: threading.Lock = field(default_factory=threading.Lock)
    parent: "_Graph | None" = None
    """Set if this is no graph, but one of that graph's nodes."""


class _Watcher(GraphCallbackHandler):
    run_inline = True
    ignore_llm = ignore_chat_model = ignore_retriever = ignore_agent = ignore_retry = ignore_custom_event = True

    def __init__(self) -> None:
        self.runs: dict[UUID, _Graph] = {}  # Any runnable that is under way may turn out to be a graph.
        self.graphs: dict[str, _Graph] = {}  # By the namespace of each of its nodes, as are these:
        self.executions: dict[str, _Execution] = {}

    def on_chain_start(self, serialized: Any, inputs: Any, *, run_id: UUID, **about: Any) -> None:
        metadata = about.get("metadata") or {}
        self.runs[run_id] = _Graph(("thread", metadata.get("thread_id")))
        is_node = any(tag.startswith("graph:step:") for tag in about.get("tags") or ())
        if is_node and (graph := self.runs.get(about["parent_run_id"])):
            self.runs[run_id].parent = graph
            graph.nodes.append(metadata.get("langgraph_checkpoint_ns", ""))
            self.graphs[graph.nodes[-1]] = graph
            self._go_on(graph)

    def on_resume(self, event: Any) -> None:
        if graph := self.runs.get(event.run_id):
            graph.resumed_from = "|".join(event.checkpoint_ns), event.checkpoint_id
            self._go_on(graph)
            if run := RUN.get():
                run.note_continued()

    def on_interrupt(self, event: Any) -> None:
        if graph := self.runs.get(event.run_id):
            self._pause(graph)

    def on_chain_end(self, outputs: Any, *, run_id: UUID, **about: Any) -> None:
        self._end(run_id, is_finished=True)

    def on_chain_error(self, error: BaseException, *, run_id: UUID, **about: Any) -> None:
        if isinstance(error, GraphInterrupt) and (node := self.runs.get(run_id)) and node.parent:
            self._pause(node.parent)
        self._end(run_id, is_finished=isinstance(error, ParentCommand))

    def _go_on(self, graph: _Graph) -> None:
        if (run := RUN.get()) and not graph.has_paused:
            run.pauses.discard(graph.thread)

    def _pause(self, graph: _Graph) -> None:
        graph.has_paused = True
        if run := RUN.get():
            run.pauses.add(graph.thread)

    def _end(self, run_id: UUID, *, is_finished: bool) -> None:
        if (graph := self.runs.pop(run_id, None)) is None:
            return
        if graph.has_paused or not is_finished:
            graph.invocation.give_up()
        for node in graph.nodes:
            self.graphs.pop(node, None)
            self.executions.pop(node, None)


_watcher = _Watcher()
register_configure_hook(ContextVar("afterlog_watcher", default=_watcher), inheritable=True)


def execution_info() -> Any:
    """None outside a node."""
    with suppress(RuntimeError, KeyError, AttributeError):
        return get_runtime().execution_info
    return None


def invocation() -> Invocation:
    """That of the graph whose node the caller is in."""
    graph = (info := execution_info()) and _watcher.graphs.get(info.checkpoint_ns)
    return graph.invocation if graph else Invocation()


class _LangGraph(Framework):
    _counting = threading.Lock()

    @contextmanager
    def watching(self) -> Iterator[None]:
        """A pause before or after a node is told only to the handlers in a graph's own configuration."""
        around = var_child_runnable_config.get() or {"configurable": {}}
        with setting(var_child_runnable_config, {**around, "callbacks": _with_watcher(around.get("callbacks"))}):
            yield

    def with_origins(self, calls: Sequence[Call], *, are_made: bool) -> list[Call]:
        with self._counting:
            if (execution := _execution()) is None:
                return list(calls)
            return _with_origins([replace(call, branches=self.branches()) for call in calls], execution, are_made)

    def branches(self) -> list[tuple[str, str]]:
        found = checkpoints.branches()
        # One node may serve several of a model's calls at once.
        return [(one[0], digest(one[1], commands.call_id() if one is found[-1] else None)) for one in found]

    def tell_passed(self, tell: Callable[[Sequence[str]], None]) -> None:
        for _, task in checkpoints.branches():
            if graph := _watcher.graphs.get(task):
                with graph.telling:
                    if graph.resumed_from:
                        tell(checkpoints.passed(*graph.resumed_from))
                        graph.resumed_from = None

    def note_failure(self, call: Call) -> None:
        if not call.by_model and (execution := _execution()):
            execution.failed.setdefault(call.print, []).append(call.origin)

    def is_pause(self, error: BaseException) -> bool:
        return isinstance(error, GraphInterrupt)

    def is_control(self, outcome: Any) -> bool:
        return commands.is_control(outcome)

    def pack(self, outcome: Any) -> Any:
        return commands.pack(outcome)

    def unpack(self, packed: Any) -> Any:
        return commands.unpack(packed)


def _with_watcher(callbacks: Any) -> Any:
    handlers = getattr(callbacks, "handlers", callbacks) or ()
    return (
        callbacks
        if _watcher in handlers
        else merge_configs({"callbacks": callbacks}, {"callbacks": [_watcher]})["callbacks"]
    )


def _execution() -> _Execution | None:
    if (info := execution_info()) is None:
        return None
    known = _watcher.executions.get(info.checkpoint_ns)
    if known is None or known.info is not info:
        known = _watcher.executions[info.checkpoint_ns] = _Execution(info)
    return known


def _with_origins(calls: list[Call], execution: _Execution, are_made: bool) -> list[Call]:
    counts = execution.counts if are_made else execution.counts.copy()
    beside = _beside_failed(calls, execution)
    made: dict[object, list[Call]] = {}
    for index, call in enumerate(calls):
        if not call.declaration.is_write:
            continue
        place = _place(call)
        # A replay succeeds at the first try, so a retry must not use up a number.
        if are_made and (origins := execution.failed.get(call.print) or beside.get(call.print)):
            origin = origins.pop(0)
        else:
            counts[place, call.tool] += 1
            origin = digest(execution.info.task_id, list(place), call.tool, counts[place, call.tool])
        calls[index] = replace(call, origin=origin)
        made.setdefault(place, []).append(calls[index])
    if are_made:
        execution.last.update(made)
    return calls


def _beside_failed(calls: list[Call], execution: _Execution) -> dict[str, list[str | None]]:
    """If `calls` retry a member of the last batch: by `print`, the origins of its members that did not fail."""
    last = [one for place in {_place(call) for call in calls} for one in execution.last.get(place, ())]
    failed = {one for one in last if one.origin in execution.failed.get(one.print, ())}
    origins: dict[str, list[str | None]] = {}
    if {call.print for call in calls} & {one.print for one in failed}:
        for one in last:
            if one not in failed:
                origins.setdefault(one.print, []).append(one.origin)
    return origins


def _place(call: Call) -> tuple[str | None, ...]:
    """One node may serve several of a model's calls at once, each of which makes guarded calls of its own."""
    return (commands.call_id(), *call.scope)


FRAMEWORK = _LangGraph()
