"""A message history, as the model's calls and their answers."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from pydantic_ai import ModelMessage, ModelResponse, ToolCallPart, ToolReturnPart, UserPromptPart

from afterlog_client.adapters import history
from afterlog_client.calls.values import digest


@dataclass(eq=False)
class PastCall:
    part: ToolCallPart
    response: ModelResponse
    questions_before: int
    answers_before: int
    question: str
    answer: ToolReturnPart | None = None

    @property
    def id(self) -> str:
        return str(self.part.tool_call_id)

    @cached_property
    def mention(self) -> str:
        place = self.questions_before, self.answers_before
        return history.mention(*place, self.id, self.part.tool_name, self.part.args_as_dict())

    @cached_property
    def origin(self) -> str:
        """A saved history keeps the run and the time of a response. Some providers give every call the same id."""
        return digest(self.response.run_id, self.response.timestamp.timestamp(), self.mention)

    def messages(self) -> tuple[str, str]:
        """The model's reasoning stands in where it said nothing."""
        return self.question, (self.response.text or "").strip() or self.response.thinking or ""


@dataclass
class Conversation:
    calls: list[PastCall] = field(default_factory=list)
    last: dict[str, PastCall] = field(default_factory=dict)
    """By id, the calls of the model's last message."""
    questions: int = 0

    @classmethod
    def of(cls, messages: Sequence[ModelMessage], prompt: Any = None) -> "Conversation":
        read, answers, question = cls(), 0, ""
        asking: dict[str, PastCall] = {}
        for message in messages:
            if isinstance(message, ModelResponse):
                calls = [PastCall(part, message, read.questions, answers, question) for part in message.tool_calls]
                read.calls += calls
                read.last = {call.id: call for call in calls}
                asking |= read.last
                continue
            returns = [part for part in message.parts if isinstance(part, ToolReturnPart)]
            for part in returns:
                if call := asking.get(part.tool_call_id):
                    call.answer, answers = part, answers + 1
            for part in message.parts:
                if isinstance(part, UserPromptPart):
                    read.questions += 1
                    if not returns or part.content == prompt:  # A tool's extra content comes in the user's name.
                        question = _text(part.content)
        return read


def _text(content: Any) -> str:
    return content if isinstance(content, str) else "\n".join(part for part in content if isinstance(part, str))
