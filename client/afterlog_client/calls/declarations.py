"""What a tool declares about itself, and what that makes of one call."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal, TypedDict, TypeVar

from afterlog_client.calls import templates
from afterlog_client.calls.redaction import redact, secret_texts
from afterlog_client.calls.values import Spelling, digest, to_json
from afterlog_client.context import GROUP, SCOPE
from afterlog_client.errors import Refused

T = TypeVar("T")
Effect = Literal["read", "write", "irreversible"]
Repeat = Literal["execute", "reuse"]
OnStale = Literal["flag", "stop"]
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
    commutes: bool
    on_stale: OnStale | None
    title: str
    undoes: str
    match: Sequence[str]
    repeat: Repeat | None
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
    repeat: Repeat | None = None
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
    commutes: bool = False
    on_stale: OnStale | None = None

    def __post_init__(self) -> None:
        if self.effect not in ("read", "write", "irreversible"):
            raise ValueError(f"{self.tool}: effect must be 'read', 'write' or 'irreversible'.")
        check_repeat(self.repeat)
        check_on_stale(self.on_stale)
        if self.on_stale == "stop" and not (self.is_write and self.resource):
            raise ValueError(f"{self.tool}: on_stale is for a write that has a resource=, which its read names too.")
        if isinstance(self.match, str):
            raise TypeError(f"{self.tool}: match takes a list of names, not one string.")
        if not all(isinstance(kind, type) and issubclass(kind, BaseException) for kind in as_tuple(self.not_applied)):
            raise TypeError(f"{self.tool}: not_applied takes a tuple of exception classes.")
        for option in TEMPLATES:
            paths = templates.paths(getattr(self, option))
            if leaked := {name for path in paths for name in path} & set(self.redact):
                raise ValueError(f"{self.tool}: {option} would reveal redacted {min(leaked)!r}.")

    @property
    def is_write(self) -> bool:
        return self.effect != "read"

    def names_in(self, option: str) -> set[str]:
        """The arguments that one of the templates uses."""
        return {path[0] for path in templates.paths(getattr(self, option))}

    def changed_nothing(self, error: BaseException) -> bool:
        return isinstance(error, (Refused, self.not_applied))

    def call(self, args: Mapping[str, Any]) -> "Call":
        return Call(self, self.recorded_as(args), group=GROUP.get() or self.group, scope=SCOPE.get())


@dataclass(frozen=True, eq=False)
class Call:
    """A tool with its arguments, declared and not yet executed."""

    declaration: Declaration
    args: Mapping[str, Any]
    group: str | None = None
    batch: str | None = None
    scope: tuple[str, ...] = ()
    origin: str | None = None
    mention: str | None = None
    branches: Sequence[tuple[str, str]] = ()
    by_model: bool = False
    after: Sequence["Call | str"] = ()
    estimate: Mapping[str, float] | None = None
    perform: Callable[[], Any] | None = field(default=None, repr=False)
    """The bare effect, if all the arguments are known: `run.parallel` needs it."""

    @property
    def tool(self) -> str:
        return self.declaration.tool

    @cached_property
    def _spelled(self) -> dict[str, tuple[Any, Spelling]]:
        """Each argument with its secrets in it. It is kept, as the tool may change what it is given."""
        spellings = {name: Spelling(reveal=True) for name in self.args}
        return {str(name): (one.of(self.args[name]), one) for name, one in spellings.items()}

    @cached_property
    def secrets(self) -> list[Any]:
        return [secret for _, spelling in self._spelled.values() for secret in spelling.secrets]

    @cached_property
    def print(self) -> str:
        """The same for equal calls. It only lets the client ask what the ledger has named one."""
        return digest(self.tool, self.key or self._matched(self._revealed), self.scope)

    @cached_property
    def key(self) -> str | None:
        return self._render("key")

    def public(self, value: Any) -> Any:
        """`value` as it may leave the process."""
        return self._redact(to_json(value))

    def secret_texts(self, result: Any = None) -> set[str]:
        """The values that are redacted in its arguments, and in a result."""
        names = frozenset(self.declaration.redact)
        return secret_texts([self._revealed, to_json(result)], names, self.secrets) if names or self.secrets else set()

    def identity(self) -> dict[str, Any]:
        """What the ledger recognises the call by."""
        spelled = self._spelled.items()
        args = self._redact(
            {name: Spelling().of(self.args[name]) if how.secrets else one for name, (one, how) in spelled}
        )
        match = None if self.declaration.match is None else list(self.declaration.match)
        if unwritable := {
            name: how.unwritable for name, (_, how) in self._matched(self._spelled).items() if how.unwritable
        }:
            if self.declaration.is_write and self.declaration.key is None:
                name, why = min(unwritable.items())
                raise TypeError(
                    f"{self.tool} cannot be recognised after a restart: in `{name}`, {why}. "
                    "Give the tool a key=, or leave that argument out with match= or omit=."
                )
            # What can be written of a larger value is still compared.
            match = [
                name for name, one in self._matched(args).items() if name not in unwritable or not isinstance(one, str)
            ]
        fields = {
            "tool": self.tool,
            "args": args,
            "match": match,
            "key": self.key,
            **(self._hidden(args) if self._may_hide else {}),
            "scope": list(self.scope) or None,
            "origin": self.origin,
            "mention": self.mention,
        }
        return {name: value for name, value in fields.items() if value is not None}

    def fields(self, prepared: Prepared | None = None) -> dict[str, Any]:
        """The step declaration, without the ids that only a run can give."""
        declared, identity = self.declaration, self.identity()
        fields = {
            "effect": declared.effect,
            "idempotent": declared.idempotent or None,
            "commutes": declared.commutes or None,
            "repeat": declared.repeat,
            "branches": [list(pair) for pair in self.branches] or None,
            "by_model": self.by_model or None,
            "group": self.group,
            "batch": self.batch,
            "expect": to_json(declared.expect),
            "estimate": to_json(self.estimate or declared.estimate),
            "timeout": declared.timeout,
            "resource": self._render("resource"),
            "title": self._render("title"),
            "undoes_key": self._render("undoes"),
        }
        for option, handler in (("undo", declared.undo), ("probe", declared.probe)):
            if handler:
                given = self.public(getattr(prepared, option)) if prepared else self._matched(identity["args"])
                fields[option] = {"tool": handler, "args": given}
        return identity | {name: value for name, value in fields.items() if value is not None}

    def _hidden(self, args: Mapping[str, Any]) -> dict[str, str | None]:
        """Digests of what the public `args` leave out."""
        revealed = self._matched(self._revealed)
        rest = {name: one for name, one in self._revealed.items() if name not in revealed and one != args.get(name)}
        return {
            "hidden": digest(revealed) if revealed != self._matched(args) else None,
            "hidden_rest": digest(rest) if rest else None,
        }

    @property
    def _may_hide(self) -> bool:
        return bool(self.declaration.redact or self.secrets)

    @property
    def _revealed(self) -> dict[str, Any]:
        return {name: one for name, (one, _) in self._spelled.items()}

    def _redact(self, value: Any) -> Any:
        if not self._may_hide:
            return value
        return redact(value, frozenset(self.declaration.redact), echoes_of=self._revealed, secrets=self.secrets)

    def _matched(self, args: Mapping[str, T]) -> Mapping[str, T]:
        match = self.declaration.match
        return args if match is None else {name: args[name] for name in match if name in args}

    def _render(self, option: str) -> str | None:
        template, is_key = getattr(self.declaration, option), option in ("key", "undoes")
        # A planned call may lack arguments; its intent brings the rest.
        if template is None or (option != "key" and not self.declaration.names_in(option) <= self.args.keys()):
            return None
        try:
            return templates.Filler(frozenset(self.declaration.redact), is_key=is_key).vformat(template, (), self.args)
        except (LookupError, AttributeError, TypeError, ValueError) as error:
            raise TypeError(f"{self.tool}: cannot fill in its {option} {template!r}: {error}") from None


def check_repeat(repeat: object) -> None:
    if repeat not in (None, "execute", "reuse"):
        raise ValueError(f"repeat must be 'execute' or 'reuse', not {repeat!r}.")


def check_on_stale(on_stale: object) -> None:
    if on_stale not in (None, "flag", "stop"):
        raise ValueError(f"on_stale must be 'flag' or 'stop', not {on_stale!r}.")


def as_tuple(kinds: Exceptions) -> tuple[type[BaseException], ...]:
    return kinds if isinstance(kinds, tuple) else (kinds,)
