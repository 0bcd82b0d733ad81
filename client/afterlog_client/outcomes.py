"""How a call ended, and what that proves. The hook and the readers of logs and traces all go by this one table."""

from enum import StrEnum
from typing import Literal

Outcome = Literal["ok", "error", "unknown", "paused"]


class Ending(StrEnum):
    SUCCEEDED = "succeeded"
    ERROR = "error"  # It reported one.
    REFUSED = "refused"  # A person, a rule or a hook denied or blocked it, so it never ran.
    CUT_OFF = "cut_off"  # Interrupted, killed or disconnected.
    TIMED_OUT = "timed_out"
    BACKGROUND = "background"  # It answered, and went on running.
    AWAITS_APPROVAL = "awaits_approval"
    NO_WORD = "no_word"  # The source does not say.

    @property
    def outcome(self) -> Outcome:
        """Of its receipt."""
        return _OUTCOMES[self]

    @property
    def is_final(self) -> bool:
        """Whether it settles the call. After any other ending, the source may still say more."""
        return self.outcome in ("ok", "error")


_OUTCOMES: dict[Ending, Outcome] = {
    Ending.SUCCEEDED: "ok",  # The step is committed,
    Ending.ERROR: "error",  # failed,
    Ending.REFUSED: "error",
    Ending.CUT_OFF: "unknown",  # orphaned,
    Ending.TIMED_OUT: "unknown",
    Ending.BACKGROUND: "unknown",
    Ending.NO_WORD: "unknown",
    Ending.AWAITS_APPROVAL: "paused",  # or planned.
}

# A shell gives 128 plus the number of the signal that ended a command. 129 is left out: git uses it for bad usage.
_EXIT_CODES = {
    0: Ending.SUCCEEDED,
    124: Ending.TIMED_OUT,  # `timeout`, and Codex.
    130: Ending.CUT_OFF,  # SIGINT
    131: Ending.CUT_OFF,  # SIGQUIT
    134: Ending.CUT_OFF,  # SIGABRT
    137: Ending.CUT_OFF,  # SIGKILL
    139: Ending.CUT_OFF,  # SIGSEGV
    142: Ending.TIMED_OUT,  # SIGALRM
    143: Ending.CUT_OFF,  # SIGTERM
    0xC000013A: Ending.CUT_OFF,  # Ctrl-C on Windows.
}


# The errors with which an MCP server turns a request down before its tool runs. JSON-RPC's four are for one that is
# unreadable, invalid, of no method or with bad parameters. MCP's are about headers, capabilities, the version, and a
# URL that the user must open first.
MCP_REFUSALS = (-32700, -32600, -32601, -32602, -32020, -32021, -32022, -32042)


def of_exit_code(code: int) -> Ending:
    """A negative code is a signal's number, or stands for a process that gave no code."""
    return _EXIT_CODES.get(code, Ending.CUT_OFF if code < 0 else Ending.ERROR)
