"""The decorator that makes a function a guarded tool."""

import functools
import inspect
import re
import typing
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any, ParamSpec, Protocol, TypeVar, cast, overload

from afterlog_client.calls.declarations import TEMPLATES, Call, Declaration, Exceptions
from afterlog_client.run import current_run
from afterlog_client.steps import Step

P = ParamSpec("P")
R_co = TypeVar("R_co", covariant=True)
H = TypeVar("H", bound=Callable[[Step], Any])

# What agent frameworks inject, told by name so that none of them has to be imported.
FRAMEWORK_CONTEXT = re.compile(
    r"\b(RunContextWrapper|ToolContext|RunContext|ToolRuntime|RunnableConfig"
    r"|Injected(ToolArg|ToolCallId|State|Store)|(Async)?CallbackManagerForToolRun)\b"
)


class Tool(Protocol[P, R_co]):
    """A guarded function. It is a plain function, with these attributes added."""

    __name__: str
    __wrapped__: Callable[..., Any]
    afterlog_tool: "Definition"

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R_co: ...

    def __get__(self, instance: object, owner: type | None = None) -> "Tool[..., R_co]": ...

    def step(self, *args: Any, **kwargs: Any) -> Call: ...

    @overload
    def undo(self, handler: H, /) -> H: ...
    @overload
    def undo(self, *, not_applied: Exceptions) -> Callable[[H], H]: ...

    def probe(self, handler: H, /) -> H: ...


class Definition:
    """A decorated function, with its declaration and its handlers."""

    def __init__(self, function: Callable[..., Any], declaration: Declaration, omit: Collection[str]) -> None:
        if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
            raise TypeError(
                f"{declaration.tool} is a generator, whose effect would come after its receipt. Make it return a list."
            )
        self.function = function
        self.declaration = replace(declaration, returns=self._return_type)
        self.undo_handler: Callable[[Step], Any] | None = None
        self.undo_not_applied: Exceptions = ()
        self.probe_handler: Callable[[Step], Any] | None = None
        self._signature = inspect.signature(function)
        parameters = self._signature.parameters
        self._omitted = {*omit, *({"self", "cls"} & set(list(parameters)[:1]))} | {
            name for name, p in parameters.items() if FRAMEWORK_CONTEXT.search(str(p.annotation))
        }
        self._rest = next((n for n, p in parameters.items() if p.kind is p.VAR_KEYWORD), None)
        self._check_names()

    def guarded(self) -> Tool[..., Any]:
        function = self.function

        def guarded_sync(*args: Any, **kwargs: Any) -> Any:
            guard = current_run().guard(self._call(self._signature.bind(*args, **kwargs)))
            return guard.execute(lambda: function(*args, **kwargs))

        async def guarded_async(*args: Any, **kwargs: Any) -> Any:
            guard = current_run().guard(self._call(self._signature.bind(*args, **kwargs)))
            return await guard.execute_async(lambda: function(*args, **kwargs))

        guarded = guarded_async if inspect.iscoroutinefunction(function) else guarded_sync
        functools.update_wrapper(guarded, function)
        vars(guarded).update(afterlog_tool=self, step=self.step, undo=self.undo, probe=self.probe)
        return cast("Tool[..., Any]", guarded)

    def step(self, *args: Any, **kwargs: Any) -> Call:
        """Declare a call without executing it. Also takes `after` and `estimate`."""
        ours = {"after", "estimate"} - self._signature.parameters.keys()
        extras = {name: kwargs.pop(name) for name in ours if name in kwargs}
        bound = self._signature.bind_partial(*args, **kwargs)
        call = self._call(bound)
        if missing := self._identifying() - call.args.keys() - bound.arguments.keys():
            raise TypeError(
                f"{call.tool}.step() needs {', '.join(sorted(missing))}, or the real call could not be matched to it."
            )
        after: Call | str | Sequence[Call | str] = extras.get("after") or ()
        return replace(
            call,
            after=[after] if isinstance(after, Call | str) else list(after),
            estimate=extras.get("estimate"),
            perform=self._performer(args, kwargs),
        )

    def undo(self, handler: H | None = None, /, *, not_applied: Exceptions = ()) -> Any:
        """Register the function of a `Step` that takes this tool's effect back."""
        if handler is None:
            return functools.partial(self.undo, not_applied=not_applied)
        if self.declaration.effect != "write":
            raise TypeError(f"{self.declaration.tool} has effect={self.declaration.effect!r}, so no undo.")
        self.undo_handler, self.undo_not_applied = handler, not_applied
        self.declaration = replace(self.declaration, undo=handler.__name__)
        return handler

    def probe(self, handler: H, /) -> H:
        """Register the function of a `Step` that finds its result, or None if it never happened."""
        self.probe_handler = handler
        self.declaration = replace(self.declaration, probe=handler.__name__)
        return handler

    def is_same_as(self, other: "Definition") -> bool:
        """True of one function that is defined twice, as when its module is loaded again."""
        ours, theirs = self.function, other.function
        parts = ("__code__", "__closure__", "__defaults__", "__kwdefaults__", "__self__")
        return ours == theirs or (
            hasattr(ours, "__code__")
            and all(getattr(ours, part, None) == getattr(theirs, part, None) for part in parts)
        )

    def _call(self, bound: inspect.BoundArguments) -> Call:
        bound.apply_defaults()
        args = dict(bound.arguments)
        if self._rest:
            args.update(args.pop(self._rest))
        return self.declaration.call({n: v for n, v in args.items() if n not in self._omitted})

    def _performer(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Callable[[], Any] | None:
        try:
            self._signature.bind(*args, **kwargs)
        except TypeError:
            return None
        return functools.partial(self.function, *args, **kwargs)

    def _recorded(self) -> set[str]:
        return {name for name in self._signature.parameters if name != self._rest} - self._omitted

    def _identifying(self) -> set[str]:
        if self.declaration.key is not None:
            return self.declaration.names_in("key")
        match = self.declaration.match
        return self._recorded() if match is None else set(match)

    def _check_names(self) -> None:
        declared = self.declaration
        used = {option: declared.names_in(option) for option in TEMPLATES}
        for option, names in {**used, "match": set(declared.match or ())}.items():
            if not self._rest and (unknown := names - self._recorded()):
                raise TypeError(
                    f"{declared.tool}: {option} names {min(unknown)!r}, which is not one of its "
                    f"recorded arguments ({', '.join(sorted(self._recorded()))})."
                )

    def _return_type(self) -> Any:
        # Only the return annotation: an argument's may name a type that exists only for mypy.
        def returning() -> None: ...

        returning.__annotations__ = {"return": self.function.__annotations__.get("return", Any)}
        namespace = getattr(inspect.unwrap(self.function), "__globals__", {})
        return typing.get_type_hints(returning, namespace)["return"]
