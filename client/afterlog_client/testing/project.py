"""What a test can do with its project."""

from contextlib import AbstractContextManager
from typing import Any, Literal

from afterlog_client.boundaries import Boundary
from afterlog_client.calls.values import to_json
from afterlog_client.connection.transport import Transport
from afterlog_client.log import Afterlog
from afterlog_client.oncall import OnCall, every
from afterlog_client.steps import Step
from afterlog_client.testing.crashes import crashing

UNDO_SECONDS = 30


class Ledger:
    """`run` may be left out wherever the project has only one."""

    def __init__(self, url: str, key: str, operator_key: str) -> None:
        self.url = url
        self.key = key
        self.operator_key = operator_key
        self._transport = Transport(url, operator_key)

    def crash(
        self, *, after: str | None = None, before: str | None = None, call: int = 1, receipt: bool = False
    ) -> AbstractContextManager[None]:
        """Crash the agent of this block just after or before a tool's effect. With `receipt`, once that is reported."""
        if (after is None) == (before is None) or (receipt and before) or call < 1:
            raise TypeError("crash takes after=TOOL, with or without receipt=True, or before=TOOL. call counts from 1.")
        boundary = Boundary.BEFORE_EFFECT if before else Boundary.AFTER_RECEIPT if receipt else Boundary.AFTER_EFFECT
        return crashing(after or before or "", boundary, call)

    def status(self, run: str | None = None) -> str:
        return str(self._on_call(run).look()["status"])

    def steps(self, run: str | None = None) -> list[Step]:
        return [Step.parse(step["run"], step) for step in self._on_call(run).list("steps")]

    def states(self, run: str | None = None) -> list[tuple[str, str]]:
        """Each step's tool and state."""
        return [(step.tool, step.state) for step in self.steps(run)]

    def repair(
        self,
        step: Step | str,
        verdict: Literal["applied", "not_applied", "undone"],
        result: Any = None,
        *,
        run: str | None = None,
    ) -> None:
        """Say what became of a step. A tool's name stands for its only step, or its only step in doubt."""
        on_call = self._on_call(step.run if isinstance(step, Step) else run)
        name = step.id if isinstance(step, Step) else step
        found = [one for one in on_call.list("steps") if name in (one["step"], one["tool"])]
        found = [one for one in found if one["state"] == "orphaned" or "disputed" in one["flags"]] or found
        if len(found) != 1:
            raise LookupError(f"{len(found)} steps could be meant by {name!r}. Pass one of ledger.steps().")
        seen = found[0]["version"]
        on_call.decide("repairs", step=found[0]["step"], verdict=verdict, result=to_json(result), seen=seen)

    def resume(self, run: str | None = None) -> None:
        """Approve a resume. The test then calls its agent again."""
        self._approve(self._on_call(run), "resume", "all")

    def undo(self, log: Afterlog, run: str | None = None, *, scope: object = "all") -> None:
        """Approve an undo, and carry it out with the handlers of `log`."""
        on_call = self._on_call(run)
        self._approve(on_call, "compensate", scope)
        if on_call.see_undos_through(log.serve_due, UNDO_SECONDS) == "compensating":
            raise TimeoutError(f"The undos have not ended after {UNDO_SECONDS} s. Has `log` a handler for each?")

    def _approve(self, on_call: OnCall, kind: str, scope: object) -> None:
        on_call.decide("recoveries", kind=kind, scope=scope, digest=on_call.preview(kind, scope)["digest"])

    def _on_call(self, run: str | None) -> OnCall:
        runs = [run] if run is not None else [one["run"] for one in every(self._transport, "/runs")]
        if len(runs) != 1:
            raise LookupError(f"The project has {len(runs)} runs, so say which is meant with run=.")
        return OnCall(self._transport, str(runs[0]), "A test.")
