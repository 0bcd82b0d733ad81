"""Does for one run what an operator and an executor would, through the ledger's own routes."""

import time
from datetime import datetime

from afterlog_client.calls.values import to_json
from afterlog_client.connection.transport import Json, Transport
from afterlog_client.drill.report import AbortBudget
from afterlog_client.drill.trial import Failure, Setup
from afterlog_client.errors import Rejected
from afterlog_client.oncall import SHORTEST_WAIT, OnCall, every
from afterlog_client.steps import Step

ENDED = ("completed", "idle", "compensated", "closed")
_UNDER_WAY = ("active", "held", "resuming")
_OPEN = ("pending", "leased", "delivered")


class Operator(OnCall):
    def __init__(self, setup: Setup, run: str) -> None:
        super().__init__(Transport(setup.log.url, setup.operator_key), run, "A drill.")
        self._setup = setup
        self._as_agent = OnCall(Transport(setup.log.url, setup.log.key), run, "")

    def step(self, step: str) -> Step:
        """`settle` may need an argument that is masked for an operator's key."""
        return self._as_agent.step(step)

    def resume(self, status: str) -> str:
        """Clear the way for the next attempt. Returns `resuming`, unless the run has ended meanwhile."""
        while status != "resuming" and status not in ENDED:
            status, _ = self._advance(status, "resume")
        return status

    def compensate(self, status: str) -> str:
        """Undo the run, and return the status that this leaves it in."""
        approved = False
        while not approved:
            status, approved = self._advance(status, "compensate")
        status = self.see_undos_through(self._setup.log.serve_due)
        if status == "interrupted":
            for action in self._actions("compensate"):
                if action["status"] == "failed":
                    raise Failure(f"The undo of {self.step(action['step']).tool} failed: {action['last_error']}")
        return status

    def abort_budget(self) -> AbortBudget:
        items = every(self._transport, "/abort-budget", by="agent", agent=self._setup.log.agent)
        return sum(map(AbortBudget.parse, items), AbortBudget())

    def _advance(self, status: str, kind: str) -> tuple[str, bool]:
        """One move towards an approval. Returns the run's status, and whether this was the approval."""
        try:
            if status in _UNDER_WAY:
                # Its process is known to be dead, so there is no lease to wait out.
                return self.decide("pause")["run_status"], False
            preview = self.preview(kind, self._setup.scope)
            if not preview["blockers"]:
                approval = self.decide("recoveries", kind=kind, scope=self._setup.scope, digest=preview["digest"])
                return approval["run_status"], True
            self._settle(preview["blockers"])
        except Rejected as refusal:
            if refusal.status != 409:  # A lapse or an automatic resume may have come first.
                raise
            time.sleep(SHORTEST_WAIT)
        return self.look()["status"], False

    def _settle(self, blockers: list[Json]) -> None:
        self._setup.log.serve_due()
        while probes := [action for action in self._actions("probe") if action["status"] in _OPEN]:
            # The ledger believes "it never happened" only once the call cannot be in flight any more.
            due = [datetime.fromisoformat(probe["next_try_at"]).timestamp() for probe in probes if probe["next_try_at"]]
            time.sleep(max(SHORTEST_WAIT, min(min(due, default=0) - time.time(), self._setup.lease)))
            self._setup.log.serve_due()
        for blocker in blockers:
            step = self.step(blocker["step"])
            if blocker["code"] == "disputed":
                raise Failure(f"The evidence about {step.tool} conflicts: it may have happened twice.")
            if step.state == "orphaned":
                self._repair(step)

    def _repair(self, step: Step) -> None:
        if self._setup.settle is None:
            raise Failure(
                f"Only a person could tell whether {step.tool} happened. "
                "Give it a probe that can, or pass settle= to play that person."
            )
        result = self._setup.settle(step)
        if result is False:
            raise Failure("settle returned False. If the call never happened, return None.")
        verdict = "not_applied" if result is None else "applied"
        self.decide("repairs", step=step.id, verdict=verdict, result=to_json(result))

    def _actions(self, kind: str) -> list[Json]:
        return [action for action in self.list("actions") if action["type"] == kind]
