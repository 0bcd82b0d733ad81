"""How a tool span's call ended. A span that merely ends proves nothing: so does one that waits for approval."""

import re

from afterlog_client.outcomes import Ending
from ingest.otlp.calls import ToolCall
from ingest.otlp.spans import Span
from ingest.readers import fields
from ingest.readers.endings import of_answer, of_error, of_fields

# By the name of an exception's class. The first that fits decides.
_EXCEPTIONS = {
    Ending.AWAITS_APPROVAL: re.compile(r"\b(ApprovalRequired|GraphInterrupt|NodeInterrupt)$"),
    Ending.BACKGROUND: re.compile(r"\bCallDeferred$"),  # Pydantic AI leaves the call to another process.
    Ending.TIMED_OUT: re.compile(r"timeout|timed_?out|deadline_?exceeded", re.IGNORECASE),
    Ending.CUT_OFF: re.compile(
        r"""\b( CancelledError | CancellationException | (Operation|Task)CanceledException | AbortError
              | KeyboardInterrupt | SystemExit | GeneratorExit | (API)?Connection(Reset|Aborted)?Error | BrokenPipeError
              | ReadError | RemoteProtocolError | RemoteDisconnected | ServerDisconnectedError
              | ECONNRESET | EPIPE )$""",
        re.VERBOSE,
    ),
}
# Where a framework has put an error of its own in the place of that exception.
_TIMED_OUT = re.compile(r"(\w+: )?(Timed out (after|while waiting)|MCP error -32001)")
_ADK_ERRORS = {
    "This tool call requires confirmation": Ending.AWAITS_APPROVAL,
    "This tool call is rejected": Ending.REFUSED,
}
_UNTELLING = ("", "Error", "McpError", "ToolRetryError")  # Classes that leave it to the message.
_STATUS = "gen_ai.tool.status"  # Strands'.
_TASK_STATUS = "gen_ai.task.status"  # Traceloop's, which is `success` also for an error that LangChain has handled.


def of(span: Span, call: ToolCall) -> Ending:
    output = fields.members(call.output)
    # OpenInference's ADK spans hold the whole function response.
    response = fields.members(output.get("response")) if output.keys() <= {"id", "name", "response"} else output
    status, task_status = (fields.word(span.attributes.get(name)) for name in (_STATUS, _TASK_STATUS))
    has_failed = span.error is not None or "error.type" in span.attributes
    # An exception that was recorded and then handled says nothing of a call that went on to answer.
    raised = (span.exception, span.attributes.get("error.type")) if has_failed or not call.has_output else ()
    for name in (span.attributes.get("pydantic_ai.tool.deferral.name"), *raised):
        if ending := next((ending for ending, known in _EXCEPTIONS.items() if known.search(str(name or ""))), None):
            return ending
    error = response.get("error")
    if ending := next((ending for words, ending in _ADK_ERRORS.items() if str(error).startswith(words)), None):
        return ending
    if has_failed:
        return _of_failure(span, call)
    is_error = call.is_error or response.get("isError") is True or (error and (len(response) == 1 or _is_adk(span)))
    if is_error or {status, task_status} & {"error", "failure"}:
        return of_error(error or response or call.output)
    # An `error` among other fields may be that of something which the call has looked up.
    if of_fields(response | {"error": None}) and (ending := of_fields(response)):
        return ending
    if isinstance(call.output, str) and (ending := of_answer(call.output, is_error=False)) != Ending.SUCCEEDED:
        return ending
    if span.attributes.get("gen_ai.tool.type") == "LongRunningFunctionTool":
        return Ending.BACKGROUND
    return Ending.SUCCEEDED if call.has_output or status == "success" or _marks_the_rest(span, call) else Ending.NO_WORD


def may_wait(span: Span, call: ToolCall) -> bool:
    """ADK answers a call that waits as it does any other, and makes a call again only once it is confirmed."""
    ending = of(span, call)
    return ending == Ending.AWAITS_APPROVAL or (
        ending == Ending.NO_WORD and _is_adk(span) and fields.is_random(call.id)
    )


def _of_failure(span: Span, call: ToolCall) -> Ending:
    kind = span.exception.rpartition(".")[2]
    if kind == "ToolRetryError" and not span.error:  # Without content, Pydantic AI's timeout looks like any retry.
        return Ending.NO_WORD
    if kind in _UNTELLING:
        return of_error(span.error or call.output)
    return Ending.TIMED_OUT if _TIMED_OUT.match(span.error or "") else Ending.ERROR


def _is_adk(span: Span) -> bool:
    return "gcp.vertex.agent.event_id" in span.attributes


def _marks_the_rest(span: Span, call: ToolCall) -> bool:
    """Whether it would have marked any ending but success, even with its content turned off.

    The status `OK` does not show that: OpenInference gives it to a call that waits.
    """
    is_pydantic = span.scope == "pydantic-ai" and call.args is None
    return is_pydantic or "gen_ai.execute_tool.duration" in span.attributes  # The Vercel AI SDK 7 times what returned.
