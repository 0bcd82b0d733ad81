"""The tool calls of one model message, which a framework makes one by one and in any order."""

import threading
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from afterlog_client.adapters.policy import Asked, Policy
from afterlog_client.calls.declarations import Call
from afterlog_client.connection.outbox import new_id
from afterlog_client.run import current_run


class Batch:
    def __init__(self, policy: Policy, asked: Sequence[Asked]) -> None:
        self._policy = policy
        self._asked = asked
        self._lock = threading.Lock()
        self._name = new_id()
        self._group: str | None = None
        self._planned: dict[str, list[str]] = {}
        self._answered = Counter[str]()
        self._has_learned = False

    @property
    def refusal(self) -> str:
        """Why no call is to be made. A corrected call is another step, so its group could never become whole."""
        misfits = [f"The arguments of {asked.tool} do not fit: {asked.misfit}" for asked in self._asked if asked.misfit]
        if not misfits or self._policy.parallel != "all_or_nothing":
            return ""
        return "\n".join(["None of the calls in this message was executed. Correct them and make all again.", *misfits])

    def learn_secrets(self) -> None:
        """The message that led to one of these calls may quote what another redacts."""
        with self._lock:
            for call in filter(None, map(self._policy.foresee, () if self._has_learned else self._asked)):
                current_run().open_attempt().secrets.learn(call.declaration.redact, call.secret_texts())
            self._has_learned = True

    def open(self) -> None:
        """Unplanned, a group would look whole after a crash between two of its writes."""
        with self._lock:
            if self._group or self._policy.parallel != "all_or_nothing":
                return
            foreseen = [(call, one) for one in self._asked if one.is_certain and (call := self._policy.foresee(one))]
            calls = [self.admit(call) for call, _ in foreseen]
            answer = current_run().announce(calls, calls, together=True)
            for (call, _), step in zip(foreseen, answer["steps"], strict=True):
                self._planned.setdefault(call.print, []).append(step)
            self._group = answer.get("group") or f"parallel-{self._name[:8]}"

    def admit(self, call: Call) -> Call:
        return replace(call, batch=self._name, group=call.group or self._group)

    def drop_if_unmade(self, asked: Asked) -> None:
        """The framework has answered `asked`. Skip what was planned for it and its equals, once all are answered."""
        run, call = current_run(), self._planned and self._policy.foresee(asked)
        if not call or not (steps := self._planned.get(call.print)):
            return
        with self._lock:
            self._answered[call.print] += 1
            is_last = self._answered[call.print] == len(steps)
        for step in steps if is_last else ():
            if run.step(step).state == "planned":
                run.skip(step)
