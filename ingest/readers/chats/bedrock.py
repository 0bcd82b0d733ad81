"""The blocks of a message in Amazon Bedrock's Converse API, which Strands Agents keeps too."""

from ingest.readers import endings, fields
from ingest.readers.log import Call, Result, parsed, unread
from ledger.core.errors import Invalid
from ledger.core.json_text import Json

NAME = "bedrock-chat"


def is_own(block: Json) -> bool:
    return isinstance(block.get("toolUse") or block.get("toolResult"), dict)


def entries(block: Json, batch: str, _approvals: dict[str, str]) -> list[Call | Result | Invalid]:
    if use := fields.members(block.get("toolUse")):
        if not (tool := fields.identifier(use.get("name")).strip()):
            return [unread("A `toolUse` has no `name`.")]
        args = parsed(use["input"]) if isinstance(use.get("input"), str) else use.get("input")
        return [Call(fields.identifier(use.get("toolUseId")), tool, args or {}, batch)]
    result = fields.members(block.get("toolResult"))
    value, status = result.get("content"), fields.word(result.get("status"))
    content = fields.blocks(value)
    if len(content) == 1 and content[0].get("json") is not None:
        value = content[0]["json"]
    elif content and all(isinstance(one.get("text"), str) for one in content):
        value = parsed(fields.text(content))
    ending = endings.of_answer(value, is_error=status == "error" if status else None)
    return [Result(fields.identifier(result.get("toolUseId")), value, ending)]
