"""Checks the HTTP requests and default undos that an admin has set against the project's chain."""

import json
from collections.abc import Iterator

from django.db.models import Exists, OuterRef, QuerySet, Subquery

from ledger.audit import reading
from ledger.core.enums import PROJECT_RUN, ActionType
from ledger.core.json_text import dumps, line
from ledger.db.sql import leniently
from ledger.delivery import default_undos
from ledger.models import Action, HttpRequest, Project, Run, Step


def faults(project: Project) -> Iterator[str]:
    """Read it within one snapshot."""
    tools: dict[str, str] = {}
    in_force: dict[tuple[str, str], str] = {}
    ever: set[tuple[str, str, str]] = set()
    chain = Run.objects.filter(project=project, name=PROJECT_RUN).values_list("pk", flat=True).first()
    for event in reading.events(project.pk, chain) if chain else ():
        details = json.loads(event.payload or "{}").get("content", {})
        match json.loads(event.record)["facts"].get("change"):
            case "default_undo_named":
                tools[details["tool"]] = details["undo"]
            case "default_undo_removed":
                tools.pop(details["tool"], None)
            case "request_set":
                about, terms = (details["kind"], details["subject"]), dumps(details["request"])
                in_force[about] = terms
                ever.add((*about, terms))
            case "request_removed":
                in_force.pop((details["kind"], details["subject"]), None)

    with leniently():
        named = default_undos.tools(project)
        rows = list(HttpRequest.objects.filter(project=project).values_list("kind", "subject", "terms", "current"))
    for tool in tools | named:
        if tools.get(tool) != named.get(tool):
            yield f"The default undo of {line(str(tool))} is not the one that the project's chain gives."
    stored = {(kind, subject): terms for kind, subject, terms, current in rows if current}
    # One that has been replaced is still sent for the actions that were approved with it.
    wrong = [row[:2] for row in rows if row[:3] not in ever]
    wrong += [about for about in in_force | stored if in_force.get(about) != stored.get(about)]
    for kind, subject in dict.fromkeys(wrong):
        yield f"The {line(str(kind))} request of {line(str(subject))} is not the one that the project's chain gives."
    for run, action in _misdirected(project).values_list("run__name", "id"):
        yield f"Run {line(run)} has an action, {line(action)}, that would send a request which was not set for it."


def _misdirected(project: Project) -> QuerySet[Action]:
    """No record names an action's request, but it must be one of its step's tool, or of its agent."""
    tool = Step.objects.filter(run=OuterRef(OuterRef("run")), name=OuterRef(OuterRef("step"))).values("tool")
    named = HttpRequest.objects.filter(project=project, id=OuterRef("request"))
    fitting = {
        ActionType.COMPENSATE: named.filter(kind="undo", subject=Subquery(tool)),
        ActionType.PROBE: named.filter(kind="probe", subject=Subquery(tool)),
        ActionType.RESUME: named.filter(kind="resume", subject=OuterRef("agent")),
    }
    found = Action.objects.filter(run__project=project, open=True, request__gt="")
    for kind, requests in fitting.items():
        found = found.exclude(Exists(requests), type=kind)
    return found
