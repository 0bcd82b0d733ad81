"""The addresses of a run's pages. Whatever a reader has chosen is in the query, so that any view can be pasted."""

from dataclasses import dataclass

from django.urls import reverse
from django.utils.html import format_html
from django.utils.safestring import SafeString

from dashboard.text import values
from ledger.models import Project, Run


def run_url(run: Run, page: str = "run", **query: str | int | None) -> str:
    chosen = {name: value for name, value in query.items() if value not in (None, "")}
    return reverse(page, args=[run.project.slug, run.name], query=chosen)


@dataclass(frozen=True)
class View:
    """What a reader has chosen on a run's page."""

    run: Run
    show: str = ""
    find: str = ""
    zoom: int | None = None
    start: int | None = None  # The rank that the window opens at.
    step: str = ""
    back: str = ""  # The incident's page that the reader came from.


def view_url(view: View, **changes: str | int | None) -> str:
    chosen = {"show": view.show, "find": view.find, "zoom": view.zoom, "start": view.start, "step": view.step}
    return run_url(view.run, "run", back=view.back, **(chosen | changes))


def within(path: str, address: str) -> str:
    """An address that came with a request, if it starts with this path of ours. Else nothing."""
    return address if address.startswith(path) and address.isprintable() and len(address) <= 2000 else ""


def source_url(run: Run, name: str, step: str) -> str:
    """Of a step in another run of the same project."""
    return reverse("run", args=[run.project.slug, name], query={"step": step})


def resource_link(project: Project, resource: str, name: str) -> SafeString:
    """By its fingerprint, since its name may have been cut short, masked or erased."""
    shown = format_html("<code>{}</code>", values.line(name, 300)) if name else "an erased resource"
    return format_html('<a href="{}">{}</a>', reverse("resource", args=[project.slug, resource]), shown)
