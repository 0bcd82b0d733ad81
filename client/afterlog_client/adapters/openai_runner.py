"""Follows each invocation of the OpenAI Agents SDK's runner, which alone can tell a pause from an error or an end."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

from agents import RunState
from agents.run import AgentRunner, get_default_agent_runner, set_default_agent_runner

from afterlog_client.adapters import history
from afterlog_client.context import setting
from afterlog_client.run import RUN


@dataclass
class PastCall:
    id: str
    tool: str
    arguments: str
    questions_before: int
    answers_before: int
    messages: tuple[str, str]
    """The user's and the model's, before it."""
    output: Any = None
    is_answered: bool = False

    @property
    def mention(self) -> str:
        args: Any = self.arguments
        with suppress(ValueError):
            args = json.loads(args)
        return history.mention(self.questions_before, self.answers_before, self.id, self.tool, args)


class Invocation(history.Invocation):
    """With the conversation as its model last had it."""

    def __init__(self) -> None:
        super().__init__()
        self.read([])

    def read(self, items: Sequence[Any]) -> None:
        self.calls: list[PastCall] = []
        self.latest: dict[str, PastCall] = {}  # Some providers give every call the same id.
        self.questions = self._answers = 0
        self._asked = self._said = self._thought = ""
        self.batches.clear()
        self.add(items)

    def add(self, items: Sequence[Any]) -> None:
        for item in items:
            fields = item if isinstance(item, dict) else item.model_dump()
            if fields.get("role") == "user":
                self.questions += 1
                self._asked, self._said, self._thought = _text(fields.get("content")), "", ""
            elif fields.get("role") == "assistant":
                self._said = f"{self._said}\n\n{_text(fields.get('content'))}".strip()
            elif fields.get("type") == "reasoning":
                self._thought = _text(fields.get("summary")) or _text(fields.get("content"))
            elif fields.get("type") == "function_call":
                name = ".".join(filter(None, (fields.get("namespace"), fields["name"])))
                place = self.questions, self._answers, (self._asked, self._said or self._thought)
                call = PastCall(fields["call_id"], name, fields.get("arguments") or "", *place)
                self.calls.append(call)
                self.latest[call.id] = call
            elif fields.get("type") == "function_call_output" and (answered := self.latest.get(fields["call_id"])):
                answered.output, answered.is_answered = fields.get("output"), True
                self._answers += 1
                self._said = self._thought = ""

    def add_response(self, items: Sequence[Any]) -> None:
        self._said = self._thought = ""
        self.add([item for item in items if item.type in ("function_call", "message", "reasoning")])


def _text(content: Any) -> str:
    if not isinstance(content, list | tuple):
        return content if isinstance(content, str) else ""
    return "\n".join(part["text"] for part in content if isinstance(part, dict) and isinstance(part.get("text"), str))


_INVOCATION: ContextVar[Invocation | None] = ContextVar("afterlog_invocation", default=None)


def invocation() -> Invocation:
    """Under a runner that is not followed, all of an attempt counts as one."""
    found: Invocation = _INVOCATION.get() or history.memory().notes.setdefault(Invocation, Invocation())
    return found


def follow() -> None:
    """The runner that is in place goes on doing the work, and outside a run's block nothing is added to it."""
    if not isinstance(runner := get_default_agent_runner(), _Follower):
        set_default_agent_runner(_Follower(runner))


class _Following:
    def __init__(self, given: Any) -> None:
        self.invocation = Invocation()
        # What pauses inside a tool reaches the outer invocation too.
        run = RUN.get() if _INVOCATION.get() is None else None
        self._pauses = run.pauses if run else set()
        if isinstance(given, RunState) and RUN.get():  # Its approved calls are made before the model is asked anything.
            first = given._original_input
            items = [item.to_input_item() for item in given._generated_items if item.type != "tool_approval_item"]
            self.invocation.read([*([{"role": "user", "content": first}] if isinstance(first, str) else first), *items])
            self._pauses -= {item.call_id for item in given.get_interruptions()}
            if run:
                run.note_continued()

    @contextmanager
    def inside(self) -> Iterator[None]:
        try:
            with setting(_INVOCATION, self.invocation):
                yield
        except BaseException:
            self.invocation.give_up()
            raise

    def ended(self, result: Any) -> Any:
        self._pauses |= {item.call_id for item in result.interruptions}
        if result.interruptions or result.final_output is None:
            self.invocation.give_up()
        return result


class _Follower(AgentRunner):
    def __init__(self, runner: AgentRunner) -> None:
        self._runner = runner

    async def run(self, starting_agent: Any, input: Any, **options: Any) -> Any:  # noqa: A002 - the SDK's name
        following = _Following(input)
        with following.inside():
            return following.ended(await self._runner.run(starting_agent, input, **options))

    def run_sync(self, starting_agent: Any, input: Any, **options: Any) -> Any:  # noqa: A002
        following = _Following(input)
        with following.inside():
            return following.ended(self._runner.run_sync(starting_agent, input, **options))

    def run_streamed(self, starting_agent: Any, input: Any, **options: Any) -> Any:  # noqa: A002
        following = _Following(input)
        with following.inside():
            result = self._runner.run_streamed(starting_agent, input, **options)
        result.run_loop_task.add_done_callback(lambda _: following.ended(result))
        return result
