"""Messages of Anthropic's Messages API, which keep calls and results among their content."""

from afterlog_client.outcomes import Ending
from ingest.readers import fields
from ingest.readers.log import Call, LogItem, Result, Usage, parsed, unread
from ingest.talk import Talk
from ledger.core.errors import Invalid
from ledger.core.json_text import Json

NAME = "anthropic-chat"

_CALLS = ("tool_use", "server_tool_use", "mcp_tool_use")
_INPUTS = ("input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens")


def calls(message: Json) -> list[Json]:
    return [block for block in fields.blocks(message.get("content")) if fields.word(block.get("type")) in _CALLS]


def results(message: Json) -> list[Json]:
    """Tools that run on Anthropic's servers have types of their own, such as `web_search_tool_result`."""
    return [
        block
        for block in fields.blocks(message.get("content"))
        if fields.word(block.get("type")).endswith("tool_result")
    ]


def entries(message: Json, batch: str, at: float | None) -> list[LogItem | Invalid]:
    made = calls(message)
    spent = usage(message, at)
    return [
        *([spent] if spent.tokens else []),
        *(call(block, batch if len(made) > 1 else "", at) for block in made),
        *(result(block, at) for block in results(message)),
    ]


def talks(message: Json, talk: Talk) -> tuple[list[Talk], Talk]:
    """The talk before each of the calls in a model's message, and after the whole message."""
    content, before = message.get("content"), []
    if isinstance(content, str):
        return [], talk.after_model(content)
    for block in fields.blocks(content):
        if fields.word(block.get("type")) in _CALLS:
            before.append(talk)
        else:
            talk = talk.after_model(fields.text(block), fields.text(block.get("thinking")))
    return before, talk


def usage(message: Json, at: float | None) -> Usage:
    given = fields.members(message.get("usage"))
    output = fields.count(given.get("output_tokens"))
    return Usage(sum(fields.count(given.get(name)) for name in _INPUTS) + output, output, at)


def call(block: Json, batch: str, at: float | None) -> Call | Invalid:
    tool, args = block.get("name"), block.get("input", block.get("arguments"))
    if not isinstance(tool, str) or not tool.strip():
        return unread("A `tool_use` block has no `name`.")
    return Call(
        fields.identifier(block.get("id")), tool, (parsed(args) if isinstance(args, str) else args) or {}, batch, at
    )


def result(block: Json, at: float | None) -> Result:
    content = fields.flattened(block.get("content"))
    error = str(block.get("is_error")).lower() in ("true", "1")
    error |= fields.word(fields.members(content).get("type")).endswith("tool_result_error")
    value = parsed(content) if isinstance(content, str) else content
    ending = Ending.ERROR if error else Ending.SUCCEEDED
    return Result(fields.identifier(block.get("tool_use_id")), value, ending, at=at)
