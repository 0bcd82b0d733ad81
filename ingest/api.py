"""The routes that agents and executors call."""

from functools import partial

from django.http import HttpResponse
from ninja import Query, Router

from ingest import body, schemas
from ledger import append
from ledger.core.errors import Invalid, Problem
from ledger.core.json_text import fingerprint, quick_dumps
from ledger.core.protocol.answers import Answer, Done, Rejected, Renewal, Stop, Wait
from ledger.delivery import actions
from ledger.reads.serializers import Action
from ledger.web import bodies, request_stats
from ledger.web.access import AGENTS, RUN_READERS, WRITERS, KeyedRequest
from ledger.web.fields import Term
from ledger.web.openapi import takes
from ledger.web.responses import HttpProblem, answer, answer_with, problem

router = Router(auth=AGENTS, by_alias=True)


@router.post("/events", response=schemas.Results, openapi_extra=schemas.writing())
def write_events(request: KeyedRequest, strict: Query[bool] = False) -> HttpResponse:
    """Applies events in order, and answers one result for each. A bad event never costs a good one.

    The body is one event, an array, `{"events": [...]}` or JSON Lines, gzipped or not, under any Content-Type.
    """
    return write(request, strict)


@router.post("/intents", response=schemas.Results, openapi_extra=schemas.writing("intent"))
def write_intents(request: KeyedRequest, strict: Query[bool] = False) -> HttpResponse:
    """Asks to execute steps. As `/events`, with `type` preset to `intent`."""
    return write(request, strict, preset="intent")


@router.post("/receipts", response=schemas.Results, openapi_extra=schemas.writing("receipt"))
def write_receipts(request: KeyedRequest, strict: Query[bool] = False) -> HttpResponse:
    """Reports what happened to steps. As `/events`, with `type` preset to `receipt`."""
    return write(request, strict, preset="receipt")


@router.post("/runs/{run}/heartbeat", response=Renewal, openapi_extra=takes(schemas.Heartbeat))
def heartbeat(request: KeyedRequest, run: Term) -> HttpResponse:
    """Renews the run's lease, and says whether the attempt may go on."""
    beat = bodies.parse(request, schemas.Heartbeat)
    return answer(append.heartbeat(request.auth.project, run, beat.attempt, request.auth.agent))


@router.post("/actions/claim", response={200: actions.Delivery, 204: None}, openapi_extra=takes(schemas.Claim))
def claim_action(request: KeyedRequest) -> HttpResponse:
    """Leases the next undo, probe or resume for an agent. 204 if there is none."""
    claim = bodies.parse(request, schemas.Claim)
    key = request.auth
    action = actions.claim(key.project, claim.agent, claim.can, key.actor, key.agent)
    return HttpResponse(status=204) if action is None else answer(action)


@router.post(
    "/actions/{action}/result",
    response=Action,
    openapi_extra=takes(schemas.Report, conflict="The action has not been handed to an executor."),
)
def report_result(request: KeyedRequest, action: Term) -> HttpResponse:
    """Gives the outcome of an action that was claimed, or was pushed and answered 202."""
    report = bodies.parse(request, schemas.Report)
    key, said = request.auth, (report.outcome, report.result, report.error or "")
    return answer(actions.report(key.project, key.actor, action, *said, bound=key.agent))


@router.get("/whoami", response=schemas.Caller, auth=RUN_READERS)
def whoami(request: KeyedRequest) -> HttpResponse:
    """Says whose key this is."""
    key, project = request.auth, request.auth.project
    project_id = fingerprint(bytes.fromhex(project.secret), "project", None)
    return answer(schemas.Caller(project=project.slug, project_id=project_id, role=key.role, agent=key.agent or None))


def write(request: KeyedRequest, strict: bool, preset: str = "") -> HttpResponse:
    """Also for `afterlog.shortcut`, which has `WRITERS` let the request in."""
    confirm = partial(WRITERS.confirm, request)
    try:
        events = _events(request, strict, preset)
    except (HttpProblem, Problem):
        confirm()
        raise
    spent = vars(request)["spent"] = [events]
    results, response = append.submit_with(
        request.auth, events, confirm, lambda said: (said, _response(said, strict)), spent
    )
    spent.append(results)
    request_stats.count(results)
    return response


def _response(results: list[Answer], strict: bool) -> HttpResponse:
    if rejected := [(number, one) for number, one in enumerate(results, 1) if type(one) is Rejected]:
        return _rejection(results, rejected)
    status = (
        schemas.STRICT_STATUS[one.decision] if strict and isinstance(one := results[0], Done | Stop | Wait) else 200
    )
    return answer_with(quick_dumps({"results": [one.fields() for one in results]}), status)


def _events(request: KeyedRequest, strict: bool, preset: str) -> list[object]:
    events = body.events(bodies.read(request))
    if strict and len(events) != 1:
        # A script would take the 200 for a `go`.
        raise Invalid(
            "invalid_request", f"`strict` needs exactly one event, not {len(events)}. Send them one at a time."
        )
    if preset:
        events = [_typed(event, preset) for event in events]
    request_id = request.META.get("HTTP_IDEMPOTENCY_KEY")
    if request_id and len(events) == 1 and isinstance(events[0], dict) and events[0].get("id") is None:
        events[0]["id"] = request_id
    return events


def _typed(event: object, preset: str) -> object:
    if not isinstance(event, dict):
        return event
    if event.get("type") not in (None, preset):
        return Invalid("invalid_event", f"`type` must be {preset} here, or left out. Send other events to /events.")
    event["type"] = preset
    return event


def _rejection(results: list[Answer], rejected: list[tuple[int, Rejected]]) -> HttpResponse:
    number, first = rejected[0]
    detail = first.detail
    if len(results) > 1:
        detail = f"Rejected {len(rejected)} of {len(results)} events: see `results`. Event {number}: {detail}"
    return problem(422, first.code, detail, results=results)
