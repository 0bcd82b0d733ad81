"""Record an agent's tool calls in Afterlog, and carry out its undos, probes and resumes.

asyncio, TLS and thread pools are imported where they are first needed: a hook starts a process for every call.
"""

from afterlog_client.calls.declarations import Call, Declaration, Prepared
from afterlog_client.context import current_step
from afterlog_client.errors import (
    AfterlogError,
    AlreadyDone,
    Busy,
    Halted,
    NeedsApproval,
    NoRun,
    Refused,
    Rejected,
    Stale,
    Stopped,
    Unavailable,
)
from afterlog_client.log import Afterlog
from afterlog_client.run import Run, current_run
from afterlog_client.steps import Brief, Step
from afterlog_client.tools import Tool

__all__ = [
    "Afterlog",
    "AfterlogError",
    "AlreadyDone",
    "Brief",
    "Busy",
    "Call",
    "Declaration",
    "Halted",
    "NeedsApproval",
    "NoRun",
    "Prepared",
    "Refused",
    "Rejected",
    "Run",
    "Stale",
    "Step",
    "Stopped",
    "Tool",
    "Unavailable",
    "current_run",
    "current_step",
]
