"""The call that a tool span tells of, in the attributes of each convention and instrumentation."""

import ast
import json
import re
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from ingest.readers import fields
from ingest.readers.log import parsed
from ledger.core.json_text import Json

HIDDEN = "__REDACTED__"  # By OpenInference's settings for privacy.

# Each in order of preference: GenAI, Google's ADK, the Vercel AI SDK, Traceloop, OpenInference, and older Pydantic AI.
_TOOL = ("gen_ai.tool.name", "ai.toolCall.name", "traceloop.entity.name", "tool.name")
_ID = ("gen_ai.tool.call.id", "ai.toolCall.id", "tool.id", "tool_call.id")
_ARGS = (
    *("gen_ai.tool.call.arguments", "gcp.vertex.agent.tool_call_args", "ai.toolCall.args"),
    *("traceloop.entity.input", "input.value", "tool_arguments"),
)
_OUTPUT = (
    *("gen_ai.tool.call.result", "gcp.vertex.agent.tool_response", "ai.toolCall.result"),
    *("traceloop.entity.output", "output.value", "tool_response"),
)
_KINDS = ("openinference.span.kind", "traceloop.span.kind")
_OTHER_KIND = re.compile(r"(span|observation|run)[._]?(kind|type)$", re.IGNORECASE)  # As `mlflow.spanType`.
_SUMMARY = "(merged tools)"  # ADK's span about parallel calls, each of which has a span of its own too.
_UNSAID = "<not specified>"  # ADK's.
_LONGEST_REPR = 100_000  # Python's parser takes hundreds of times a text's size in memory.


@dataclass(frozen=True, slots=True)
class ToolCall:
    id: str
    tool: str
    args: object
    output: object
    has_output: bool  # It gave one, which may be null. One that is hidden may be an error, and does not count.
    is_error: bool  # By the message that held its output.


def is_tool(attributes: Json) -> bool:
    called = (
        attributes.get("gen_ai.operation.name") == "execute_tool"
        or "ai.toolCall.name" in attributes
        or any(fields.word(attributes.get(name)) == "tool" for name in _KINDS)
        or ("gen_ai.tool.name" in attributes and str(attributes.get("logfire.msg")).startswith("running tool"))
    )
    return called and first(attributes, *_TOOL) != _SUMMARY


def is_foreign_tool(attributes: Json) -> bool:
    """A tool span of a convention that is not read."""
    marks = (value for name, value in attributes.items() if isinstance(value, str) and _OTHER_KIND.search(name[-20:]))
    is_marked = any(fields.word(mark).strip('"') == "tool" for mark in marks)
    return is_marked and not is_tool(attributes) and first(attributes, *_TOOL) != _SUMMARY


def read(name: str, attributes: Json) -> ToolCall:
    """Of a span for which `is_tool` holds."""
    given = first(attributes, *_OUTPUT)
    args, output = decoded(first(attributes, *_ARGS)), decoded(given)
    if "ai.toolCall.result" in attributes and isinstance(output, str):  # There, even text is JSON.
        output = listed[0] if isinstance(listed := parsed(f"[{output}]"), list) and len(listed) == 1 else output
    if "traceloop.span.kind" in attributes:
        args, output = _traceloop_args(args), _traceloop_output(output)
    if attributes.get("gcp.vertex.agent.tool_response") == "{}":  # ADK writes this for both while content is off.
        args, given = args or None, None
    if output in ({"result": _UNSAID}, HIDDEN):
        given = None
    message = _tool_message(output)
    return ToolCall(
        id=fields.identifier(first(attributes, *_ID)).replace(_UNSAID, ""),
        tool=str(first(attributes, *_TOOL) or name.removeprefix("execute_tool ")),
        args=None if args == HIDDEN else args,
        output=decoded(message["content"]) if message else None if given is None else output,
        has_output=given is not None,
        is_error=message.get("status") == "error",
    )


def first(attributes: Json, *names: str) -> Any:
    return next((attributes[name] for name in names if attributes.get(name) is not None), None)


def decoded(value: object) -> object:
    """Attributes are flat, so structure comes as JSON text, or from LangChain as a Python repr."""
    if not isinstance(value, str):
        return value
    if value.startswith("{'") and len(value) <= _LONGEST_REPR:
        with suppress(ValueError, TypeError, SyntaxError, MemoryError, RecursionError):
            return parsed(json.dumps(ast.literal_eval(value)))
    return parsed(value)


def _traceloop_args(args: object) -> object:
    """Traceloop records all that LangChain's callback, its own decorator or an MCP client was given."""
    given = fields.members(args)
    if {"input_str", "kwargs"} <= given.keys():
        return given["inputs"] if isinstance(given.get("inputs"), dict) else decoded(given["input_str"])
    if given.keys() == {"args", "kwargs"}:
        return given if given["args"] else given["kwargs"]
    return given["arguments"] if given.keys() == {"tool_name", "arguments"} else args


def _traceloop_output(output: object) -> object:
    given = fields.members(output)
    return decoded(given["output"]) if given.keys() == {"output", "kwargs"} else output


def _tool_message(output: object) -> Json:
    """The fields of LangChain's `ToolMessage`, in each way that it is written down."""
    given = fields.members(output)
    held = (fields.members(one) for one in (given, *map(given.get, ("data", "kwargs", "output"))))
    return next((one for one in held if {"content", "tool_call_id"} <= one.keys()), {})
