"""A first configuration, from the server's list of tools."""

import json
import re
import textwrap
from collections.abc import Iterator, Mapping

from afterlog_client.connection.transport import Json
from afterlog_client.mcp import catalogue

_HEAD = """\
# What afterlog-mcp knows of this server's tools. Each effect is the server's own word: check it.
# In a text, {name} stands for an argument. In an undo, {result.name} stands for a field of the call's result.
"""


def draft(tools: Mapping[str, Json]) -> str:
    return "\n".join([_HEAD, *("\n".join([*_table(name, tool), ""]) for name, tool in tools.items())])


def _table(name: str, tool: Json) -> Iterator[str]:
    arguments = catalogue.arguments(tool)
    first = arguments[0] if arguments else "id"
    about = textwrap.shorten(str(tool.get("description") or name), 116, placeholder="...")
    yield "# " + "".join(filter(str.isprintable, about))
    yield f"[tools.{_key(name)}]"
    yield f'effect = "{"read" if catalogue.is_read(tool) else "write"}"'
    if arguments:
        yield f"# resource = {_quoted(f'{{{first}}}')}"
    if not catalogue.is_read(tool):
        passed = f"{{ {_key(first)} = {_quoted(f'{{{first}}}')} }}" if arguments else "{}"
        yield f"# key = {_quoted(f'{name}:{{{first}}}' if arguments else name)}"
        yield f"# match = [{', '.join(map(_quoted, arguments))}]"
        yield f'# undo = {{ tool = "", args = {passed} }}'
        yield f'# probe = {{ tool = "", args = {passed}, applied_if = "", not_applied_if = "" }}'


def _key(name: str) -> str:
    return name if re.fullmatch(r"[\w-]+", name, re.ASCII) else _quoted(name)


def _quoted(text: str) -> str:
    """JSON's escapes are TOML's too, but for those of surrogates and of DEL."""
    return json.dumps(text.encode(errors="replace").decode(), ensure_ascii=False).replace("\x7f", "\\u007f")
