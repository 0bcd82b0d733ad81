"""A server made with the official SDK, with the tools that the conformance suite's scenarios call by name.

python sdk_server.py [PORT]
"""

import sys
from typing import Annotated

import anyio
from mcp import types
from mcp.server.mcpserver import Context, MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from pydantic import BaseModel, Field

server = MCPServer("fixtures", log_level="ERROR")


class Reply(BaseModel):
    response: str


def question(name, field, kind, state=None):
    schema = {"type": "object", "properties": {field: {"type": kind}}, "required": [field]}
    request = types.ElicitRequest(
        params=types.ElicitRequestFormParams(message=f"Which {field}?", requested_schema=schema)
    )
    return types.InputRequiredResult(input_requests={name: request}, request_state=state)


@server.tool()
def test_simple_text() -> str:
    return "Plain words."


@server.tool()
def test_error_handling() -> str:
    raise ToolError("It was meant to fail.")


@server.tool()
def ship(region: Annotated[str, Field(json_schema_extra={"x-mcp-header": "Region"})] = "") -> str:
    return f"Shipped to {region}."


@server.tool()
async def test_tool_with_progress(ctx: Context) -> str:
    for percent in (0, 50, 100):
        await ctx.report_progress(percent, 100)
        await anyio.sleep(0.05)
    return "Done."


@server.tool()
async def test_tool_with_logging(ctx: Context) -> str:
    for words in ("Begun", "Half-way", "Ended"):
        await ctx.info(words)
        await anyio.sleep(0.05)
    return "Done."


@server.tool()
async def test_sampling(prompt: str, ctx: Context) -> str:
    asked = types.SamplingMessage(role="user", content=types.TextContent(text=prompt))
    return str((await ctx.session.create_message([asked], max_tokens=100, related_request_id=ctx.request_id)).content)


@server.tool()
async def test_elicitation(message: str, ctx: Context) -> str:
    return (await ctx.elicit(message, Reply)).action


@server.tool()
def test_input_required_result_elicitation(ctx: Context) -> str | types.InputRequiredResult:
    return "Hello." if "user_name" in (ctx.input_responses or {}) else question("user_name", "name", "string")


@server.tool()
def test_input_required_result_request_state(ctx: Context) -> str | types.InputRequiredResult:
    return "state-ok" if ctx.request_state == "asked" else question("confirm", "ok", "boolean", "asked")


@server.resource("test://static-text")
def static_text() -> str:
    return "A resource."


@server.prompt(description="A prompt.")
def test_simple_prompt() -> str:
    return "Say something."


if len(sys.argv) > 1:
    server.run("streamable-http", port=int(sys.argv[1]))
else:
    server.run()
