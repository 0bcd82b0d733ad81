"""The bodies that the deciding routes take."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field, PlainValidator, StrictBool

from ledger.core.enums import Verdict
from ledger.core.protocol.events import Id, Text
from ledger.core.rules.recovery.previews import Kind
from ledger.decisions import bulk


class Since(BaseModel):
    since: Id = Field(description="This step, and those started after it.")


Scope = Literal["all", "unsafe", "rest"] | Since | list[Id]


class Reasoned(BaseModel):
    reason: Text = Field(description="Why, for whoever reads the record later.")


class Note(Reasoned):
    for_agent: StrictBool = Field(False, description="Put it in the agent's brief, and so in its model's prompt.")


class Probe(Reasoned):
    step: Id


class Repair(Probe):
    verdict: Verdict
    result: Any = Field(None, description="With `applied`: what the call returned, if that is known.")
    seen: int | None = Field(
        None,
        description="The step's `version` as you saw it, required to overrule a verdict. If it is old: `stale_step`.",
    )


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
