"""The search box's answer to "was this done already?"."""

from dataclasses import dataclass

from django.db.models import Case, Count, Q, When

from dashboard.run_page import step_queries
from dashboard.text.labels import Look
from ledger.core.enums import Effect, State
from ledger.core.plurals import count, noun
from ledger.models import Project, Step
from ledger.models.projections import IN_DOUBT, UNDER_WAY
from ledger.reads import queries
from ledger.reads.resources import print_of

SHOWN = 5
# An error in an imported log does not prove that nothing changed.
_LOGGED_ERROR = Q(state=State.FAILED, repaired=False, run__from_log=True)


@dataclass(frozen=True)
class Sighting:
    step: Step
    look: Look


@dataclass(frozen=True)
class Answer:
    word: str  # It begins with "Yes", "No" or "Unknown".
    tone: str
    why: str
    sightings: list[Sighting]  # Those that decide the answer come first.
    more: int = 0
    resource: str = ""  # Its fingerprint, if a resource was asked about.


NEVER = Answer("No", "quiet", "No step in this project has exactly this key or resource.", [])


def answer(project: Project, asked: str) -> Answer | None:
    """None if `asked` is neither a key nor a resource of any step."""
    found, done, by_key = queries.effects(project, key=asked), Q(state=State.COMMITTED, reused=False), True
    if not found.exists():
        found, done, by_key = queries.effects(project, resource=asked), Q(stands=True), False
        if not found.exists():
            return None
        found = found.exclude(effect=Effect.READ)
    tests = {"doubt": IN_DOUBT | _LOGGED_ERROR, "busy": UNDER_WAY, "done": done, "undone": Q(state=State.COMPENSATED)}
    if not by_key:
        tests = {"doubt": tests["doubt"], "stale": Q(stands=True, missed__gt="")} | tests
    sums = found.aggregate(all=Count("name"), **{name: Count("name", filter=test) for name, test in tests.items()})
    weight = Case(*(When(test, then=place) for place, test in enumerate(tests.values())), default=len(tests))
    shown = found.defer(*step_queries.TEXTS).select_related("run__project").order_by(weight, "-changed_at")[:SHOWN]
    sightings = [Sighting(step, step_queries.look(step, step.run.from_log)) for step in shown]
    return Answer(
        *_verdict(sums, by_key=by_key),
        sightings,
        sums["all"] - len(sightings),
        "" if by_key else print_of(project, asked),
    )


def _verdict(sums: dict[str, int], *, by_key: bool) -> tuple[str, str, str]:
    subject = "A step with this key" if by_key else "A write to this resource"
    standing = f"{count(sums['done'], 'write')} to this resource {noun(sums['done'], 'stands', 'stand')}."
    besides = f" Besides that, {standing}" if sums["done"] and not by_key else ""
    if sums["doubt"]:
        return "Unknown", "doubt", f"{subject} may or may not have happened. Settle it before it is repeated.{besides}"
    if sums["busy"]:
        return "Unknown", "busy", f"{subject} is being done or undone right now.{besides}"
    if sums.get("stale"):
        lost = f"{count(sums['stale'], 'is', 'are')} stale: another run's change may have been lost."
        return "Yes, with a conflict", "doubt", f"{standing} {lost}"
    if sums["done"]:
        return "Yes", "good", "It happened, and an agent that asks for this key is told so." if by_key else standing
    if sums["undone"]:
        return "No", "undo", f"{subject} happened, but was undone."
    return "No", "quiet", f"{subject} was declared, but did not happen." if sums["all"] else "It was only read."
