"""Keeps the ledger's idea of what a model has seen in step with the conversation that the model is really given."""

import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any
from weakref import WeakKeyDictionary

from afterlog_client.adapters.batch import Batch
from afterlog_client.adapters.policy import Asked, Policy
from afterlog_client.attempt import Attempt
from afterlog_client.calls.values import digest, to_json
from afterlog_client.connection.transport import Json
from afterlog_client.context import SCOPE
from afterlog_client.run import current_run


def mention(questions: int, answers: int, call_id: object, tool: str, args: Any) -> str:
    """Names a call by its place: how many of the user's messages, and of tools' answers, come before it."""
    return digest(questions, answers, to_json([call_id, tool, args]))


@dataclass(frozen=True)
class Result:
    """A call whose result, and not an error, is in the conversation."""

    mention: str
    is_recent: bool
    """It follows the user's last message. An earlier one may belong to another turn, or to another run."""
    asked: Callable[[], Asked]


@dataclass
class Memory:
    """What the adapters keep for one attempt. It must not refer to the attempt, which is its weak key."""

    seen: set[tuple[object, ...]] = field(default_factory=set)
    """The scopes and mentions of the calls that the ledger takes to be seen."""
    lock: threading.Lock = field(default_factory=threading.Lock)
    notes: dict[object, Any] = field(default_factory=dict)


_memories: WeakKeyDictionary[Attempt, Memory] = WeakKeyDictionary()


def memory(attempt: Attempt | None = None) -> Memory:
    return _memories.setdefault(attempt or current_run().open_attempt(), Memory())


def entry(policy: Policy, asked: Asked, *, by_likeness: bool) -> Json:
    """A call, for a `recall`."""
    call = policy.foresee(asked) if by_likeness else None
    return call.identity() if call else {"origin": asked.origin, "mention": asked.mention, "scope": list(SCOPE.get())}


def recall(policy: Policy, results: Callable[[], Sequence[Result]]) -> None:
    """Comes before a model's write. It sends nothing unless the conversation holds news."""
    attempt, kept = current_run().open_attempt(), memory()
    if attempt.has_seen_all:
        return
    with kept.lock:
        found = results()
        keys = {(SCOPE.get(), one.mention) for one in found}
        if not keys <= kept.seen:
            writes = ((asked, one.is_recent) for one in found if policy.is_write(asked := one.asked()))
            attempt.recall([entry(policy, asked, by_likeness=is_recent) for asked, is_recent in writes])
            kept.seen |= keys


class Invocation:
    """One go of a framework's agent. If it does not finish, what its model was told may be gone."""

    def __init__(self) -> None:
        self.batches: dict[object, Batch] = {}
        self._if_unfinished: list[Callable[[], object]] = []

    def note(self, attempt: Attempt, asked: Asked, step: str | None) -> None:
        """`step` is the write that the model's call was granted, answered from or shown."""
        seen, key = memory(attempt).seen, (SCOPE.get(), asked.mention)
        seen.add(key)
        if step:
            self._if_unfinished += partial(attempt.lose, lambda: step), partial(seen.discard, key)

    def give_up(self) -> None:
        while self._if_unfinished:
            self._if_unfinished.pop()()
