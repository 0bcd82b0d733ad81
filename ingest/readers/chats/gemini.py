"""The parts of a message in Google's Gemini API, in the spelling of its JSON or of its Python SDK."""

import re

from afterlog_client.outcomes import Ending, of_exit_code
from ingest.readers import endings, fields
from ingest.readers.log import Call, Result, parsed, unread
from ledger.core.errors import Invalid
from ledger.core.json_text import Json

NAME = "gemini-chat"

_CALLS = ("functionCall", "function_call", "toolCall", "tool_call")
_RESULTS = ("functionResponse", "function_response", "toolResponse", "tool_response")
_CODE, _CODE_RESULT = ("executableCode", "executable_code"), ("codeExecutionResult", "code_execution_result")
_CODE_TOOL = "code_execution"
_CONFIRMATION = "adk_request_confirmation"
_CODE_OUTCOMES = {
    "outcome_ok": Ending.SUCCEEDED,
    "outcome_failed": Ending.ERROR,
    "outcome_deadline_exceeded": Ending.TIMED_OUT,
}
# Gemini CLI takes every command that it could start for a success, and tells the rest in words.
SHELL = "run_shell_command"
_SHELL_OPENINGS = {
    "Command was cancelled by user before it could start": Ending.REFUSED,
    "Command injection detected": Ending.REFUSED,
    "Command rejected": Ending.REFUSED,
    "Command was cancelled": Ending.CUT_OFF,
    "Command was automatically cancelled": Ending.TIMED_OUT,
    "Command moved to background": Ending.BACKGROUND,
    "Command is running in background": Ending.BACKGROUND,
}
_AFTER_OUTPUT = re.compile(r"(Exit Code|Signal|Background PIDs|Process Group PGID): (.*)")
_NEVER_RAN = re.compile(r"\[Operation Cancelled\] Reason: (User denied|User did not allow|User cancelled operation)")


def is_own(part: Json) -> bool:
    return bool(_under(part, (*_CALLS, *_RESULTS, *_CODE, *_CODE_RESULT)))


def entries(part: Json, batch: str, approvals: dict[str, str]) -> list[Call | Result | Invalid]:
    """`approvals` keeps the call that each of ADK's requests for a confirmation is about."""
    if given := _under(part, _CALLS):
        about = fields.members(fields.members(given.get("args")).get("originalFunctionCall"))
        if _tool(given) == _CONFIRMATION and (waiting := fields.identifier(about.get("id"))):
            approvals[fields.identifier(given.get("id"))] = waiting
            return [Result(waiting, None, Ending.AWAITS_APPROVAL, apart=True)]
        return [call(given, batch)]
    if given := _under(part, _RESULTS):
        if _tool(given) == _CONFIRMATION and (waiting := approvals.get(fields.identifier(given.get("id")), "")):
            is_refused = fields.flag(fields.members(given.get("response")).get("confirmed")) is False
            return [Result(waiting, None, Ending.REFUSED if is_refused else Ending.NO_WORD, apart=True)]
        return [result(given)]
    if given := _under(part, _CODE):
        return [Call(fields.identifier(given.get("id")), _CODE_TOOL, {"code": given.get("code")})]
    given = _under(part, _CODE_RESULT)
    ending = _CODE_OUTCOMES.get(fields.word(given.get("outcome")), Ending.NO_WORD)
    return [Result(fields.identifier(given.get("id")), given.get("output"), ending, _CODE_TOOL)]


def call(given: Json, batch: str) -> Call | Invalid:
    if not (tool := _tool(given)):
        return unread("A `functionCall` has no `name`.")
    args = given.get("args")
    return Call(
        fields.identifier(given.get("id")), tool, (parsed(args) if isinstance(args, str) else args) or {}, batch
    )


def result(given: Json) -> Result:
    """The API leaves the response to the tool, but for two names: `output` and `error`."""
    response = given.get("response")
    named = fields.members(response)
    value = next(iter(named.values())) if list(named) in (["output"], ["result"], ["error"]) else response
    if fields.flag(given.get("willContinue", given.get("will_continue"))):
        ending = Ending.BACKGROUND
    elif _NEVER_RAN.match(fields.text(named.get("error"))):
        ending = Ending.REFUSED
    elif _tool(given) == SHELL and isinstance(said := named.get("output", named.get("error")), str):
        ending = of_command(said) or endings.of_answer(response)
    else:
        ending = endings.of_fields(named) or endings.of_answer(value)
    return Result(fields.identifier(given.get("id")), value, ending, _tool(given))


def of_command(said: str) -> Ending | None:
    """None if nothing speaks against it. Only the lines after the command's own output are heard."""
    said = said.strip().removeprefix("<untrusted_context>").removesuffix("</untrusted_context>").strip()
    if ending := next((ending for words, ending in _SHELL_OPENINGS.items() if said.startswith(words)), None):
        return ending
    told: dict[str, str] = {}
    for line in reversed(said.rsplit("\n", 4)[1:]):
        if not (found := _AFTER_OUTPUT.fullmatch(line.strip())):
            break
        told.setdefault(found[1], found[2])
    if told.get("Signal", "0") not in ("0", "(none)"):
        return Ending.CUT_OFF
    return of_exit_code(code) if (code := fields.integer(told.get("Exit Code"))) else None


def _under(part: Json, names: tuple[str, ...]) -> Json:
    return next((part[name] for name in names if isinstance(part.get(name), dict) and part[name]), {})


def _tool(given: Json) -> str:
    """One that Google runs has a type in place of a name."""
    return fields.identifier(given.get("name")).strip() or fields.word(given.get("toolType", given.get("tool_type")))
