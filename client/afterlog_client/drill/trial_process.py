"""One trial from start to verdict. It runs in a process of its own, which it is free to change."""

import os
import traceback
from dataclasses import replace
from pathlib import Path

from afterlog_client.drill.agent_process import AgentProcess
from afterlog_client.drill.recovery import ENDED, Operator
from afterlog_client.drill.report import Outcome
from afterlog_client.drill.trial import Failure, Setup, Trial
from afterlog_client.errors import AfterlogError, Rejected

MOST_ATTEMPTS = 8


def run_trial(setup: Setup, trial: Trial, notes: Path) -> Outcome:
    os.chdir(trial.folder)
    os.environ["AFTERLOG_SPOOL"] = str(notes / "spool")
    # Actions go to whoever claims under the agent's name: no other trial, and no live executor, may take these.
    setup.log.agent = f"{setup.log.agent}-drill-{trial.id}"
    setup.log.resume(lambda run, brief: None)  # The trial starts each attempt itself.
    if setup.prepare and (run := setup.prepare(trial)):
        trial = replace(trial, run=run)

    agent, operator = AgentProcess(setup, trial, notes), Operator(setup, trial.run)
    problem = None
    try:
        status = _recover(setup, trial, agent, operator)
        if trial.point and not agent.was_killed:
            raise Failure(
                "The agent never got there. It must make the same calls in every trial, "
                "and each `key` must differ between trials, or the ledger answers that it is done."
            )
        if not agent.crossed:
            raise Failure("The agent called no guarded tool, so there is nowhere to kill it.")
        _judge(setup, replace(trial, status=status))
    except Failure as failure:
        problem = str(failure)
    except AfterlogError as error:
        return Outcome(trial.policy, trial.point, f"The drill could not go on: {error}{agent.last_words}")
    crossed = () if trial.point else agent.crossed
    return Outcome(trial.policy, trial.point, problem, operator.url, operator.abort_budget(), crossed)


def explain(error: BaseException) -> str:
    """With the line that raised it, since a bare `assert` says nothing else."""
    frame = traceback.extract_tb(error.__traceback__)[-1]
    what = f"{type(error).__name__}: {error}" if str(error) else frame.line or type(error).__name__
    return f"{what} ({Path(frame.filename).name}:{frame.lineno})"


def _recover(setup: Setup, trial: Trial, agent: AgentProcess, operator: Operator) -> str:
    for _ in range(MOST_ATTEMPTS):
        agent.attempt()
        setup.log.flush()  # As the next process on this disk would.
        try:
            status: str = operator.look()["status"]
        except Rejected as error:
            if error.status == 404:
                detail = f"Run {trial.run} was not started in the operator's project.{agent.last_words}"
                raise Failure(detail) from None
            raise
        if trial.undone and agent.was_killed:
            return operator.compensate(status)
        if status == "held":
            if setup.clear:
                setup.clear(trial)
            setup.log.release(trial.run)
            status = operator.look()["status"]
        if (status := operator.resume(status)) in ENDED:
            return status
    raise Failure(f"The run did not end in {MOST_ATTEMPTS} attempts.{agent.last_words}")


def _judge(setup: Setup, trial: Trial) -> None:
    try:
        verdict = setup.check(trial)
    except Exception as error:
        raise Failure(f"The check failed: {explain(error)}") from error
    if verdict is not None and not verdict:
        raise Failure(f"The check returned {verdict!r}.")
