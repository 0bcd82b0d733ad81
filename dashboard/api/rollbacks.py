"""The routes that undo a selection of writes across runs."""

from typing import Any

from django.http import HttpResponse
from ninja import Query, Router
from pydantic import Field, SkipValidation

from dashboard.api.schemas import Reasoned
from ledger import models
from ledger.core.enums import Progress
from ledger.core.json_text import Json
from ledger.core.protocol.answers import Document, StepRef, optional
from ledger.core.protocol.events import Id
from ledger.core.rules.recovery import planner, previews
from ledger.core.rules.recovery.previews import Remark
from ledger.db.pacing import paced
from ledger.db.snapshot import snapshot
from ledger.decisions import rollbacks, selection
from ledger.decisions.selection import Selection
from ledger.reads import rollbacks as reads
from ledger.reads.serializers import Name, Time, reference, rollback_url
from ledger.web.access import DECIDERS, PEOPLE, KeyedRequest
from ledger.web.bodies import parse
from ledger.web.fields import Term
from ledger.web.openapi import takes
from ledger.web.paging import Page, Window, page
from ledger.web.responses import answer

router = Router(auth=DECIDERS)

_NOT_APPROVED = (
    "`stale_preview`: the plan would now differ. `same_person`: someone else must confirm. Or `nothing_selected`."
)


class RollbackWrite(Document):
    run: str
    step: str
    tool: str
    action: planner.Action
    detail: str | None = Field(description="Why it is not undone.")
    because: StepRef | None = Field(description="The write that is in its way, or that its undo overwrites.")


class PlannedWrite(RollbackWrite):
    resource: Name
    call: Json | None = Field(description="The undo: a `tool` and `args`, or an HTTP request.")


class RollbackPreview(Document):
    digest: str
    items: SkipValidation[list[PlannedWrite]] = Field(description="Newest first.")
    warnings: list[Remark]
    second_person: bool | None = optional("It takes two people's approval.")
    proposed_by: str | None = optional("Who has given the first of those.")


class RollbackApproval(Selection, Reasoned):
    digest: Id = Field(description="Of the preview that was reviewed.")


class RollbackItem(RollbackWrite):
    status: Progress


class RollbackSummary(Document):
    rollback: str = Field(validation_alias="id")
    url: str = Field(description="Of its page.")
    status: reads.Status
    counts: dict[Progress, int]
    proposed_by: Name
    approved_by: Name
    paused_by: Name
    created_at: Time


class RollbackProgress(RollbackSummary):
    items: SkipValidation[list[RollbackItem]]


@router.post("/rollbacks/previews", response=RollbackPreview, openapi_extra=takes(Selection))
def preview_rollback(request: KeyedRequest) -> HttpResponse:
    """Shows what would become of each selected write, and changes nothing."""
    project = request.auth.project
    review = selection.review(project, parse(request, Selection))
    first = rollbacks.proposal(project, review.plan) if project.second_person else None
    items = [
        _write(write.run, write, previews.explain(write))
        | {"resource": write.resource_text or None, "call": write.call}
        for write in paced(review.plan.writes)
    ]
    two = {"second_person": project.second_person, "proposed_by": first and first.proposed_by}
    return answer(RollbackPreview.of(two, digest=review.plan.digest, items=items, warnings=review.warnings))


@router.post("/rollbacks", response={202: RollbackSummary}, openapi_extra=takes(RollbackApproval, _NOT_APPROVED))
def approve_rollback(request: KeyedRequest) -> HttpResponse:
    """Approves exactly the preview that has this digest."""
    body, key = parse(request, RollbackApproval), request.auth
    review = selection.review(key.project, body)
    return answer(_summary(rollbacks.approve(key.project, key.actor, body.reason, review, body.digest)), 202)


@router.get("/rollbacks", auth=PEOPLE, response=Page[RollbackSummary])
def list_rollbacks(request: KeyedRequest, window: Query[Window]) -> HttpResponse:
    """Newest first."""
    return page(reads.of(request.auth.project), ["-created_at", "-id"], window, lambda rows: list(map(_summary, rows)))


@router.get("/rollbacks/{rollback}", auth=PEOPLE, response=RollbackProgress)
def get_rollback(request: KeyedRequest, rollback: Term) -> HttpResponse:
    with snapshot():
        found = reads.named(request.auth.project, rollback)
        rows = reads.items(found).values_list(
            "run__name", "step", "tool", "action", "because", "why", "progress", "run_id", named=True
        )
        errors = reads.errors(reads.items(found))
        items = [
            _write(row.run__name, row, planner.WHY.get(row.why) or errors.get((row.run_id, row.step)))
            | {"status": row.progress}
            for row in rows
        ]
        return answer(_summary(found) | {"items": items})


@router.post("/rollbacks/{rollback}/pause", response=RollbackSummary, openapi_extra=takes(Reasoned, "It has ended."))
def pause_rollback(request: KeyedRequest, rollback: Term) -> HttpResponse:
    """Sends no more undos, or declines a rollback that waits for a second person."""
    found = reads.named(request.auth.project, rollback)
    rollbacks.pause(found, request.auth.actor, parse(request, Reasoned).reason)
    return answer(_summary(found))


def _write(run: str, one: Any, detail: str | None) -> Json:
    """A `RollbackWrite`, built by hand as there may be 100,000."""
    because = reference(one.because)
    about = {"run": run, "step": one.step, "tool": one.tool, "action": one.action}
    return about | {"detail": detail, "because": because and because.fields()}


def _summary(rollback: models.Rollback) -> Json:
    counts, url = reads.counts(rollback), rollback_url(rollback.project, rollback.id)
    every = {progress: counts[progress] for progress in Progress}
    return RollbackSummary.of(vars(rollback), url=url, status=reads.status(rollback), counts=every)
