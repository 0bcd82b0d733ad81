"""What needs a person: requests for approval, then limits, then runs, worst first and each incident as one row."""

import time
from dataclasses import dataclass

from django.http import HttpResponse
from django.shortcuts import render

from dashboard.auth.access import MemberRequest, project_page
from dashboard.lists import request_rows, run_rows, strips
from dashboard.run_page import progress
from dashboard.views.start import instructions
from ledger.core.enums import Status
from ledger.delivery import executors
from ledger.models import Ownership, Run
from ledger.reads import approvals, incidents, proposals
from ledger.reads.figures import gate_use
from ledger.reads.incidents import Incident, Section

SHOWN = 25  # Rows in each section.
REQUESTS_SHOWN = 5  # They are tall, and must not push the runs out of sight.
HEADINGS = {
    Section.UNKNOWN: "An effect is unknown or disputed",
    Section.HALF_DONE: "Half done",
    Section.WAITED: "A hold ran out or failed",
    Section.STALLED: "No agent has picked it up",
    Section.SAFE: "Safe to resume",
}


@dataclass(frozen=True)
class Folded:
    incident: Incident
    strip: list[strips.Cell]


@dataclass(frozen=True)
class Row:
    entry: run_rows.RunRow | Folded
    incident: Incident | None = None  # A held run is in none.
    owner: Ownership | None = None


@dataclass(frozen=True)
class Rows:
    name: str
    heading: str
    rows: list[Row]
    more: bool


@project_page()
def inbox(request: MemberRequest) -> HttpResponse:
    project = request.member.project
    if not Run.objects.of(project).exists():
        return instructions(request)
    runs = Run.objects.filter(project=project)  # Without `of`, a count by status reads an index alone.
    # Oldest first: what arrives joins the end of its section, and moves no button under the pointer.
    current = incidents.current(project)
    by_section = {section: [one for one in current if one.section == section] for section in Section}
    alone = [one.worst_run for found in by_section.values() for one in found[:SHOWN] if one.runs == 1]
    held = list(runs.filter(status=Status.HELD, needs_attention=False, parked_on="").order_by("status_at")[: SHOWN + 1])
    unheard = list(runs.filter(pk__in=executors.unheard_undos().values("run")).order_by("status_at")[: SHOWN + 1])
    entries = run_rows.entries(project, [*Run.objects.filter(pk__in=alone), *unheard[:SHOWN], *held[:SHOWN]])
    owners = incidents.owners(project)
    sections = [
        Rows(
            section,
            HEADINGS[section],
            [
                Row(
                    entries[one.worst_run] if one.runs == 1 else Folded(one, strips.of_incident(one)),
                    one,
                    owners.get(one.key),
                )
                for one in found[:SHOWN]
            ],
            len(found) > SHOWN,
        )
        for section, found in by_section.items()
        if found
    ]
    for name, heading, others in (
        ("compensating", "An undo waits for an executor", unheard),
        ("held", "Waiting, no action needed", held),
    ):
        if others:
            sections.append(Rows(name, heading, [Row(entries[run.pk]) for run in others[:SHOWN]], len(others) > SHOWN))
    totals = {
        "needy": sum(one.runs for one in current),
        "active": run_rows.tally(runs.filter(status=Status.ACTIVE)),
        "held": run_rows.tally(runs.filter(status=Status.HELD)),
        "completed": run_rows.tally(runs.filter(status=Status.COMPLETED, status_at__gt=time.time() - 86400)),
    }
    pending = approvals.pending(project)
    context = {
        "requests": request_rows.of(list(pending[:REQUESTS_SHOWN])),
        "pending": pending.count(),
        "proposals": proposals.waiting(project),
        "proposed": proposals.total(project),
        "unheard": bool(unheard),
        "limits": gate_use.reached(project),
        "sections": sections,
        "totals": totals,
        "worker": progress.worker(),
    }
    return render(request, "dashboard/inbox.html", context)
