"""Kills an agent at every boundary of every call, recovers it through the ledger, and checks the outside world.

It forks, so it needs Linux or macOS. Each trial has real effects: point the tools at a sandbox.
"""

import os
import time
from collections.abc import Callable, Sequence
from typing import Any, Literal, get_args

from afterlog_client.drill.report import AbortBudget, Outcome, Report
from afterlog_client.drill.runner import run_trials
from afterlog_client.drill.trial import KillPoint, Policy, Setup, Trial
from afterlog_client.log import Afterlog
from afterlog_client.steps import Step

__all__ = ["AbortBudget", "KillPoint", "Outcome", "Policy", "Report", "Trial", "run"]


def run(
    log: Afterlog,
    work: Callable[[str, float], Any],
    check: Callable[[Trial], object],
    *,
    prepare: Callable[[Trial], str | None] | None = None,
    settle: Callable[[Step], Any] | None = None,
    clear: Callable[[Trial], object] | None = None,
    policies: Sequence[Policy] = ("resume", "compensate"),
    scope: Literal["all", "unsafe"] = "all",
    operator_key: str | None = None,
    workers: int = 8,
    lease: float = 2,
    timeout: float = 120,
) -> Report:
    """Rehearse the agent once to find its kill points, then hold a trial for each of them under each policy.

    `work(run_id, lease)` makes one attempt. `check(trial)` judges the world once the run has been recovered: it
    fails by raising, or by returning anything false but None. `prepare(trial)` builds that world first, and may return
    the run's id. `settle(step)` plays the person who looks into a step that no probe settles: it returns the result,
    or None if the call never happened. `clear(trial)` removes the cause of a hold.

    A trial has a process of its own, and starts in its own empty folder. `workers` of them run at once.
    """
    if not policies or not set(policies) <= set(get_args(Policy)):
        raise ValueError(f"policies takes a list of 'resume' and 'compensate', not {policies!r}.")
    if workers < 1 or lease < 1:
        raise ValueError("workers and lease must each be at least 1.")
    operator_key = operator_key or os.environ.get("AFTERLOG_OPERATOR_KEY", "").strip()
    if not operator_key:
        raise ValueError("A drill approves recoveries. Set AFTERLOG_OPERATOR_KEY, or pass operator_key=.")
    setup = Setup(log, work, check, prepare, settle, clear, scope, operator_key, lease, timeout)

    began = time.monotonic()
    (rehearsal,) = run_trials(setup, [("resume", None)], workers)
    points = () if rehearsal.problem else rehearsal.crossed
    outcomes = run_trials(setup, [(policy, point) for policy in dict.fromkeys(policies) for point in points], workers)
    return Report(log.agent, rehearsal, tuple(outcomes), time.monotonic() - began)
