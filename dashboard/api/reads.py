"""The routes that read."""

from functools import partial

from django.db.models import QuerySet
from django.http import HttpResponse
from ninja import Query, Router

from ledger.core.enums import State, Status
from ledger.models import Action, Event, Step
from ledger.models.projections import owned_by
from ledger.reads import queries, serializers
from ledger.reads.brief import Brief, brief
from ledger.web.access import RUN_READERS, KeyedRequest, find_run
from ledger.web.fields import Term
from ledger.web.paging import Page, Window, page
from ledger.web.responses import answer

router = Router(auth=RUN_READERS, by_alias=True)


@router.get("/runs", response=Page[serializers.Run])
def list_runs(
    request: KeyedRequest,
    window: Query[Window],
    status: Status | None = None,
    agent: Term = "",
    needs_attention: bool | None = None,
    q: Term = "",
    label: Term = "",
    parent: Term = "",
) -> HttpResponse:
    """The project's runs, newest first. `q` searches run ids, titles, tools, keys and resources."""
    runs = queries.runs(request.auth.project, status or "", agent, needs_attention, q, label, parent)
    runs = runs.filter(owned_by(request.auth.agent))
    return page(runs, ["-id"], window, lambda rows: serializers.runs(list(rows)))


@router.get("/runs/{run}", response=serializers.Run)
def get_run(request: KeyedRequest, run: Term) -> HttpResponse:
    return answer(serializers.runs([find_run(request, run)])[0])


@router.get("/runs/{run}/steps", response=Page[serializers.Step])
def list_steps(
    request: KeyedRequest, run: Term, window: Query[Window], state: State | None = None, step: Term | None = None
) -> HttpResponse:
    """A run's steps, in order of first mention. `step` picks one by its id, which may hold a slash."""
    steps = Step.objects.filter(run=find_run(request, run)).select_related("run")
    if state:
        steps = steps.filter(state=state)
    if step is not None:
        steps = steps.filter(name=step)
    return page(steps, ["position"], window, partial(_steps, request))


@router.get("/runs/{run}/events", response=Page[serializers.Event])
def list_events(request: KeyedRequest, run: Term, window: Query[Window]) -> HttpResponse:
    """A run's ledger, oldest first."""
    events = Event.objects.filter(run=find_run(request, run))
    document = serializers.event_alone if request.auth.agent else serializers.event
    return page(events, ["seq"], window, lambda rows: [document(entry) for entry in queries.entries(rows)])


@router.get("/runs/{run}/brief", response=Brief)
def get_brief(request: KeyedRequest, run: Term) -> HttpResponse:
    """What a fresh context needs to know about the run."""
    return answer(brief(find_run(request, run)))


@router.get("/runs/{run}/actions", response=Page[serializers.Action])
def list_actions(request: KeyedRequest, run: Term, window: Query[Window]) -> HttpResponse:
    """A run's undos, probes and resumes, in the order of execution."""
    actions = Action.objects.filter(run=find_run(request, run)).select_related("run")
    return page(actions, ["seq", "position", "id"], window, lambda rows: [serializers.action(row) for row in rows])


@router.get("/steps", response=Page[serializers.Step])
def find_steps(
    request: KeyedRequest,
    window: Query[Window],
    key: str | None = None,
    resource: str | None = None,
    tool: Term | None = None,
) -> HttpResponse:
    """Was this done already? Steps across the project's runs, newest run first."""
    steps = queries.effects(request.auth.project, key, resource, tool).filter(owned_by(request.auth.agent, "run__"))
    return page(steps, ["-run_id", "-position"], window, partial(_steps, request))


def _steps(request: KeyedRequest, rows: QuerySet[Step]) -> list[dict[str, object]]:
    return serializers.steps_with_context(list(rows), across_runs=not request.auth.agent)
