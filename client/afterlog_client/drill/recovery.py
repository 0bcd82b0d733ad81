"""Does for one run what an operator and an executor would, through the ledger's own routes."""

import time
from datetime import datetime
from urllib.parse import quote, urlencode

from afterlog_client.calls.values import to_json
from afterlog_client.connection.transport import Json, Transport
from afterlog_client.drill.report import AbortBudget
from afterlog_client.drill.trial import Failure, Setup
from afterlog_client.errors import Rejected
from afterlog_client.steps import Step

ENDED = ("completed", "idle", "compensated", "closed")
PATIENCE = 30.0
SHORTEST_WAIT = 0.1
_UNDER_WAY = ("active", "held", "resuming")
_OPEN = ("pending", "leased", "delivered")


class Operator:
    def __init__(self, setup: Setup, run: str) -> None:
        self._setup = setup
        self._run = run
        self._path = f"/runs/{quote(run, safe='')}"
        self._transport = Transport(setup.log.url, setup.operator_key)
        self.url = ""

    def look(self) -> Json:
        run = self._transport.get(self._path, PATIENCE)
        self.url = run["url"]
        return run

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
        while status == "compensating":
            if not self._setup.log.serve_due():
                time.sleep(SHORTEST_WAIT)
            status = self.look()["status"]
        if status == "interrupted":
            for action in self._actions("compensate"):
                if action["status"] == "failed":
                    raise Failure(f"The undo of {self._step(action['step']).tool} failed: {action['last_error']}")
        return status

    def abort_budget(self) -> AbortBudget:
        query = urlencode({"by": "agent", "agent": self._setup.log.agent})
        items = self._transport.get(f"/abort-budget?{query}", PATIENCE)["items"]
        return sum(map(AbortBudget.parse, items), AbortBudget())

    def _advance(self, status: str, kind: str) -> tuple[str, bool]:
        """One move towards an approval. Returns the run's status, and whether this was the approval."""
        try:
            if status in _UNDER_WAY:
                # Its process is known to be dead, so there is no lease to wait out.
                return self._decide("pause")["run_status"], False
            recovery = {"kind": kind, "scope": self._setup.scope}
            preview = self._transport.post(f"{self._path}/previews", recovery, PATIENCE)
            if not preview["blockers"]:
                approval = self._decide("recoveries", **recovery, digest=preview["digest"])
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
            step = self._step(blocker["step"])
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
        self._decide("repairs", step=step.id, verdict=verdict, result=to_json(result))

    def _decide(self, route: str, **fields: object) -> Json:
        return self._transport.post(f"{self._path}/{route}", {"reason": "A drill.", **fields}, PATIENCE)

    def _actions(self, kind: str) -> list[Json]:
        actions = self._transport.get(f"{self._path}/actions?limit=1000", PATIENCE)["items"]
        return [action for action in actions if action["type"] == kind]

    def _step(self, step: str) -> Step:
        (found,) = self._transport.get(f"{self._path}/steps?{urlencode({'step': step})}", PATIENCE)["items"]
        return Step.parse(self._run, found)
