"""The names that the hook shares with an import of the session's transcript, so that the two make one run."""

SOURCE = "claude-code-hook"
RUN_PREFIX = "claude-"
_STAGES = {"paused": "waits", "unknown": "open", "ok": "result", "error": "result"}


def intent_id(step: str) -> str:
    return f"import:call:{step}"


def receipt_id(step: str, outcome: str) -> str:
    return f"import:{_STAGES[outcome]}:{step}"
