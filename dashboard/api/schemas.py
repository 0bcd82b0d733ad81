"""What the reading and deciding routes take and answer."""

from datetime import datetime
from typing import Annotated, Any, Generic, Literal, TypeVar

from pydantic import BaseModel, Field, PlainValidator

from ledger.core.enums import GroupState, Reason, State, Status, Verdict
from ledger.core.events import Id, Text
from ledger.decisions import bulk
from ledger.web.schemas import Action, Step

Item = TypeVar("Item")
Kind = Literal["resume", "compensate"]


class Since(BaseModel):
    since: Id = Field(description="This step, and those started after it.")


Scope = Literal["all", "unsafe"] | Since | list[Id]


class Reasoned(BaseModel):
    reason: Text = Field(description="Why, for whoever reads the record later.")


class Probe(Reasoned):
    step: Id


class Repair(Probe):
    verdict: Verdict
    result: Any = Field(None, description="With `applied`: what the call returned, if that is known.")
    seen: int | None = Field(None, description="The step's `version` as you saw it. If it has changed: `stale_step`.")


class Recovery(BaseModel):
    kind: Kind
    # The ledger checks it, and explains a wrong one better than a union's errors would.
    scope: Annotated[Any, PlainValidator(lambda scope: scope, json_schema_input_type=Scope)] = "all"


class Approval(Recovery, Reasoned):
    digest: Id = Field(description="Of the preview that was reviewed.")


class BulkRecovery(Recovery):
    runs: list[Id] = Field(max_length=bulk.MOST_RUNS)


class Reviewed(BaseModel):
    run: Id
    digest: Id | None = Field(description="Of this run's preview.")


class BulkApproval(Recovery, Reasoned):
    runs: list[Reviewed] = Field(max_length=bulk.MOST_RUNS)


class Decided(BaseModel):
    run: str
    seq: int = Field(description="Of the event that records the decision.")
    run_status: Status
    proposed_by: str | None = Field(None, description="Only while this user's approval waits for a second person's.")


class PreviewStep(BaseModel):
    step: str
    action: Literal["keep", "run", "undo", "manual", "stays"]
    tool: str


class Remark(BaseModel):
    code: str
    detail: str
    step: str


class Preview(BaseModel):
    kind: Kind
    scope: Scope
    digest: str
    steps: list[PreviewStep] = Field(description="In the order of execution.")
    blockers: list[Remark]
    warnings: list[Remark]
    groups: list[str] = Field(description="Those that a compensation undoes.")
    default_undos: dict[str, str] = Field(description="By step id, the tool that undoes a step that declared no undo.")


class Run(BaseModel):
    run: str
    url: str = Field(description="Of its page.")
    agent: str | None
    title: str | None
    labels: dict[str, str]
    parent: str | None
    managed: bool
    status: Status
    reason: Reason | None
    attempt: int | None
    needs_attention: bool
    counts: dict[State, int]
    groups: dict[str, GroupState] = Field(description="At most 200, troubled ones first.")
    totals: dict[Literal["steps", "groups", "standing", "blocking"], int]
    usage: dict[Literal["tokens", "cost", "seconds"], float]
    seq: int
    created_at: datetime
    updated_at: datetime
    status_at: datetime
    held_until: datetime | None
    erased_at: datetime | None = Field(description="Of its latest erasure. No value from before it is left.")
    erased_by: str | None


class Recorded(BaseModel):
    run: str
    seq: int
    type: str
    actor: str
    recorded_at: datetime
    hash: str


class Event(Recorded, extra="allow"):
    """The fields that were sent stand beside these."""

    facts: dict[str, Any] = Field(description="What the ledger decided.")
    content: dict[str, Any] | None = Field(description="As it was sent. Null if it was erased.")


class Decision(Recorded):
    step: str | None
    reason: str | None
    kind: Kind | None
    verdict: Verdict | None
    change: str | None = Field(description="What a `config` event changed. Its `run` is `/project`.")
    details: dict[str, Any] | None = Field(None, description="Only of a `config` event.")
    erased: bool = Field(description="Whether the reason and the preview were erased.")
    preview: Preview | None = Field(description="What was approved.")


class Page(BaseModel, Generic[Item]):
    items: list[Item]
    next: str | None = Field(description="The `cursor` of the next page, if there is one.")


class RunPreview(Preview):
    run: str
    status: Literal["ready", "blocked"]


class RunRejected(BaseModel):
    run: str
    status: Literal["rejected"]
    code: str = Field(description="As the route for one run would have answered.")
    detail: str


class NoPreview(RunRejected):
    digest: None


class RunApproved(BaseModel):
    run: str
    status: Literal["approved", "proposed"] = Field(description="`proposed` waits for a second person.")
    seq: int


class BulkPreviews(Page[RunPreview | NoPreview]):
    pass


class BulkOutcomes(Page[RunApproved | RunRejected]):
    pass


class Runs(Page[Run]):
    pass


class Steps(Page[Step]):
    pass


class Events(Page[Event]):
    pass


class Actions(Page[Action]):
    pass


class Decisions(Page[Decision]):
    pass


class AbortTotal(BaseModel):
    name: str | None = Field(description="The policy, agent or cause, or `RUN/ATTEMPT`. Null where none was given.")
    attempts: int = Field(description="Those that had a conflict or ended early. The figures are theirs.")
    runs: int = Field(description="All of a policy's or an agent's runs, aborted or not.")
    completed: int = Field(description="Of `runs`.")
    actions: dict[str, int] = Field(description="Conflicts, by what the agent did about them.")
    reasoning_seconds: float
    discarded_cost: float
    discarded_tokens: int
    writes_preserved: int
    human_repairs: int


class Conflict(BaseModel):
    seq: int
    action: str
    cause: str | None
    sources: dict[str, Any] = Field(description="The version of each resource that the agent worked from.")


class AbortedAttempt(AbortTotal):
    run: str
    attempt: int = Field(description="0 in an observed run.")
    url: str
    title: str | None
    agent: str | None
    policy: str | None
    cause: str = Field(description="Of its first conflict, or else how it ended.")
    outcome: str | None
    started_at: datetime
    conflicts: list[Conflict] = Field(description="The first ten.")


class AbortBudget(Page[AbortedAttempt | AbortTotal]):
    pass
