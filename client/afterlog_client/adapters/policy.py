"""What an adapter makes of a model's tool call, whatever the framework."""

from collections.abc import Collection, Mapping, Set
from dataclasses import dataclass, fields, is_dataclass, replace
from enum import Enum
from typing import Any, Literal

from afterlog_client.calls.declarations import Call
from afterlog_client.calls.values import attribute_names
from afterlog_client.errors import Refused
from afterlog_client.run import current_run
from afterlog_client.tools import Definition

Parallel = Literal["batch", "all_or_nothing"]
_Scalar = int | float | str | Enum


@dataclass(frozen=True)
class Asked:
    """One tool call in a model's message."""

    tool: str
    args: Mapping[str, Any]
    definition: Definition | None = None
    """Set if the tool has `log.tool` on it."""
    is_certain: bool = True
    """False if the framework may turn the call down before the adapter sees it."""
    misfit: str = ""
    """Why the arguments do not fit the tool, if that is known."""
    origin: str | None = None
    mention: str | None = None

    def made(self, call: Call) -> Call:
        """`call`, as the model's. A read is never answered from the ledger, so it needs no name."""
        names = {"origin": self.origin, "mention": self.mention} if call.declaration.is_write else {}
        return replace(call, by_model=True, **names)  # type: ignore[arg-type]

    def checked(self, schema: Any) -> "Asked":
        """This call after validation by a pydantic model. Gates must see what the tool will get: True for "true"."""
        if not hasattr(schema, "model_validate"):
            return self
        try:
            parsed = schema.model_validate(self.args)
        except ValueError as error:
            return replace(self, misfit=str(error))
        if self.definition:
            return replace(self, args={name: getattr(parsed, name) for name in parsed.model_fields_set})
        # Not its defaults: one may be a secret, or differ from one process to the next.
        return replace(self, args=converted(self.args, parsed))


def converted(sent: Any, parsed: Any) -> Any:
    """`sent` in its own shape, with the scalars of `parsed`."""
    if getattr(parsed, "__pydantic_root_model__", False):
        parsed = parsed.root
    if isinstance(sent, Mapping):
        if isinstance(parsed, Mapping):
            theirs = {str(key): item for key, item in parsed.items()}
        elif is_dataclass(parsed):
            theirs = {field.name: getattr(parsed, field.name) for field in fields(parsed)}
        else:
            theirs = {key: getattr(parsed, name) for key, name in attribute_names(parsed).items()}
        return {key: converted(item, theirs.get(key)) for key, item in sent.items()}
    if not isinstance(sent, list):
        return parsed if isinstance(parsed, _Scalar) else sent
    if isinstance(parsed, Set) and all(isinstance(item, _Scalar) for item in parsed):
        return sorted(parsed, key=repr)
    is_aligned = isinstance(parsed, list | tuple) and len(parsed) == len(sent)
    return list(map(converted, sent, parsed)) if is_aligned else sent


@dataclass(frozen=True)
class Policy:
    reads: Collection[str]
    parallel: Parallel
    brief: bool
    context: bool

    def __post_init__(self) -> None:
        if isinstance(self.reads, str):
            raise TypeError("reads takes a list of tools' names, not one string.")
        if not all(isinstance(name, str) for name in self.reads):
            raise TypeError("reads takes the names of tools, not the tools.")
        if self.parallel not in ("batch", "all_or_nothing"):
            raise ValueError(f"parallel must be 'batch' or 'all_or_nothing', not {self.parallel!r}.")

    def is_write(self, asked: Asked) -> bool:
        return asked.definition.declaration.is_write if asked.definition else asked.tool not in self.reads

    def declare(self, asked: Asked) -> Call:
        """The call of a tool that has no decorator."""
        return current_run().declare(asked.tool, asked.args, effect="write" if self.is_write(asked) else "read")

    def foresee(self, asked: Asked) -> Call | None:
        """The call that `asked` should lead to, or None if its arguments do not fit the tool."""
        try:
            call = asked.made(asked.definition.step(**asked.args) if asked.definition else self.declare(asked))
            call.identity()
        except (TypeError, ValueError, LookupError, Refused):
            return None
        return call

    def briefing(self) -> str:
        """What the model should know of earlier attempts. Empty unless the run was resumed."""
        brief = current_run().brief
        return brief.text if self.brief and brief.why else ""
