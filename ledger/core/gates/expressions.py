"""CEL expressions, over a call or over an HTTP answer. The library cannot be stopped, so cost is bounded first."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from typing import TYPE_CHECKING, Any

from ledger.core.json_text import line

if TYPE_CHECKING:
    import cel

LONGEST = 1_000  # Characters.
MOST_LOOPS = 2
# What an expression with a loop may be given. The library's `map` and `filter` take 40 ms for 1,000 items, squared.
MOST_ITEMS, MOST_TEXT = 1_000, 100_000
REDACTED = "[redacted]"  # What a client sends in place of a value.

_LOOPS = {"all", "exists", "exists_one", "map", "filter"}
_FUNCTIONS = {"has", "size", "contains", "startsWith", "endsWith", "matches", "int", "uint", "double", "string"}
_FUNCTIONS |= {"type", "timestamp", "duration", "in", *_LOOPS}
OF_A_CALL, OF_AN_ANSWER = ("args", "tool", "agent"), ("body", "status")
_NAMES = {"true", "false", "null", "in", "int", "double", "string", "bool", "list", "map"}
_TOKEN = re.compile(
    r"""//[^\n]* | [bB]?(?:[rR](?P<r>"{3}|'{3}|["']).*?(?P=r) | (?P<q>"{3}|'{3}|["'])(?:\\.|[^\\])*?(?P=q))
      | \d[\w.]* | \w+ | \S""",
    re.VERBOSE | re.DOTALL,
)
_PLAIN_TEXT = re.compile(r"""(["'])([^"'\\]*)\1""")
_UNDEFINED = re.compile(r"Undefined variable or function: '(\w+)'")
_WHERE = re.compile(r"<input>:(\d+):(\d+): (?:Syntax error: )?(.*?)(?: expecting .*)?$", re.MULTILINE)


class Failure(Exception):
    """The expression has no answer for this call. The message follows the word "because"."""


@dataclass(frozen=True, slots=True)
class Expression:
    program: "cel.Program"
    arguments: frozenset[str]
    fields: frozenset[str]  # Those that it names at any depth.
    has_loop: bool
    warnings: tuple[str, ...]


@lru_cache(maxsize=2_048)
def parse(source: str, names: tuple[str, ...] = OF_A_CALL) -> Expression:
    """Raises `ValueError`, with words that follow the field's name."""
    import cel  # It brings its command line with it, which a project with no gates need not load.

    if len(source) > LONGEST:
        raise ValueError(f"is over the limit of {LONGEST:,} characters")
    try:
        program = cel.compile(source)
    except ValueError as error:
        found = _WHERE.findall(str(error))
        row, column, what = found[0] if found else (1, 1, "it is nested too deeply, or is not text")
        raise ValueError(f"does not parse at line {row}, column {column}: {line(what)}") from None
    tokens = [token for token in _TOKEN.finditer(source) if not token[0].startswith("//")]
    words = [token[0] for token in tokens]
    for index, fault in _faults(words, names):
        before = source[: tokens[index].start()]
        row, column = before.count("\n") + 1, len(before.rpartition("\n")[2]) + 1
        raise ValueError(f"{fault[0]} at line {row}, column {column}: {fault[1]}")
    arguments = frozenset(_argument(words, index) or "" for index, word in enumerate(words) if word == "args")
    fields = frozenset(word.strip("\"'") for word in words)
    return Expression(program, arguments, fields, bool(_loops(words)), tuple(_warnings(words)))


class Call:
    """One call, as expressions see it."""

    def __init__(self, agent: str, tool: str, args: Any) -> None:
        self._names = {"agent": agent, "tool": tool}
        self._args = args if isinstance(args, dict) else {}
        self._contexts: dict[frozenset[str], tuple[cel.Context, _Measure]] = {}

    def value(self, source: str) -> Any:
        expression = parse(source)
        with _explained("call"):
            context, measure = self._contexts.get(expression.arguments) or self._context(expression.arguments)
            measure.check(expression)
            return expression.program.execute(context)

    def _context(self, arguments: frozenset[str]) -> tuple["cel.Context", "_Measure"]:
        import cel

        measure = _Measure()
        args = measure.without_redacted({name: self._args[name] for name in arguments if name in self._args})
        self._contexts[arguments] = cel.Context({**self._names, "args": args}), measure
        return self._contexts[arguments]


def of_answer(source: str, status: int, body: Any) -> Any:
    import cel

    expression, measure = parse(source, OF_AN_ANSWER), _Measure()
    with _explained("answer"):
        context = cel.Context({"status": status, "body": _swapped(measure.without_redacted(body))})
        measure.check(expression)
        return _swapped(expression.program.execute(context))


def _swapped(value: Any) -> Any:
    """CEL would round a number past 64 bits, such as an id. It goes through as bytes, which JSON does not have."""
    if isinstance(value, list):
        return [_swapped(item) for item in value]
    if isinstance(value, dict):
        return {name: _swapped(item) for name, item in value.items()}
    if isinstance(value, int) and not -(2**63) <= value < 2**64:
        return b"%d" % value
    return int(value) if isinstance(value, bytes) else value


@contextmanager
def _explained(subject: str) -> Iterator[None]:
    try:
        yield
    except KeyError as error:
        raise Failure(f"the {subject} has no `{line(error.args[0], 60)}`") from None
    except TypeError:
        raise Failure("it compares or combines values of different types") from None
    except (ArithmeticError, LookupError, RuntimeError, ValueError) as error:
        if function := _UNDEFINED.search(str(error)):  # `parse` has seen that it exists.
            raise Failure(f"`{function[1]}` was given null, or a value of another type than it takes") from None
        raise Failure(line(str(error).rstrip("."), 120)) from None


class _Measure:
    def __init__(self) -> None:
        self._items = self._text = 0
        self._redacted: set[str] = set()

    def without_redacted(self, value: Any, field: str = "") -> Any:
        if isinstance(value, str):
            self._text += len(value)
            if REDACTED in value:  # A secret is also masked in a list, and where other text repeats it.
                self._redacted.add(field)
        elif isinstance(value, list):
            self._items += len(value)
            return [self.without_redacted(item, field) for item in value]
        elif isinstance(value, dict):
            self._items += len(value)
            seen = {name: self.without_redacted(item, name) for name, item in value.items()}
            return {name: item for name, item in seen.items() if item != REDACTED}
        return value

    def check(self, expression: Expression) -> None:
        if self._redacted and (named := self._redacted & expression.fields):  # `has()` would take it for absent.
            raise Failure(f"`{min(named)}` is redacted")
        if expression.has_loop and (self._items > MOST_ITEMS or self._text > MOST_TEXT):
            raise Failure(f"a loop takes at most {MOST_ITEMS:,} items and {MOST_TEXT:,} characters of arguments")


def _at(words: list[str], index: int) -> str:
    return words[index] if 0 <= index < len(words) else ""


def _loops(words: list[str]) -> list[int]:
    return [index for index, word in enumerate(words) if word in _LOOPS and _at(words, index + 1) == "("]


def _argument(words: list[str], index: int) -> str | None:
    """The one that the `args` here names, as in `args.to`, `args["to"]` or `"to" in args`."""
    if _at(words, index + 1) == ".":
        return None if _at(words, index + 3) == "(" else _at(words, index + 2)
    is_index = _at(words, index + 1) == "[" and _at(words, index + 3) == "]"
    text = _at(words, index + 2) if is_index else _at(words, index - 2) if _at(words, index - 1) == "in" else ""
    return found[2] if (found := _PLAIN_TEXT.fullmatch(text)) else None


def _faults(words: list[str], names: tuple[str, ...]) -> Iterator[tuple[int, tuple[str, str]]]:
    loops = _loops(words)
    bound, depth, loop_depth = {_at(words, index + 2) for index in loops}, 0, None
    for index, word in enumerate(words):
        depth += (word == "(") - (word == ")")
        if word == ")" and depth == loop_depth:
            loop_depth = None
        if index in loops:
            if loop_depth is not None or index in loops[MOST_LOOPS:]:
                yield index, ("is too costly", f"the limit is {MOST_LOOPS} loops, with neither inside the other")
            loop_depth = depth
        elif not word.isidentifier():
            continue
        elif _at(words, index + 1) == "(":
            if word not in _FUNCTIONS:
                yield index, ("has an unknown function", word)
        elif _at(words, index - 1) == ".":
            continue
        elif word not in {*_NAMES, *names, *bound}:
            known = f"{', '.join(names[:-1])} and {names[-1]}"
            yield index, ("has an unknown name", f"{word}. It can use {known}, as in {names[0]}.{word}")
        elif word == "args" and _argument(words, index) is None:
            yield index, ("must name an argument", "write it as in args.amount")


def _warnings(words: list[str]) -> Iterator[str]:
    if "args" in words and {"*", "/", "+", "-"} & set(words) and "double" not in words:
        yield "Arithmetic fails on a whole number with a decimal one, as in 500 * 1.1. Write double(args.amount) * 1.1."
    if "args" in words and {"true", "false"} & set(words):
        yield 'Text never equals true or false. If an agent may send "true", compare with that as well.'
