"""How a call ended, where a format leaves that to the result itself. Its fields are heard before its words."""

import re

from afterlog_client.outcomes import Ending, of_exit_code
from ingest.readers import fields
from ledger.core.json_text import Json

_STATUSES = {
    **dict.fromkeys(("completed", "success", "succeeded", "ok"), Ending.SUCCEEDED),
    **dict.fromkeys(("failed", "error"), Ending.ERROR),
    **dict.fromkeys(("declined", "denied", "rejected"), Ending.REFUSED),
    **dict.fromkeys(("incomplete", "interrupted", "aborted", "cancelled", "canceled"), Ending.CUT_OFF),
    **dict.fromkeys(("timeout", "timed_out"), Ending.TIMED_OUT),
    "awaiting_approval": Ending.AWAITS_APPROVAL,
}
_EXIT_FIELDS = ("exit_code", "exitCode", "returncode")
_OPENING = 500  # Characters. Past its opening, an error is the tool's own output, which may say anything.
_CODE = r"(-?\d{1,10})"
_EXIT_BEFORE = re.compile(rf"\s*(?:OBSERVATION:\s*)?(?:Exit code:? |<returncode>){_CODE}", re.IGNORECASE)
_EXIT_AFTER = re.compile(rf"\[(?:The command completed|Command finished) with exit code {_CODE}\.?\]\s*\Z")
# What frameworks answer in a tool's place: OpenAI's Agents SDK, SWE-agent, Claude Code and others.
_IN_ITS_PLACE = {
    re.compile(rf"\s*(?:OBSERVATION:\s*)?(?:{words})", re.DOTALL): ending
    for words, ending in {
        r"Tool execution was not approved|Your bash command contained syntax errors": Ending.REFUSED,
        r"Tool '[^']*' timed out after|The command '.*' was cancelled because it took more": Ending.TIMED_OUT,
        r"Command running in background with ID|Command was manually backgrounded": Ending.BACKGROUND,
        r"An error occurred while running the tool": Ending.ERROR,
    }.items()
}
_ERROR = re.compile(r"\s*(Error\b|ERROR\b|error:)")
_TIMED_OUT = re.compile(r"timed[ -]?out|TimeoutE|Timeout\b|deadline[ _]exceeded|ETIMEDOUT", re.IGNORECASE)
_CUT_OFF = re.compile(
    r"(request|call|command|operation|execution|tool) (was )?(interrupted|aborted|cancell?ed)"
    r"|(connection|transport) (was )?(closed|reset|lost|aborted)|ECONNRESET|socket hang up|broken pipe",
    re.IGNORECASE,
)


def of_status(status: object) -> Ending:
    """One that is still under way, or that is not known here, says nothing."""
    return _STATUSES.get(fields.word(status), Ending.NO_WORD)


def of_error(error: object) -> Ending:
    """Of a call that is reported as an error: it may only have been given up on."""
    said = error if isinstance(error, str) else fields.text(fields.members(error).get("content")) or str(error)
    if exited := _EXIT_BEFORE.match(said):
        return Ending.ERROR if (ending := of_exit_code(int(exited[1]))) == Ending.SUCCEEDED else ending
    opening = " ".join(said[:_OPENING].splitlines()[:2])
    if _TIMED_OUT.search(opening):
        return Ending.TIMED_OUT
    return Ending.CUT_OFF if _CUT_OFF.search(opening) else Ending.ERROR


def of_fields(given: Json) -> Ending | None:
    """By a result's own fields, or those beside it. None if they say nothing against it."""
    if fields.flag(given.get("timed_out")):
        return Ending.TIMED_OUT
    if fields.flag(given.get("interrupted")):
        return Ending.CUT_OFF
    for holder in (given, fields.members(given.get("metadata"))):
        if code := next(filter(None, (fields.integer(holder.get(name)) for name in _EXIT_FIELDS)), None):
            return of_exit_code(code)
    success = fields.flag(given.get("success", given.get("ok")))
    is_marked = fields.flag(given.get("is_error", given.get("isError"))) or fields.word(given.get("status")) == "error"
    error = given.get("error") if fields.flag(given.get("error")) is not False else None
    return of_error(error or given) if is_marked or success is False or (error and not success) else None


def is_worded_as_error(value: object) -> bool:
    return isinstance(value, str) and bool(_ERROR.match(value))


def of_answer(value: object, *, is_error: bool | None = None) -> Ending:
    """Of a tool that has answered. `is_error` is None in a format that has no such mark."""
    if isinstance(value, dict) and (ending := of_fields(value)):
        return ending
    if is_error:
        return of_error(value)
    if not isinstance(value, str):
        return Ending.SUCCEEDED
    if exited := _EXIT_BEFORE.match(value) or _EXIT_AFTER.search(value[-_OPENING:]):
        return of_exit_code(int(exited[1]))
    if ending := next((ending for words, ending in _IN_ITS_PLACE.items() if words.match(value)), None):
        return of_error(value) if ending == Ending.ERROR else ending
    return of_error(value) if is_error is None and is_worded_as_error(value) else Ending.SUCCEEDED


def worst(endings: list[Ending]) -> Ending:
    """Of several commands in one call: doubt about any is doubt about the call."""
    ranked = sorted(endings, key=lambda ending: (ending.is_final, ending == Ending.SUCCEEDED))
    return ranked[0] if ranked else Ending.NO_WORD
