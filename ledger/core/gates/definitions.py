"""A gate, a stop, and all of both that a project has."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import lru_cache
from typing import Annotated, Any, Literal, NamedTuple, Self

from pydantic import AfterValidator, BaseModel, Field, StrictStr, model_validator

from ledger.core.gates import expressions
from ledger.core.gates.expressions import Call, Failure
from ledger.core.protocol.events import Amount, Id, Seconds

EVERY = "*"
DAY = 86_400.0
LONGEST_REASON = 2_000
LARGEST_SUM = 1e12
NAME = r"^[A-Za-z0-9][A-Za-z0-9_.-]{0,63}$"
ONLY_FOR = {"expires": "approve", "max": "limit", "per": "limit", "sum": "limit", "by": "limit"}


def _parsed(source: str) -> str:
    expressions.parse(source)
    return source


def _said(reason: str) -> str:
    if not reason.strip():
        raise ValueError("is required. Say why, for whoever reads the record later")
    return reason


def _one_pattern(pattern: str) -> str:
    if "," in pattern or pattern != pattern.strip():
        raise ValueError("must be one pattern, with no comma and no space at either end. `?` stands for any character")
    return pattern


Pattern = Annotated[Id, AfterValidator(_one_pattern)]
Source = Annotated[StrictStr, AfterValidator(_parsed)]
Reason = Annotated[StrictStr, Field(max_length=LONGEST_REASON), AfterValidator(_said)]
Name = Annotated[StrictStr, Field(pattern=NAME)]


# A misspelt field must not leave a gate or a stop that applies to other calls than was meant.
class Reach(BaseModel, frozen=True, extra="forbid"):
    """The calls that something applies to, and why it is there."""

    agent: Pattern = Field(EVERY, description="A glob pattern for the run's first agent.")
    tool: Pattern = Field(EVERY, description="A glob pattern. Left out, it applies to every write and to no read.")
    reason: Reason = Field(description="Why. An agent that is refused is told this.")

    @model_validator(mode="before")
    @classmethod
    def _without_nulls(cls, given: Any) -> Any:
        return {name: one for name, one in given.items() if one is not None} if isinstance(given, dict) else given

    def applies(self, agent: str, tool: str, is_write: bool) -> bool:
        return (is_write or self.tool != EVERY) and fnmatchcase(agent, self.agent) and fnmatchcase(tool, self.tool)


class Terms(Reach, frozen=True):
    """A gate, but for its name."""

    when: Source | None = Field(None, description="A CEL expression over `args`, `tool` and `agent`.")
    then: Literal["deny", "approve", "limit"]
    expires: Seconds | None = Field(None, description="How long a request waits, and an approval holds. A day if null.")
    max: Amount | None = Field(None, description="The most writes, or the most of `sum`, in any `per` seconds.")
    per: Seconds | None = None
    sum: Source | None = Field(None, description="A CEL expression for what a write takes of `max`.")
    by: Source | None = Field(None, description="A CEL expression, each of whose values has a limit of its own.")

    @model_validator(mode="after")
    def _fits_its_kind(self) -> Self:
        for field, kind in ONLY_FOR.items():
            if getattr(self, field) is not None and kind != self.then:
                raise ValueError(f"`{field}` is only for a gate whose `then` is {kind}")
        if self.then == "limit" and (self.max is None or self.per is None):
            raise ValueError("`max` and `per` are required for a limit")
        return self


class Gate(Terms, frozen=True):
    name: Name

    def meet(self, call: Call) -> "Meeting | None":
        """None if its condition does not hold."""
        field = "when"
        try:
            if self.when and (holds := call.value(self.when)) is not True:
                if holds is False:
                    return None
                raise Failure("it gives neither true nor false")
            field = "sum"
            amount = call.value(self.sum) if self.sum else 1
            if type(amount) not in (int, float) or not 0 <= amount <= LARGEST_SUM:
                raise Failure(f"it gives no number from 0 to {LARGEST_SUM:,.0f}")
            field = "by"
            by = call.value(self.by) if self.by else ""
            if type(by) not in (str, int, bool) and not (type(by) is float and math.isfinite(by)):
                raise Failure("it gives neither text nor a number")
        except Failure as failure:
            return Meeting(self, f"Its `{field}` could not be worked out, because {failure}.")
        # A customer is the same whether a model writes 7, 7.0 or "7".
        return Meeting(self, "", float(amount), str(int(by) if type(by) is float and by.is_integer() else by))


class Meeting(NamedTuple):
    """A gate, and a call that it has caught."""

    gate: Gate
    failure: str
    amount: float = 0.0
    by: str = ""


@dataclass(frozen=True, slots=True)
class Stop:
    id: str
    actor: str
    reach: Reach


class Controls:
    def __init__(self, gates: Sequence[Gate] = (), stops: Sequence[Stop] = ()) -> None:
        self.gates = gates
        self.stops = stops
        self.applying = lru_cache(maxsize=1_024)(self._applying)

    def tools_named(self, agent: str) -> list[str]:
        every = (*self.gates, *(stop.reach for stop in self.stops))
        return sorted({one.tool for one in every if fnmatchcase(agent, one.agent)} - {EVERY})

    def _applying(self, agent: str, tool: str, is_write: bool) -> tuple[list[Stop], list[Gate]]:
        stops = [stop for stop in self.stops if stop.reach.applies(agent, tool, is_write)]
        return stops, [gate for gate in self.gates if gate.applies(agent, tool, is_write)]


NONE = Controls()
