"""The tool calls of one model message, which a framework makes one by one and in any order."""

import threading
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from weakref import WeakKeyDictionary

from afterlog_client.adapters.policy import Asked, Policy
from afterlog_client.calls.declarations import Call
from afterlog_client.calls.values import digest
from afterlog_client.run import Run, current_run


@dataclass
class Memory:
    """What the adapters keep for one attempt. It must not refer to the run, which is its weak key."""

    batches: dict[object, "Batch"] = field(default_factory=dict)
    broken_by: dict[str, str] = field(default_factory=dict)
    """The group of each call that failed in one, so that a retry mends that group and does not leave it."""


_memories: WeakKeyDictionary[Run, Memory] = WeakKeyDictionary()


def memory() -> Memory:
    return _memories.setdefault(current_run(), Memory())


class Batch:
    def __init__(self, policy: Policy, asked: Sequence[Asked]) -> None:
        self._policy = policy
        self._asked = asked
        self._lock = threading.Lock()
        self._name = ""
        self._members: set[str] = set()
        self._planned: dict[str, str] = {}

    @property
    def refusal(self) -> str:
        """Why no call is to be made. A corrected call is another step, so its group could never become whole."""
        misfits = [f"The arguments of {asked.tool} do not fit: {asked.misfit}" for asked in self._asked if asked.misfit]
        if not misfits or self._policy.parallel != "all_or_nothing":
            return ""
        return "\n".join(["None of the calls in this message was executed. Correct them and make all again.", *misfits])

    def open(self) -> None:
        """Number the calls and plan a group's writes, before the first call is made."""
        run = current_run()
        with self._lock:
            if self._name:
                return
            foreseen = [(call, asked) for asked in self._asked if (call := self._policy.foresee(asked))]
            name = f"parallel-{digest(sorted(run.ids.foresee([call])[0] for call, _ in foreseen))[:8]}"
            if self._policy.parallel == "all_or_nothing":
                # Unplanned, a group would look whole after a crash between two of its writes.
                # Reads stay unplanned: a planned one is answered from the ledger the next time.
                writes = {
                    run.ids.identity(call): self._placed(call, name)
                    for call, asked in foreseen
                    if call.declaration.is_write and asked.is_certain
                }
                self._planned = dict(zip(writes, run.plan(writes.values(), together=True), strict=True))
            for call, _ in foreseen:
                self._enrol(call, name)
            self._name = name

    def admit(self, call: Call) -> Call:
        with self._lock:
            self._enrol(call, self._name)
        return self._placed(call, self._name)

    def leave(self) -> None:
        with self._lock:
            current_run().ids.together(self._members)

    def drop_if_unmade(self, asked: Asked) -> None:
        """Skip the step that was planned for `asked`, if the framework has answered without making it."""
        run, call = current_run(), self._policy.foresee(asked)
        step = call and self._planned.get(run.ids.identity(call))
        if step and run.step(step).state == "planned":
            run.skip(step)

    def _enrol(self, call: Call, name: str) -> None:
        ids = current_run().ids
        if (identity := ids.identity(call)) not in self._members:
            ids.reserve(call, name)
            self._members.add(identity)

    def _placed(self, call: Call, name: str) -> Call:
        group = call.group or memory().broken_by.get(current_run().ids.identity(call))
        return replace(call, batch=name, group=group or (name if self._policy.parallel == "all_or_nothing" else None))
