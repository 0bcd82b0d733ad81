"""The routes that read."""

from datetime import datetime
from functools import partial
from typing import Annotated, Literal

from django.db.models import QuerySet
from django.http import HttpResponse
from ninja import Field, Query, Router, Schema
from pydantic import SkipValidation

from dashboard.lists import run_filters
from dashboard.run_page import waterfall
from ledger.core.enums import State, Status
from ledger.core.errors import Invalid
from ledger.core.protocol.answers import Document
from ledger.models import Action, Event, Step
from ledger.models.projections import in_state, owned_by
from ledger.reads import queries, serializers
from ledger.reads.brief import Brief, brief
from ledger.reads.finding import already_done, search
from ledger.web.access import READERS, RUN_READERS, KeyedRequest, find_run
from ledger.web.fields import Term, Within, one_of
from ledger.web.paging import Page, Window, page
from ledger.web.responses import answer

router = Router(auth=RUN_READERS, by_alias=True)


class RunFilters(Schema):
    status: Annotated[str, one_of([*Status, search.ATTENTION])] | None = None
    agent: Term = ""
    needs_attention: bool | None = None
    q: Term = Field("", description="Searches run ids, titles, tools, keys and resources.")
    label: Term = Field("", description="NAME=VALUE, or a NAME.")
    parent: Term = ""
    since: datetime | None = Field(None, description="Runs that started then or later. RFC 3339, or epoch seconds.")
    until: datetime | None = Field(None, description="Runs that started before then.")
    within: Within | None = Field(None, description="Runs that started in the last hour, day and so on.")
    had: Annotated[str, one_of(search.HAD)] | None = Field(None, description="Runs behind this figure of `/overview`.")
    had_part: Term = Field("", description="`tool:NAME`, `agent:NAME`, or `wait:` and a band's `at_least`.")
    had_since: datetime | None = None
    had_until: datetime | None = None


class AlreadyDone(Document):
    answer: already_done.Answer = Field(description="`unknown` also where no step has that key or resource.")
    finding: already_done.Finding | None = Field(description="Why. Null if no step has that key or resource.")
    by: Literal["key", "resource"] | None
    total: int = Field(description="How many steps are behind the answer.")
    steps: SkipValidation[list[serializers.Step]] = Field(description="The five that weigh most.")


@router.get("/runs", response=Page[serializers.Run])
def list_runs(request: KeyedRequest, window: Query[Window], filters: Query[RunFilters]) -> HttpResponse:
    """The project's runs, the latest to start first."""
    terms = run_filters.of_list(dict(filters) | {"all": True})
    if not terms.had and (terms.had_part or filters.had_since or filters.had_until):
        raise Invalid("invalid_request", f"`had` must name a figure: one of {', '.join(search.HAD)}.")
    runs = search.select(request.auth.project, terms).runs.filter(owned_by(request.auth.agent))
    if filters.needs_attention is not None:
        runs = runs.filter(needs_attention=filters.needs_attention)
    return page(runs, ["-started_at", "-id"], window, lambda rows: serializers.runs(list(rows)))


@router.get("/runs/{run}", response=serializers.Run)
def get_run(request: KeyedRequest, run: Term) -> HttpResponse:
    return answer(serializers.runs([find_run(request, run)])[0])


@router.get("/runs/{run}/steps", response=Page[serializers.Step])
def list_steps(
    request: KeyedRequest,
    run: Term,
    window: Query[Window],
    state: State | None = None,
    step: Term | None = None,
    show: Annotated[str, one_of(waterfall.FILTERS)] = "",
    find: Annotated[Term, Field(max_length=200)] = "",
) -> HttpResponse:
    """A run's steps, in order of first mention. `step` picks one by its id, which may hold a slash.

    `show` and `find` are the timeline's filter and its search.
    """
    steps = Step.objects.filter(waterfall.FILTERS[show], waterfall.matching(find), run=find_run(request, run))
    steps = steps.select_related("run")
    if state:
        steps = steps.filter(in_state(state))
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
    state: State | None = None,
) -> HttpResponse:
    """Steps across the project's runs, newest run first."""
    steps = queries.effects(request.auth.project, key, resource, tool).filter(owned_by(request.auth.agent, "run__"))
    if state:
        steps = steps.filter(in_state(state))
    return page(steps, ["-run_id", "-position"], window, partial(_steps, request))


@router.get("/already-done", auth=READERS, response=AlreadyDone)
def get_already_done(request: KeyedRequest, q: Term = "") -> HttpResponse:
    """The search page's answer for `q`, a whole key or resource. To act on it safely, send an intent instead."""
    if not (found := already_done.verdict(request.auth.project, q)):
        return answer(AlreadyDone(answer="unknown", finding=None, by=None, total=0, steps=[]))
    said = {"answer": found.answer, "finding": found.finding, "by": "key" if found.by_key else "resource"}
    return answer(
        AlreadyDone.of(said, total=found.counts["all"], steps=_steps(request, found.steps[: already_done.SHOWN]))
    )


def _steps(request: KeyedRequest, rows: QuerySet[Step]) -> list[dict[str, object]]:
    return serializers.steps_with_context(list(rows), across_runs=not request.auth.agent)
