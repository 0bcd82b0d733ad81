"""Who decided or configured what, when and why."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from django.core.paginator import Paginator
from django.http import HttpResponse, StreamingHttpResponse
from django.shortcuts import render

from dashboard import downloads
from dashboard.auth.access import MemberRequest, project_page
from dashboard.forms import MAX_REASON, ApprovedQuery, AuditQuery
from dashboard.responses import sheet
from dashboard.run_page import progress
from dashboard.text import values
from dashboard.text.events import audit_rows
from ledger.audit import scheduled_verify, seals
from ledger.core.errors import UNREADABLE
from ledger.core.json_text import Json
from ledger.models import Project, Run
from ledger.reads import audit_log, serializers
from ledger.reads.queries import Entry

PAGE = 50
PREVIEW_PAGE = 100
COLUMNS = ("recorded_at", "actor", "type", "change", "run", "step", "act", "reason", "preview_digest", "seq", "hash")
TYPES = {
    audit_log.ANY_APPROVAL: "All approvals",
    "verdict": "Verdicts on requests",
    "recovery": "Resumes and undos",
    "proposal": "First of two approvals",
    "decline": "Declined undos",
    "repair": "Repairs",
    "probe": "Probes",
    "pause": "Pauses",
    "close": "Closings",
    "note": "Notes",
    "erasure": "Erasures",
    "config": "Configuration and access",
}


@project_page()
def page(request: MemberRequest) -> HttpResponse:
    project, form = request.member.project, AuditQuery(request.GET)
    query, check = form.values(), scheduled_verify.latest(project)
    context = {
        **_listed(project, query),
        "check": check,
        "seals": seals.status(project),
        "worker": progress.worker() if check and check.pending else None,
        "query": query,
        "ignored": form.ignored(),
        "filtered": any(value for name, value in query.items() if name != "before"),
        "people": sorted({*audit_log.people(project), query["actor"]} - {""}),
        "types": TYPES,
    }
    return render(request, "dashboard/audit/page.html", context)


@project_page()
def csv_file(request: MemberRequest) -> StreamingHttpResponse:
    project = request.member.project
    selection = _selection(project, AuditQuery(request.GET).values())

    def rows() -> Iterator[Json]:
        for batch in audit_log.batches(selection):
            for row in audit_rows.tell(project, batch):
                told = {"act": row.plain, "reason": "(erased)" if row.erased else row.reason}
                entry, facts = row.entry, row.entry.facts
                about = {
                    "recorded_at": _time(entry),
                    "change": facts.get("change"),
                    "preview_digest": facts.get("digest"),
                }
                yield vars(entry) | told | about

    return downloads.of_rows(f"{project.slug}-audit.csv", COLUMNS, rows())


@project_page()
def approved(request: MemberRequest, run: Run) -> HttpResponse:
    """The preview as the approval's own payload holds it, whatever has become of the run since."""
    context: dict[str, Any] = {"run": run}
    if entry := audit_log.approval(run, ApprovedQuery(request.GET).values()["seq"]):
        [context["row"]] = audit_rows.tell(run.project, [entry])
        if entry.type == "verdict" and (call := audit_log.judged(run.project, entry)):
            context |= {"call": call, "args": values.show(call["args"] or {})}
        elif preview := (entry.content or {}).get("preview"):
            warnings = defaultdict(list)
            for warning in preview["warnings"]:
                warnings[warning["step"]].append(warning["detail"])
            shown = Paginator(preview["steps"], PREVIEW_PAGE).get_page(request.GET.get("page"))
            planned = {item["step"] for item in preview["steps"]}
            context |= {
                "page": shown,
                "items": [_item(one, preview, warnings[one["step"]]) for one in shown],
                "warnings": [one["detail"] for one in preview["warnings"] if one["step"] not in planned],
                "scope": _scope(preview),
                "request_sent": preview.get("request"),
            }
    return sheet(request, "dashboard/audit/approved.html", context)


def _listed(project: Project, query: dict[str, Any]) -> dict[str, Any]:
    run, _, seq = query["before"].rpartition("/")
    entries = audit_log.older(_selection(project, query), (run, int(seq)) if run else None, PAGE + 1)
    told = audit_rows.tell(project, entries[:PAGE], MAX_REASON)
    last = entries[PAGE - 1] if len(entries) > PAGE else None
    return {"rows": told, "older": last and f"{last.run}/{last.seq}"}


def _time(entry: Entry) -> str:
    try:
        return serializers.timestamp(entry.recorded_at)
    except UNREADABLE:
        return ""


def _item(item: Json, preview: Json, warnings: list[str]) -> tuple[Json, str | None, list[str], values.Shown | None]:
    """With its default undo, its warnings, and its arguments if the line of its call does not have them whole."""
    call = item.get("call") or {}
    args = call.get("args" if "tool" in call else "json")
    is_cut = any(mark in values.call(call) for mark in ("…", " characters>"))
    return item, preview["default_undos"].get(item["step"]), warnings, values.show(args) if is_cut and args else None


def _scope(preview: Json) -> str:
    match preview["kind"], preview["scope"]:
        case "resume", _:
            return "Resume the run"
        case _, "all":
            return "Undo everything"
        case _, "unsafe":
            return "Undo back to the last safe boundary"
        case _, {"since": step}:
            return f"Undo from step {step} on"
    return "Undo the chosen steps"


def _selection(project: Project, query: dict[str, Any]) -> audit_log.Selection:
    since, until = (query[name] and query[name].timestamp() for name in ("since", "until"))
    return audit_log.Selection(
        project, query["actor"] or None, query["type"] or None, query["run"] or None, since, until
    )
