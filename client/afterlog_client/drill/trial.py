"""What a drill is given, and what it tells its owner's functions about each trial."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from afterlog_client.boundaries import Boundary
from afterlog_client.log import Afterlog
from afterlog_client.steps import Step

Policy = Literal["resume", "compensate"]


class Failure(Exception):
    """Why a trial failed, in a sentence for the report."""


@dataclass(frozen=True)
class KillPoint:
    tool: str
    call: int
    """Which of that tool's calls to reach this boundary, from 1, over all the run's attempts."""
    boundary: Boundary

    def __str__(self) -> str:
        return f"{self.boundary.replace('_', ' the ')} of {self.tool}, call {self.call}"


@dataclass(frozen=True)
class Trial:
    """One life of the agent, in a world of its own."""

    id: str
    """Letters and digits that no other trial has. Put them in the run's id and in every `key`."""
    run: str
    folder: Path
    """Empty at first, the working directory throughout, and deleted afterwards."""
    policy: Policy
    point: KillPoint | None
    """None in the rehearsal."""
    status: str = ""
    """For `check`: the run's status after its recovery."""

    @property
    def undone(self) -> bool:
        """Whether the run is undone after the kill, and not finished."""
        return self.policy == "compensate"


@dataclass(frozen=True)
class Setup:
    """The arguments of `drill.run`."""

    log: Afterlog
    work: Callable[[str, float], Any]
    check: Callable[[Trial], object]
    prepare: Callable[[Trial], str | None] | None
    settle: Callable[[Step], Any] | None
    clear: Callable[[Trial], object] | None
    scope: str
    operator_key: str
    lease: float
    timeout: float
