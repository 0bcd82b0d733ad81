"""The parts of a message in Vercel's AI SDK, versions 4 to 6: those for the model, and those for the interface."""

from dataclasses import replace

from afterlog_client.outcomes import Ending
from ingest.readers import endings, fields
from ingest.readers.log import Call, Result, parsed, unread
from ledger.core.errors import Invalid
from ledger.core.json_text import Json

NAME = "vercel-chat"


def is_own(part: Json) -> bool:
    return "toolCallId" in part or "approvalId" in part or "toolInvocation" in part


def entries(part: Json, batch: str, approvals: dict[str, str]) -> list[Call | Result | Invalid]:
    """`approvals` keeps the call that each request for one is about."""
    part = fields.members(part.get("toolInvocation")) or part
    kind, approval = fields.word(part.get("type")), fields.identifier(part.get("approvalId"))
    call = fields.identifier(part.get("toolCallId", fields.members(part.get("toolCall")).get("toolCallId")))
    if "state" in part:
        # The one part changes as its call goes on, so a later copy has other results, and more calls in the message.
        made, result = _call(part, call, ""), _of_state(part, call)
        return [made, replace(result, apart=True)] if result and isinstance(made, Call) else [made]
    if kind == "tool-call":
        return [_call(part, call, batch)]
    if kind == "tool-approval-request":
        approvals[approval] = call
        return [Result(call, None, Ending.AWAITS_APPROVAL, apart=True)]
    if kind == "tool-approval-response":
        return [replace(_verdict(part, approvals[approval]), apart=True)] if approval in approvals else []
    if kind in ("tool-result", "tool-error"):
        return [replace(_result(part, call), tool=fields.identifier(part.get("toolName")))]
    return [unread(f"A part of type `{kind[:50]}` has a `toolCallId`, and is no known kind of call or result.")]


def _call(part: Json, call: str, batch: str) -> Call | Invalid:
    kind = fields.identifier(part.get("type"))
    named_by_type = kind.removeprefix("tool-") if "state" in part and kind.startswith("tool-") else ""
    if not (tool := fields.identifier(part.get("toolName")).strip() or named_by_type):
        return unread("A tool call has no `toolName`.")
    args = part.get("input", part.get("args", part.get("rawInput")))
    return Call(call, tool, (parsed(args) if isinstance(args, str) else args) or {}, batch)


def _result(part: Json, call: str) -> Result:
    if fields.word(part.get("type")) == "tool-error":
        return Result(call, part.get("error"), endings.of_error(part.get("error")))
    value, is_error = part.get("output", part.get("result")), fields.flag(part.get("isError"))
    kind = fields.word(fields.members(value).get("type"))
    if kind == "execution-denied":
        return Result(call, fields.members(value).get("reason"), Ending.REFUSED)
    if kind in ("text", "json", "content", "error-text", "error-json") and "value" in fields.members(value):
        value, is_error = fields.flattened(fields.members(value)["value"]), kind.startswith("error") or None
    value = parsed(value) if isinstance(value, str) else value
    return Result(call, value, endings.of_answer(value, is_error=is_error))


def _of_state(part: Json, call: str) -> Result | None:
    match fields.word(part.get("state")):
        case "output-available" | "result":
            value = part.get("output", part.get("result"))
            is_partial = fields.flag(part.get("preliminary"))
            return Result(call, value, Ending.NO_WORD if is_partial else endings.of_answer(value))
        case "output-error":
            return Result(call, part.get("errorText"), endings.of_error(part.get("errorText")))
        case "approval-requested":
            return Result(call, None, Ending.AWAITS_APPROVAL)
        case "approval-responded":
            return _verdict(fields.members(part.get("approval")), call)
        case "output-denied":
            return Result(call, fields.members(part.get("approval")).get("reason"), Ending.REFUSED)
    return None


def _verdict(approval: Json, call: str) -> Result:
    """Once it is approved, a call may have run."""
    is_refused = fields.flag(approval.get("approved")) is False
    return Result(call, approval.get("reason"), Ending.REFUSED if is_refused else Ending.NO_WORD)
