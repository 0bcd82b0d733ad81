"""How a call ended, where a format leaves that to the result itself. Its fields are heard before its words."""

import re

from afterlog_client.outcomes import Ending, of_exit_code
from ingest.readers import fields, stock_answers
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
_EXIT_BEFORE = re.compile(
    rf"{stock_answers.PREFIX}(?:Exit code:? |(?:<exception>.*?</exception>\s*)?<returncode>"
    rf"|{stock_answers.CODEX_HEADER}Process exited with code ){_CODE}",
    re.IGNORECASE | re.DOTALL,
)
_EXIT_AFTER = re.compile(
    rf"\[(?:The command completed|Command finished) with exit code {_CODE}\.?(?: CTRL\+\w was sent\.)?\]"
    + stock_answers.TRAILERS
)
_TRACEBACK = "Traceback (most recent call last):"
_OPENS_AS_ERROR = re.compile(rf"{stock_answers.PREFIX}(Error\b|ERROR\b|error:|{re.escape(_TRACEBACK)})")
# Either the call's own status, or that of something which it has looked up or set.
_DOUBTFUL_STATUSES = ("failed", "failure", "timeout", "timed_out")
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
    if (stock := stock_answers.ending(said)) and stock != Ending.ERROR:
        return stock
    cause = _cause(said)
    if _TIMED_OUT.search(cause):
        return Ending.TIMED_OUT
    return Ending.CUT_OFF if _CUT_OFF.search(cause) else Ending.ERROR


def _cause(said: str) -> str:
    """The lines of an error that say why. Python gives them last, and Rust, as in Codex, under a heading."""
    opening = said[:_OPENING]
    if _TRACEBACK in opening:
        before = opening.partition(_TRACEBACK)[0].splitlines()[:2]
        return " ".join([*before, said.rstrip().rpartition("\n")[2][:_OPENING]])
    causes = said.partition("\nCaused by:")[2].partition("\n\n")[0]
    return " ".join([*opening.splitlines()[:2], causes])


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
    """Stored ids depend on this, so it stays as it is."""
    return isinstance(value, str) and bool(_ERROR.match(value))


def of_answer(value: object, *, is_error: bool | None = None) -> Ending:
    """Of a tool that has answered. `is_error` is None in a format that has no such mark."""
    if isinstance(value, dict) and (ending := of_fields(value)):
        return ending
    if is_error:
        return of_error(value)
    if not isinstance(value, str):
        is_doubtful = is_error is None and fields.word(fields.members(value).get("status")) in _DOUBTFUL_STATUSES
        return Ending.NO_WORD if is_doubtful else Ending.SUCCEEDED
    if exited := _EXIT_BEFORE.match(value) or _EXIT_AFTER.search(value[-stock_answers.TAIL :]):
        return of_exit_code(int(exited[1]))
    is_worded = stock_answers.ending(value) or (is_error is None and _OPENS_AS_ERROR.match(value))
    return of_error(value) if is_worded else Ending.SUCCEEDED


def worst(endings: list[Ending]) -> Ending:
    """Of several commands in one call: doubt about any is doubt about the call."""
    ranked = sorted(endings, key=lambda ending: (ending.is_final, ending == Ending.SUCCEEDED))
    return ranked[0] if ranked else Ending.NO_WORD
