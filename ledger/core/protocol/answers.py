"""What the ledger answers to an agent's event. These types also describe the answers in the OpenAPI document."""

import operator
from typing import Any, Literal

from pydantic import BaseModel, Field

from ledger.core.enums import State, Status
from ledger.core.json_text import Json

_ALWAYS, _NAMES = ("run", "seq"), {"try_": "try"}


class Document(BaseModel, serialize_by_alias=True, json_schema_serialization_defaults_required=True):
    """Anything that the API answers with."""

    @classmethod
    def of(cls, row: Json, /, **more: Any) -> Json:
        """The JSON that this type makes of a row's values. It passes over those that it has no field for."""
        return cls.model_validate(row | more).fields()

    def fields(self) -> Json:
        # What agents sent is passed on as it is, although it is no instance of the type that describes it.
        return self.model_dump(warnings=False)


def optional(description: str | None = None, name: str | None = None) -> Any:
    """A field that is left out while it is empty."""
    return Field(None, description=description, serialization_alias=name, exclude_if=operator.not_)


class StepRef(Document):
    run: str
    step: str


class Answer(Document):
    """A rule fills in what is particular to its answer, and `dispatch` the fields here."""

    status: Literal["recorded", "duplicate", "deferred", "rejected"] = "recorded"
    id: str | None = optional("Of the event that this answers.")
    run: str | None = None
    step: str | None = optional("To an intent: the step that it was taken for.")
    seq: int | None = Field(default=None, description="Null if nothing was stored.")
    warnings: list[str] | None = optional()
    url: str | None = optional("The address of the `approval`, or with a start, of the run's page.")
    run_status: Status | None = optional()
    remaining: dict[str, int | float] | None = optional("What is left of each limit in the attempt's budget.")


class Flat(Answer):
    """Most answers are these, whose fields are all plain JSON. Pydantic would ask Python about each of them."""

    def fields(self) -> Json:
        return {_NAMES.get(name, name): value for name, value in vars(self).items() if value or name in _ALWAYS}


class Go(Flat):
    """Execute the step, or begin the attempt."""

    decision: Literal["go"] = "go"
    try_: int | None = optional("To an intent: send it back in the receipt.", "try")
    idempotency_key: str | None = optional("To an intent: pass it to the outside service.")
    attempt: int | None = optional("To a start: send it in every later event.")
    lease: float | None = optional()
    group: str | None = optional("To an intent: the group that the step is in.")
    on_exit: str | None = optional("To a start: as it was sent, or inherited.")
    gated: list[str] | None = optional("To a start: patterns of the tools that must not be called without an answer.")


class Done(Answer):
    """Do not execute: it has happened, with this result."""

    decision: Literal["done"] = "done"
    result: Any
    result_missing: bool | None = optional("The result was too large to keep, or was erased.")


class StepDone(Done):
    args: Any = Field(description="What the call was made with.")
    source: StepRef | None = optional("The step that did it, unless this API key is bound to another agent.")
    result_form: str | None = optional("As the receipt gave it.")
    detail: str | None = optional("For a model that may have meant the call to happen again. Add it to the result.")


class Wait(Answer):
    """Ask again. The event was not stored."""

    decision: Literal["wait"] = "wait"
    reason: str
    detail: str
    retry_after: int | float = Field(description="Seconds until it is worth asking again.")
    approval: str | None = optional("The request that a person has yet to decide.")


class Stop(Answer):
    """Do not execute."""

    decision: Literal["stop"] = "stop"
    reason: str
    detail: str
    gate: str | None = optional("The one that refused it.")
    retry_after: int | float | None = optional("With `limit`: seconds until the call would fit.")


class Similar(Stop):
    """Do not execute: the model may be wording anew a call that it has made."""

    args: Any = Field(description="Of that call.")
    result: Any


class Noted(Flat):
    """The event asked for no permission."""

    try_: int | None = optional("To an intent with `record`: send it back in the receipt.", "try")
    state: State | None = optional("Of the step, after a receipt.")
    mismatch: str | None = optional("How the result differs from `expect`.")
    steps: list[str | None] | None = optional("The step of each entry of a plan, or of a recall's `find`.")
    taken: list[str] | None = optional("To a recall: those of `steps` whose result one of its `seen` calls has.")
    group: str | None = optional("To a plan with `together`: the group that its steps are in.")


class Rejected(Answer):
    code: str
    detail: str


class Renewal(Document):
    """The answer to a heartbeat."""

    decision: Literal["go", "stop"]
    reason: str | None = optional()
    detail: str | None = optional()
    run_status: Status
