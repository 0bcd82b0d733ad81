"""The addresses of a run's pages. Whatever a reader has chosen is in the query, so that any view can be pasted."""

from django.urls import reverse

from ledger.models import Run


def run_url(run: Run, page: str = "run", **query: str | int | None) -> str:
    chosen = {name: value for name, value in query.items() if value not in (None, "")}
    return reverse(page, args=[run.project.slug, run.name], query=chosen)
