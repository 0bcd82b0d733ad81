"""The routes by which an operator decides. The pages call the same functions."""

from django.http import HttpResponse
from ninja import Router
from pydantic import Field

from dashboard.api import schemas
from ledger.core.enums import Status
from ledger.core.protocol.answers import Document, optional
from ledger.core.rules.recovery import decisions
from ledger.core.rules.recovery.previews import Preview
from ledger.decisions import single
from ledger.models import Run
from ledger.web.access import DECIDERS, KeyedRequest, find_run
from ledger.web.bodies import parse
from ledger.web.fields import Term
from ledger.web.openapi import takes
from ledger.web.responses import answer

router = Router(auth=DECIDERS, by_alias=True)

_NOT_ALLOWED = "The state of the run or step does not allow this. `detail` says who acted last."
_NOT_APPROVED = (
    "`stale_preview`: the preview would now differ. `blocked`: it has blockers. "
    "`same_person`: someone else must give the second approval. Or `not_allowed`."
)


class Decided(Document):
    run: str
    seq: int = Field(description="Of the event that records the decision.")
    run_status: Status
    proposed_by: str | None = optional("Only while this user's approval waits for a second person's.")


@router.post("/runs/{run}/pause", response=Decided, openapi_extra=takes(schemas.Reasoned, _NOT_ALLOWED))
def pause_run(request: KeyedRequest, run: Term) -> HttpResponse:
    """Ends the current attempt, or stops a compensation after the undo in flight."""
    found, body = find_run(request, run), parse(request, schemas.Reasoned)
    return _decided(found, single.decide(found, decisions.pause, request.auth.actor, body.reason))


@router.post("/runs/{run}/repairs", response=Decided, openapi_extra=takes(schemas.Repair, _NOT_ALLOWED))
def repair_step(request: KeyedRequest, run: Term) -> HttpResponse:
    """Settles a step with what a person found out."""
    found, body = find_run(request, run), parse(request, schemas.Repair)
    seq = single.decide(
        found, decisions.repair, request.auth.actor, body.reason, body.step, body.verdict, body.result, body.seen
    )
    return _decided(found, seq)


@router.post("/runs/{run}/probes", response={202: Decided}, openapi_extra=takes(schemas.Probe, _NOT_ALLOWED))
def probe_step(request: KeyedRequest, run: Term) -> HttpResponse:
    """Asks the executor whether a step happened. Follow it in the run's actions."""
    found, body = find_run(request, run), parse(request, schemas.Probe)
    return _decided(found, single.decide(found, decisions.probe, request.auth.actor, body.reason, body.step), 202)


@router.post("/runs/{run}/previews", response=Preview, openapi_extra=takes(schemas.Recovery, _NOT_ALLOWED))
def preview_recovery(request: KeyedRequest, run: Term) -> HttpResponse:
    """Shows what a resume or a compensation would do, and changes nothing."""
    found, body = find_run(request, run), parse(request, schemas.Recovery)
    return answer(single.preview(found, body.kind, body.scope))


@router.post("/runs/{run}/recoveries", response={202: Decided}, openapi_extra=takes(schemas.Approval, _NOT_APPROVED))
def approve_recovery(request: KeyedRequest, run: Term) -> HttpResponse:
    """Approves exactly the preview that has this digest. Follow it in the run's actions."""
    found, body = find_run(request, run), parse(request, schemas.Approval)
    seq = single.approve(found, request.auth.actor, body.reason, body.kind, body.scope, body.digest)
    return _decided(found, seq, 202)


@router.post("/runs/{run}/decline", response=Decided, openapi_extra=takes(schemas.Reasoned, _NOT_ALLOWED))
def decline_undo(request: KeyedRequest, run: Term) -> HttpResponse:
    """Turns down, or takes back, the undo that waits for a second person."""
    found, body = find_run(request, run), parse(request, schemas.Reasoned)
    return _decided(found, single.decide(found, decisions.decline, request.auth.actor, body.reason))


@router.post("/runs/{run}/close", response=Decided, openapi_extra=takes(schemas.Reasoned, _NOT_ALLOWED))
def close_run(request: KeyedRequest, run: Term) -> HttpResponse:
    """Accepts an interrupted, idle or finished run as it stands."""
    found, body = find_run(request, run), parse(request, schemas.Reasoned)
    return _decided(found, single.decide(found, decisions.close, request.auth.actor, body.reason))


@router.post("/runs/{run}/notes", response=Decided, openapi_extra=takes(schemas.Note))
def add_note(request: KeyedRequest, run: Term) -> HttpResponse:
    """Adds `reason` to the run as a note."""
    found, body = find_run(request, run), parse(request, schemas.Note)
    return _decided(found, single.decide(found, decisions.note, request.auth.actor, body.reason, body.for_agent))


def _decided(run: Run, seq: int, status: int = 200) -> HttpResponse:
    run.refresh_from_db()
    waiting = run.proposed_by if run.awaits_second else None
    return answer(Decided(run=run.name, seq=seq, run_status=Status(run.status), proposed_by=waiting), status)
