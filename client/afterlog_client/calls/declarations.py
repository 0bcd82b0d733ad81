"""What a tool declares about itself, and what that makes of one call."""

import re
import string
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, TypedDict

from afterlog_client.calls.redaction import redact
from afterlog_client.calls.values import digest, id_for_key, to_json
from afterlog_client.context import GROUP
from afterlog_client.errors import Refused

Effect = Literal["read", "write", "irreversible"]
Exceptions = type[BaseException] | tuple[type[BaseException], ...]
TEMPLATES = ("key", "resource", "title", "undoes")


@dataclass(frozen=True)
class Prepared:
    """The arguments of a call's undo and of its probe, where those depend on what the call finds."""

    undo: Mapping[str, Any]
    probe: Mapping[str, Any]


class Options(TypedDict, total=False):
    """The keywords of `log.tool` and `run.call`: see `Declaration`."""

    effect: Effect
    idempotent: bool
    key: str
    resource: str
    title: str
    undoes: str
    match: Sequence[str]
    group: str
    expect: Mapping[str, Any]
    estimate: Mapping[str, float]
    timeout: float
    not_applied: Exceptions
    failed_if: Callable[[Any], object]
    redact: Collection[str]
    prepare: Callable[[Mapping[str, Any]], Prepared]
    recorded_as: Callable[[Mapping[str, Any]], Mapping[str, Any]]


@dataclass(frozen=True)
class Declaration:
    """A tool as the ledger knows it.

    `key`, `resource`, `title` and `undoes` are `str.format` templates over the arguments.
    `undo` and `probe` are the names of handlers.
    """

    tool: str
    effect: Effect = "write"
    idempotent: bool = False
    key: str | None = None
    resource: str | None = None
    title: str | None = None
    undoes: str | None = None
    match: Sequence[str] | None = None
    group: str | None = None
    expect: Mapping[str, Any] | None = None
    estimate: Mapping[str, float] | None = None
    timeout: float | None = None
    not_applied: Exceptions = ()
    failed_if: Callable[[Any], object] | None = None
    redact: Collection[str] = ()
    prepare: Callable[[Mapping[str, Any]], Prepared] | None = None
    """Given the arguments before each intent, so that its answer is in the ledger before the effect."""
    recorded_as: Callable[[Mapping[str, Any]], Mapping[str, Any]] = dict
    """Gives the arguments the one spelling under which they are recorded and matched."""
    undo: str | None = None
    probe: str | None = None
    returns: Callable[[], Any] = lambda: Any
    """Gives the type of the result. It is asked late, when forward references resolve."""

    def __post_init__(self) -> None:
        if self.effect not in ("read", "write", "irreversible"):
            raise ValueError(f"{self.tool}: effect must be 'read', 'write' or 'irreversible'.")
        if isinstance(self.match, str):
            raise TypeError(f"{self.tool}: match takes a list of names, not one string.")
        if not all(isinstance(kind, type) and issubclass(kind, BaseException) for kind in as_tuple(self.not_applied)):
            raise TypeError(f"{self.tool}: not_applied takes a tuple of exception classes.")
        for option in TEMPLATES:
            paths = _paths(getattr(self, option))
            if leaked := {name for path in paths for name in path} & set(self.redact):
                raise ValueError(f"{self.tool}: {option} would reveal redacted {min(leaked)!r}.")

    @property
    def is_write(self) -> bool:
        return self.effect != "read"

    def names_in(self, option: str) -> set[str]:
        """The arguments that one of the templates uses."""
        return {path[0] for path in _paths(getattr(self, option))}

    def changed_nothing(self, error: BaseException) -> bool:
        return isinstance(error, (Refused, self.not_applied))

    def call(self, args: Mapping[str, Any]) -> "Call":
        return Call(self, self.recorded_as(args), group=GROUP.get() or self.group)


@dataclass(frozen=True, eq=False)
class Call:
    """A tool with its arguments, declared and not yet executed."""

    declaration: Declaration
    args: Mapping[str, Any]
    group: str | None = None
    batch: str | None = None
    after: Sequence["Call | str"] = ()
    estimate: Mapping[str, float] | None = None
    perform: Callable[[], Any] | None = field(default=None, repr=False)
    """The bare effect, if all the arguments are known: `run.parallel` needs it."""

    @property
    def tool(self) -> str:
        return self.declaration.tool

    def identity(self, turn: str | None) -> str:
        """A digest that is the same for this call in every process."""
        if self.declaration.key is not None:
            return id_for_key(self._render(self.declaration.key))
        try:
            # Never a repr: it may hold an address, and a new id would repeat the effect.
            matched = to_json(self._matched(self.args), exact=self.declaration.is_write)
        except TypeError as error:
            raise TypeError(
                f"{self.tool} cannot be recognised after a restart: {error}. "
                "Give the tool a key=, or leave that argument out with match= or omit=."
            ) from None
        return digest("call", self.tool, matched, turn)

    def public(self, value: Any) -> Any:
        """`value` as it may leave the process."""
        names = frozenset(self.declaration.redact)
        return redact(to_json(value), names, echoes_of=to_json(self.args) if names else None)

    def fields(self, prepared: Prepared | None = None) -> dict[str, Any]:
        """The step declaration, without the ids that only a run can give."""
        declared = self.declaration
        args = self.public(self.args)
        fields = {
            "tool": self.tool,
            "args": args,
            "effect": declared.effect,
            "idempotent": declared.idempotent or None,
            "match": to_json(declared.match),
            "group": self.group,
            "batch": self.batch,
            "expect": to_json(declared.expect),
            "estimate": to_json(self.estimate or declared.estimate),
            "timeout": declared.timeout,
        }
        for option in TEMPLATES:
            template = getattr(declared, option)
            # A planned call may lack arguments; its intent brings the rest.
            if template is not None and declared.names_in(option) <= self.args.keys():
                text = self._render(template)
                fields[option] = id_for_key(text) if option == "undoes" else text
        for option, handler in (("undo", declared.undo), ("probe", declared.probe)):
            if handler:
                given = self.public(getattr(prepared, option)) if prepared else self._matched(args)
                fields[option] = {"tool": handler, "args": given}
        return {name: value for name, value in fields.items() if value is not None}

    def _matched(self, args: Mapping[str, Any]) -> Mapping[str, Any]:
        match = self.declaration.match
        return args if match is None else {name: args[name] for name in match if name in args}

    def _render(self, template: str) -> str:
        try:
            return _Template(frozenset(self.declaration.redact)).vformat(template, (), self.args)
        except (LookupError, AttributeError, TypeError, ValueError) as error:
            raise TypeError(f"{self.tool}: cannot fill in {template!r}: {error!r}") from None


class _Template(string.Formatter):
    """Formats objects and containers by their JSON, which is stable and can be redacted."""

    def __init__(self, redacted: frozenset[str]) -> None:
        self._redacted = redacted

    def format_field(self, value: Any, format_spec: str) -> Any:
        kind: Any = type(value)
        if not format_spec and kind.__str__ is object.__str__:
            value = redact(to_json(value, exact=True), self._redacted)
        return format(value, format_spec)


def _paths(template: str | None) -> list[list[str]]:
    """The fields of a template: `{order.id}` gives `["order", "id"]`."""
    fields = (name for _, name, _, _ in string.Formatter().parse(template or ""))
    return [re.split(r"[.\[\]]+", name) for name in fields if name is not None]


def as_tuple(kinds: Exceptions) -> tuple[type[BaseException], ...]:
    return kinds if isinstance(kinds, tuple) else (kinds,)
