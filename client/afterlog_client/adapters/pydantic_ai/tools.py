"""What the adapter knows of an agent's tools, and so of a call to one."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from pydantic_ai import AbstractToolset, FunctionToolset, Tool, ToolsetTool

from afterlog_client.adapters.policy import Asked, converted
from afterlog_client.calls.values import digest


@dataclass(frozen=True)
class KnownTool:
    tool: ToolsetTool
    source: Tool | None
    """Set if it is a Python function."""

    @property
    def is_external(self) -> bool:
        return bool(self.tool.tool_def.kind == "external")

    def asked(self, sent: Any, parsed: Any = None, misfit: str = "") -> Asked:
        """`sent` is JSON text or a dict, and `parsed` what the tool gets for it."""
        name, is_certain = self.tool.tool_def.name, self.tool.tool_def.kind != "unapproved"
        definition = getattr(self.source and self.source.function, "afterlog_tool", None)
        if not isinstance(sent, Mapping):
            return Asked(name, {"unreadable": digest(sent)}, definition, False, misfit)
        if parsed is None:
            return Asked(name, sent, definition, False, misfit)
        return Asked(name, parsed if definition else self._recorded(sent, parsed), definition, is_certain)

    def _recorded(self, sent: Mapping[str, Any], parsed: Any) -> Any:
        """Not its defaults: one may be a secret, or differ from one process to the next."""
        if only := self.source and self.source.function_schema.single_arg_name:
            # The model is shown the fields of the one parameter, and may yet wrap them in its name.
            properties = self.tool.tool_def.parameters_json_schema.get("properties", {})
            is_wrapped = sent.keys() == {only} and only not in properties and isinstance(sent[only], Mapping)
            return converted(sent[only] if is_wrapped else sent, parsed[only])
        return converted(sent, parsed)


def known_tools(toolset: AbstractToolset, tools: Mapping[str, ToolsetTool]) -> dict[str, KnownTool]:
    """Wrappers rename a tool and hide its function, but all pass on its validator."""
    sources: dict[int, Tool] = {}

    def collect(leaf: AbstractToolset) -> None:
        if isinstance(leaf, FunctionToolset):
            sources.update({id(tool.function_schema.validator): tool for tool in leaf.tools.values()})

    toolset.apply(collect)
    return {name: KnownTool(tool, sources.get(id(tool.args_validator))) for name, tool in tools.items()}
