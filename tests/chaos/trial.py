"""One trial: start everything, strike while the agents work, let the work end, and gather the history."""

import random
import signal
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from tests.chaos import faults
from tests.chaos.checks import ENDS, History, Record
from tests.chaos.operators import standing_prices
from tests.chaos.plots import GATED, Plots
from tests.chaos.revocation import revoke_keys
from tests.chaos.rig import Rig
from tests.chaos.script import UNANSWERED, listed
from tests.support.server import CHILDREN

PATIENCE = 120  # Seconds for any one thing to happen. It is only there to end a failure.
FAULTS_BETWEEN_REVOCATIONS = 10


@dataclass(frozen=True)
class Form:
    seed: int = 1
    faults: int = 6 * len(faults.KINDS)
    steps: int = 20_000
    nodes: int = 2
    agents: int = 6
    minutes: float = 30


SHORT = Form(faults=len(faults.KINDS), steps=200, nodes=1, agents=4, minutes=8)


@dataclass(frozen=True)
class Result:
    history: History
    struck: Counter
    figures: dict


class Stalled(Exception):
    pass


class Trial:
    def __init__(self, form, folder, say=lambda line: None):
        self._form, self._say = form, say
        self._rig = Rig(folder)
        # Runs are short enough for an undo and an approval to come by between two faults.
        self._plots = Plots(form.seed, length=min(40, max(2, form.steps // form.faults // 5)))
        self._struck = Counter()
        self._stalls = []
        self._seals = []
        self._uses = []

    def run(self):
        with self._rig as rig:
            self._began = time.monotonic()
            rig.start_service(self._form.nodes)
            rig.start_load(self._plots, self._form.agents, max(100, self._form.steps // 50))
            try:
                self._strike()
                self._drain()
            except Stalled as stall:
                self._stalls.append(str(stall))
            for operator in rig.operators:
                operator.leave()
            for outsider in rig.agents + rig.executors:
                outsider.kill()
            self._tell("Checking")
            history = self._history()
            return Result(history, self._struck, self._figures(history))

    def _tell(self, what):
        self._say(f"{time.monotonic() - self._began:5.0f} s {len(self._rig.witness.steps):7,} steps  {what}")

    def _wait(self, condition, what, pause=0.05):
        rig = self._rig
        deadline = min(time.monotonic() + PATIENCE, self._began + 60 * self._form.minutes)
        while not (answer := condition()):
            if any(node.process.poll() is not None for node in rig.webs):
                raise Stalled("A supervisor exited.")
            if not all(operator.is_alive() for operator in rig.operators):
                raise Stalled("An operator met an error that it does not expect.")
            if any(one.process.poll() not in (None, -signal.SIGKILL) for one in rig.agents + rig.executors):
                raise Stalled("An agent or an executor met an error that it does not expect: see outsiders.log.")
            if time.monotonic() > deadline:
                raise Stalled(f"Time ran out while waiting for {what}.")
            time.sleep(pause)
        return answer

    def _work_until(self, count):
        steps = self._rig.witness.steps
        while (now := len(steps)) < count:
            self._wait(lambda: len(steps) > now, "the next step")

    def _strike(self):
        form, rig = self._form, self._rig
        share = form.steps / form.faults
        for number, kind in enumerate(faults.schedule(random.Random(form.seed), form.faults), 1):
            # Some work must get through between two faults, but a process may still be starting when the next strikes.
            self._work_until(max((number - 0.5) * share, len(rig.witness.steps) + share / 4))
            if number == form.faults // 2 + 1:
                self._keep_seal()
            if number % FAULTS_BETWEEN_REVOCATIONS == FAULTS_BETWEEN_REVOCATIONS // 2:
                self._uses += revoke_keys(rig.webs, f"before-{number}", self._wait)
            faults.KINDS[kind](rig, random.Random(f"{form.seed} {number}"), self._wait)
            self._struck[kind] += 1
            self._tell(f"{number}/{form.faults} {kind}")
        self._work_until(max(form.steps, len(rig.witness.steps) + share / 4))

    def _drain(self):
        rig = self._rig
        rig.world.close_orders()
        for node in rig.nodes:
            self._wait(lambda node=node: node.pids().keys() == CHILDREN.keys(), "every process", 0.2)
        self._wait(lambda: all(web.healthy() for web in rig.webs), "every web server", 0.2)
        self._wait(lambda: not rig.stopper.is_stopping, "the last stop to be lifted")
        self._wait(lambda: faults.consumers(rig) >= 2 * len(rig.nodes), "every Celery worker to use Redis", 0.2)
        self._wait(self._is_quiet, "every run to end, and every price to be rolled back", 0.5)

    def _is_quiet(self):
        """Twice the same, as a list is no snapshot: a run that was read as ended may have been disputed since."""

        def ended():
            try:
                runs = list(listed(self._rig.project.viewer, "/runs"))
                prices = standing_prices(self._rig.project.viewer)
            except UNANSWERED:  # The last fault may still be felt.
                return False
            return not prices and all(run["status"] in ENDS and not run["needs_attention"] for run in runs) and runs

        world = self._rig.world
        spooled = any(self._rig.folder.glob("spool/*/*.json"))
        return not spooled and not world.jobs() and (first := ended()) and first == ended() and not world.jobs()

    def _keep_seal(self):
        path = self._rig.folder / f"seal-{len(self._seals)}.json"
        path.write_text(self._rig.auditor.cli("seal", "--project", self._rig.project.name))
        self._seals.append(path)

    def _history(self):
        rig, witness = self._rig, self._rig.witness
        self._keep_seal()
        viewer = rig.project.viewer

        def record(run):
            parts = ("events", "steps", "actions")
            return run["run"], Record(run, *(list(listed(viewer, f"/runs/{run['run']}/{part}")) for part in parts))

        with ThreadPoolExecutor(4) as pool:
            verify = pool.submit(rig.auditor.run, "verify", "--seal", *self._seals)
            rebuild = pool.submit(rig.auditor.run, "rebuild", "--check")
            ledger = dict(pool.map(record, list(listed(viewer, "/runs"))))
        plots = list(map(self._plots.numbered, range(1, rig.world.issued() + 1)))
        return History(
            ledger=ledger,
            promises=witness.promises,
            outcomes=witness.outcomes,
            unexpected=witness.unexpected,
            deeds=rig.world.deeds(),
            wanted={plot.run: plot.effects for plot in plots},
            audits={"verify": verify.result(), "rebuild --check": rebuild.result()},
            stalls=self._stalls,
            calls={call.name: call for plot in plots for call in plot.calls},
            consents=rig.world.consents(),
            verdicts=witness.verdicts,
            standstills=rig.stopper.standstills,
            rollbacks=dict.fromkeys(witness.rollbacks)
            | {one["rollback"]: one["status"] for one in listed(viewer, "/rollbacks")},
            uses=self._uses,
        )

    def _figures(self, history):
        rig, records = self._rig, history.ledger.values()
        kinds = Counter((event["type"], event["facts"].get("kind")) for record in records for event in record.events)
        changes = Counter(deed.change for deed in history.deeds)
        payments = Counter(
            deed.name for deed in history.deeds if deed.change > 0 and history.calls[deed.name].tool == GATED
        )
        refusals, moves = rig.witness.refusals, rig.witness.moves
        rolled_back = Counter(
            event["facts"].get("rollback")
            for record in records
            for event in record.events
            if event["type"] == "recovery"
        )
        return {
            "Runs": len(records),
            "Steps": len(rig.witness.steps),
            "Events acknowledged": len({(promise.run, promise.seq) for promise in history.promises}),
            "Events sent again": rig.witness.resent,
            "Answers of 503": rig.witness.statuses[503],
            "Effects": changes[1],
            "Steps answered from another run's key": sum(
                "reused" in step["flags"] for r in records for step in r.steps
            ),
            "Undos": changes[-1],
            "Undos delivered again": rig.world.repeated_undos(),
            "Lapses": kinds["lapse", None],
            "Revivals": kinds["revival", None],
            "Probes": kinds["action", "probe"],
            "Repairs": kinds["repair", None],
            "Resumes approved": kinds["recovery", "resume"],
            "Automatic resumes": kinds["auto_resume", None],
            "Compensations approved": kinds["recovery", "compensate"],
            "Payments approved": payments.total(),
            "Payments approved again after an undo": payments.total() - len(payments),
            "Payments denied": refusals["denied"],
            "Runs parked": kinds["hold", None],
            "Calls over the limit": refusals["limit"],
            "Stops": len(history.standstills),
            "Calls stopped": refusals["stopped"],
            "Stale writes refused": refusals["stale"],
            "Rollbacks of several runs": sum(count > 1 for rollback, count in rolled_back.items() if rollback),
            "Requests with a revoked key": sum(use.is_revoked for use in history.uses),
            "Writes on their run's last process": moves[False],
            "Writes on another process": moves[True],
            "Seconds": round(time.monotonic() - self._began),
        }
