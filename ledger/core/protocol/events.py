"""The events that agents send. A null field is the same as a missing one."""

from datetime import UTC, datetime
from typing import Annotated, Any, ClassVar, Literal, get_args

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainValidator,
    StrictBool,
    StrictStr,
    WithJsonSchema,
)

_LAST_SECOND = 253_402_214_400  # A day short of the year 10000, which no time zone can then reach.
_FIRST_MILLISECOND = 100_000_000_000  # As seconds it is the year 5138, and as milliseconds 1973.


def read_id(value: object) -> str:
    if isinstance(value, str):
        if 0 < len(value) <= 200 and value.isprintable():
            return value
    elif type(value) in (int, float):
        return read_id(str(value))
    raise ValueError("must be 1 to 200 printable characters, or a number")


def _run_id(text: str) -> str:
    if "/" in text or text in (".", ".."):
        raise ValueError('cannot hold "/" or be "." or "..", as it is part of an address')
    return text


def _time(value: object) -> float:
    seconds = -1.0
    if isinstance(value, str):
        try:
            moment = datetime.fromisoformat(value.upper())
        except ValueError:
            pass
        else:
            seconds = (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()
    elif isinstance(value, int | float) and not isinstance(value, bool) and 0 <= value < _LAST_SECOND * 1000:
        seconds = value / 1000 if value >= _FIRST_MILLISECOND else float(value)
    if not 0 <= seconds < _LAST_SECOND:
        raise ValueError("must be an RFC 3339 time from 1970 on, or epoch seconds or milliseconds")
    return seconds


def _text(value: object) -> str:
    if type(value) not in (str, int, float):
        raise ValueError("must be text")
    return str(value)


Id = Annotated[str, PlainValidator(read_id), WithJsonSchema({"type": "string", "minLength": 1, "maxLength": 200})]
RunId = Annotated[Id, AfterValidator(_run_id)]
Text = Annotated[str, PlainValidator(_text), WithJsonSchema({"type": "string"})]
Time = Annotated[float, PlainValidator(_time), WithJsonSchema({"type": ["string", "number"]})]
Amount = Annotated[float, Field(strict=True, ge=0, le=1e12)]  # Bounded, so that sums fit their columns.
Count = Annotated[int, Field(strict=True, ge=0, le=10**9)]
Seconds = Annotated[float, Field(strict=True, gt=0, le=366 * 86_400)]


class Shape(BaseModel):
    model_config = ConfigDict(extra="allow")


class Usage(Shape):
    tokens: Amount | None = None
    cost: Amount | None = None
    seconds: Amount | None = None


class Budget(Usage):
    steps: Count | None = None
    reserve: Annotated[float, Field(strict=True, ge=0, le=1)] | None = None


class Call(Shape):
    tool: Id
    args: Any = None


class Declaration(Shape):
    step: Id | None = Field(None, description="In a managed run, leave it out to have the ledger name the step.")
    tool: Id | None = Field(None, description="Required, unless the step was declared before.")
    args: Any = None
    title: Text | None = None
    effect: Literal["read", "write", "irreversible"] | None = None
    idempotent: StrictBool | None = None
    undo: Call | None = None
    probe: Call | None = None
    key: Text | None = None
    match: Annotated[list[StrictStr], Field(fail_fast=True)] | None = None
    resource: Text | None = None
    commutes: StrictBool | None = Field(None, description="Its order among other such writes does not matter.")
    after: Annotated[list[Id], Field(fail_fast=True)] | None = None
    group: Id | None = None
    batch: Id | None = None
    expect: dict[str, Any] | StrictBool | None = None
    estimate: Usage | None = None
    timeout: Seconds | None = None
    undoes: Id | None = None


Scope = Annotated[
    list[Id],
    Field(max_length=100),
    BeforeValidator(lambda one: one if isinstance(one, list) else [one], json_schema_input_type=list[Id] | Id),
]


class Ask(Declaration):
    """A call, with what its sender knows of where it comes from. The ledger finds its step by that."""

    origin: Text | None = Field(None, description="A name for this ask that its framework keeps when it replays it.")
    mention: Text | None = Field(None, description="A name for this ask that only a `recall` goes by.")
    by_model: StrictBool | None = Field(None, description="A model made the call, and will read the answer.")
    scope: Scope | None = Field(None, description="The step of the write around it, and names for the place in that.")
    branches: Annotated[list[tuple[Id, Id]], Field(max_length=100)] | None = Field(
        None, description="In a graph: the stage that it is made in and its branch of that, for each graph inwards."
    )
    repeat: Literal["execute", "reuse"] | None = Field(None, description="What an alike call means for this tool.")
    hidden: Text | None = Field(None, description="A digest of the redacted arguments. It is not kept.")
    hidden_rest: Text | None = Field(None, description="The same of those outside `match`. Only approvals go by it.")
    on_stale: Literal["flag", "stop"] | None = Field(
        None, description="What to do if another run has written its `resource` since this attempt read it."
    )
    undoes_key: Text | None = Field(None, description="In place of `undoes`: the `key` of that step.")


class PlanEntry(Ask):
    after_entries: Annotated[list[Count], Field(fail_fast=True)] | None = Field(
        None, description="More for `after`: entries of this plan, by their place in it from 0."
    )


Recalled = Annotated[
    Ask, BeforeValidator(lambda one: one if isinstance(one, dict) else {"step": one}, json_schema_input_type=Ask | Id)
]
RecalledList = Annotated[list[Recalled], Field(fail_fast=True, max_length=10_000)]


class Context(BaseModel):
    """What led to a call. It is for people to read, and no rule decides by it."""

    user_message: StrictStr | None = Field(default=None, description="What the model was last asked.")
    model_message: StrictStr | None = Field(default=None, description="What the model said as it made the call.")
    trace_id: Id | None = None
    span_id: Id | None = None


class Event(Shape):
    is_milestone: ClassVar[bool] = False  # It concerns the whole run, and has a line between the steps of a timeline.
    is_fenced: ClassVar[bool] = False  # It is answered `stop` once its attempt has ended.
    moves_run: ClassVar[bool] = False  # Its answer gives the run's new status, in place of what is left of the budget.

    type: str
    run: RunId
    id: Id | None = None
    attempt: Count | None = None
    at: Time | None = None
    agent: Id | None = None
    step: Id | None = None
    usage: Usage | None = None
    run_title: Text | None = Field(None, description="Names a run that sends no `start`.")
    labels: Annotated[dict[Id, Any], Field(max_length=64)] | None = None
    parent: RunId | None = None
    from_log: StrictBool | None = Field(None, description="The run is seen from outside, so an error proves nothing.")
    context: Context | None = None


class Start(Event):
    is_milestone = True
    type: Literal["start"]
    title: Text | None = None
    policy: Text | None = None
    turn: Id | None = None
    continues: Count | None = Field(None, description="The attempt before this, if the sender has all its results.")
    lease: Annotated[float, Field(strict=True, ge=1, le=86_400)] | None = None
    budget: Budget | None = None
    resume: Literal["approval", "auto"] | None = None
    on_exit: Literal["ok", "idle"] | None = Field(
        None, description="`idle` if the attempt is a turn of a conversation."
    )


class Plan(Event):
    is_fenced = True
    type: Literal["plan"]
    steps: Annotated[list[PlanEntry], Field(fail_fast=True)]
    together: StrictBool | None = Field(None, description="They are made at once, as a group that the ledger names.")


class Intent(Ask, Event):
    is_fenced = True
    type: Literal["intent"]
    across_runs: StrictBool | None = Field(
        None, description="Is also answered from this agent's alike calls in other runs, until one has had its answer."
    )
    record: StrictBool | None = None


class Receipt(Declaration, Event):
    type: Literal["receipt"]
    step: Id
    outcome: Literal["ok", "error", "unknown", "skipped", "paused", "deferred"]
    try_: Count | None = Field(None, alias="try")
    result: Any = None
    error: Any = None
    observed: Any = None
    result_form: Annotated[StrictStr, Field(max_length=100_000)] | None = Field(
        None, description="What a client needs to rebuild `result` in its own types. It comes back with `done`."
    )
    seen: StrictBool | None = Field(
        None, description="Whether the caller has this result, even if the receipt is late."
    )


class Recall(Event):
    is_fenced = True
    type: Literal["recall"]
    seen: RecalledList | None = Field(None, description="The calls whose results the caller has.")
    lost: RecalledList | None = Field(None, description="Those whose results it had, or awaited, and no longer does.")
    passed: Annotated[list[Id], Field(fail_fast=True, max_length=10_000)] | None = Field(
        None, description="The stages whose outcome the caller has restored, and which it will not go through again."
    )
    continued: StrictBool | None = Field(
        None, description="Its framework has gone on from a pause, so what came before that is behind it."
    )
    find: RecalledList | None = Field(None, description="Those whose steps the answer is to name.")


class Checkpoint(Event):
    is_fenced = True
    type: Literal["checkpoint"]
    state: Any


class UsageReport(Event):
    type: Literal["usage"]
    usage: Usage


class LateContext(Event):
    type: Literal["context"]
    step: Id


class BudgetChange(Event):
    is_milestone = is_fenced = True
    type: Literal["budget"]
    budget: Budget


class Conflict(Event):
    is_milestone = True
    type: Literal["conflict"]
    cause: Text | None = None
    sources: dict[str, Any] | None = None
    action: Literal["retry", "reread", "abandon", "no_write", "escalate"] | None = None


class Hold(Event):
    is_milestone = is_fenced = moves_run = True
    type: Literal["hold"]
    reason: Text | None = None
    seconds: Seconds | None = None
    approval: Id | None = Field(None, description="Parks the run until this request has its verdict, or expires.")


class Release(Event):
    is_milestone = moves_run = True
    type: Literal["release"]
    ready: StrictBool | None = None
    reason: Text | None = None


class Finish(Event):
    is_milestone = is_fenced = moves_run = True
    type: Literal["finish"]
    outcome: Literal["ok", "idle", "waiting", "handoff", "halted", "failed"]
    reason: Text | None = None
    result: Any = None


AgentEvent = (
    Start
    | Plan
    | Intent
    | Receipt
    | Recall
    | Checkpoint
    | UsageReport
    | LateContext
    | BudgetChange
    | Conflict
    | Hold
    | Release
    | Finish
)
EVENTS: dict[str, type[AgentEvent]] = {
    get_args(model.model_fields["type"].annotation)[0]: model for model in get_args(AgentEvent)
}
_FIELDS = {kind: {one.alias or name for name, one in model.model_fields.items()} for kind, model in EVENTS.items()}
_FIELDS["request"] = _FIELDS["intent"]  # The ledger makes it of an intent.
_REPORTED = ("result", "error", "observed")


def is_known(kind: str, field: str) -> bool:
    """Whether a field of a stored event means anything, or was only kept for the agent that sent it."""
    fields = _FIELDS.get(kind)
    report, _, part = field.partition("_")
    is_of_a_cut = report in _REPORTED and part in ("missing", "head", "sha256")
    return fields is None or field in fields or (is_of_a_cut and report in fields)
