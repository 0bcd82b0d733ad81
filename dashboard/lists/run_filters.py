"""The run list's filter on its way between addresses, the ledger and words."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from django.urls import reverse
from django.utils.html import format_html
from django.utils.safestring import SafeString

from dashboard.text import figures
from dashboard.text.markup import clock, code, moment, text
from ledger.core.counting import AGENT, TOOL, WAIT, Figure
from ledger.models import Project
from ledger.reads.figures import overview
from ledger.reads.finding.search import Terms
from ledger.reads.queries import epoch

_TEXTS = ("q", "status", "agent", "parent", "label", "had", "had_part")


def of_list(query: Mapping[str, Any]) -> Terms:
    since, until = overview.period(query.get("within"), epoch(query["since"]), epoch(query["until"]))
    return Terms(
        **{name: query[name] or "" for name in _TEXTS},
        thorough=query["all"],
        since=since,
        until=until,
        had_since=epoch(query["had_since"]),
        had_until=epoch(query["had_until"]),
    )


def of_rollback(query: Mapping[str, Any]) -> Terms:
    """There, `since` and `until` are those of a write."""
    return of_list({**query, "since": query["started_since"], "until": query["started_until"]})


def narrows(terms: Terms) -> bool:
    """Whether it says more than a rollback's own selection can."""
    period = terms.since is not None or terms.until is not None
    return period or bool(terms.q or terms.status or terms.parent or terms.had)


def stamp(at: float) -> str:
    """As an address and a form's field have it."""
    return moment(at).replace(tzinfo=None).isoformat().removesuffix(":00")


def rollback_url(project: Project, terms: Terms) -> str:
    if not terms.had:
        terms = replace(terms, had_part="", had_since=None, had_until=None)
    query = {name: getattr(terms, name) for name in _TEXTS} | {"all": "1" if terms.q and terms.thorough else ""}
    times = {"started_since": terms.since, "started_until": terms.until}
    times |= {"had_since": terms.had_since, "had_until": terms.had_until}
    query |= {name: stamp(at) for name, at in times.items() if at is not None}
    return reverse("rollback-plan", args=[project.slug], query={name: one for name, one in query.items() if one})


def figure_url(project: Project, figure: Figure, since: float, until: float, part: str = "") -> str:
    query = {"had": figure.value, "had_part": part, "had_since": stamp(since), "had_until": stamp(until)}
    return reverse("runs", args=[project.slug], query={name: one for name, one in query.items() if one})


def had(terms: Terms) -> SafeString | None:
    """It follows "runs that had"."""
    if not terms.had:
        return None
    said = format_html("{}{}", figures.HAD[Figure(terms.had)], _part(terms.had_part))
    for word, at in (("from", terms.had_since), ("until", terms.had_until)):
        if at is not None:
            said = format_html("{} {} {}", said, word, clock(at))
    return said


def _part(part: str) -> SafeString:
    kind, _, name = part.partition(":")
    if part == AGENT:
        return text(" with no agent")
    if f"{kind}:" in (TOOL, AGENT):
        return format_html(" of the {} {}", kind, code(name))
    for at_least, words in figures.BANDS.items():
        if part == f"{WAIT}{at_least}":
            return text(f" after {words}")
    return format_html(" of {}", code(part)) if part else text("")
