"""The routes by which an operator decides. The pages call the same functions."""

from django.http import HttpResponse
from ninja import Router

from dashboard.api import schemas
from ledger.decisions import single
from ledger.models import Run
from ledger.reads import serializers
from ledger.web.access import DECIDERS, KeyedRequest, find_run
from ledger.web.answers import answer
from ledger.web.bodies import parse
from ledger.web.fields import Term
from ledger.web.openapi import takes

router = Router(auth=DECIDERS)

_NOT_ALLOWED = "The state of the run or step does not allow this. `detail` says who acted last."
_NOT_APPROVED = (
    "`stale_preview`: the preview would now differ. `blocked`: it has blockers. "
    "`same_person`: someone else must give the second approval. Or `not_allowed`."
)


@router.post("/runs/{run}/pause", response=schemas.Decided, openapi_extra=takes(schemas.Reasoned, _NOT_ALLOWED))
def pause_run(request: KeyedRequest, run: Term) -> HttpResponse:
    """Ends the current attempt, or stops a compensation after the undo in flight."""
    found, body = find_run(request, run), parse(request, schemas.Reasoned)
    return _decided(found, single.pause(found, request.auth.actor, body.reason))


@router.post("/runs/{run}/repairs", response=schemas.Decided, openapi_extra=takes(schemas.Repair, _NOT_ALLOWED))
def repair_step(request: KeyedRequest, run: Term) -> HttpResponse:
    """Settles a step with what a person found out."""
    found, body = find_run(request, run), parse(request, schemas.Repair)
    seq = single.repair(found, request.auth.actor, body.reason, body.step, body.verdict, body.result, body.seen)
    return _decided(found, seq)


@router.post("/runs/{run}/probes", response={202: schemas.Decided}, openapi_extra=takes(schemas.Probe, _NOT_ALLOWED))
def probe_step(request: KeyedRequest, run: Term) -> HttpResponse:
    """Asks the executor whether a step happened. Follow it in the run's actions."""
    found, body = find_run(request, run), parse(request, schemas.Probe)
    return _decided(found, single.probe(found, request.auth.actor, body.reason, body.step), 202)


@router.post("/runs/{run}/previews", response=schemas.Preview, openapi_extra=takes(schemas.Recovery, _NOT_ALLOWED))
def preview_recovery(request: KeyedRequest, run: Term) -> HttpResponse:
    """Shows what a resume or a compensation would do, and changes nothing."""
    found, body = find_run(request, run), parse(request, schemas.Recovery)
    return answer(serializers.preview(single.preview(found, body.kind, body.scope)))


@router.post(
    "/runs/{run}/recoveries", response={202: schemas.Decided}, openapi_extra=takes(schemas.Approval, _NOT_APPROVED)
)
def approve_recovery(request: KeyedRequest, run: Term) -> HttpResponse:
    """Approves exactly the preview that has this digest. Follow it in the run's actions."""
    found, body = find_run(request, run), parse(request, schemas.Approval)
    seq = single.approve(found, request.auth.actor, body.reason, body.kind, body.scope, body.digest)
    return _decided(found, seq, 202)


@router.post("/runs/{run}/close", response=schemas.Decided, openapi_extra=takes(schemas.Reasoned, _NOT_ALLOWED))
def close_run(request: KeyedRequest, run: Term) -> HttpResponse:
    """Accepts an interrupted, idle or finished run as it stands."""
    found, body = find_run(request, run), parse(request, schemas.Reasoned)
    return _decided(found, single.close(found, request.auth.actor, body.reason))


@router.post("/runs/{run}/notes", response=schemas.Decided, openapi_extra=takes(schemas.Reasoned))
def add_note(request: KeyedRequest, run: Term) -> HttpResponse:
    """Adds `reason` to the run as a note, which the agent's next brief includes."""
    found, body = find_run(request, run), parse(request, schemas.Reasoned)
    return _decided(found, single.note(found, request.auth.actor, body.reason))


def _decided(run: Run, seq: int, status: int = 200) -> HttpResponse:
    run.refresh_from_db()
    waiting = {"proposed_by": run.proposed_by} if run.awaits_second else {}
    return answer({"run": run.name, "seq": seq, "run_status": run.status, **waiting}, status)
