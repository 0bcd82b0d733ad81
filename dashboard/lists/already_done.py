"""The search box's answer to "was this done already?"."""

from dataclasses import dataclass

from dashboard.run_page import step_queries
from dashboard.text.labels import Look
from ledger.core.plurals import count, noun
from ledger.models import Project, Step
from ledger.reads.finding.already_done import SHOWN, Verdict, verdict
from ledger.reads.resources import print_of


@dataclass(frozen=True)
class Sighting:
    step: Step
    look: Look


@dataclass(frozen=True)
class Answer:
    word: str  # It begins with "Yes", "No" or "Unknown".
    tone: str
    why: str
    sightings: list[Sighting]
    more: int
    resource: str  # Its fingerprint, if a resource was asked about.


def answer(project: Project, asked: str) -> Answer | None:
    if not (found := verdict(project, asked)):
        return None
    shown = found.steps.defer(*step_queries.TEXTS).select_related("run__project")[:SHOWN]
    sightings = [Sighting(step, step_queries.look(step, step.run.from_log)) for step in shown]
    resource = "" if found.by_key else print_of(project, asked)
    return Answer(*_words(found), sightings, found.counts["all"] - len(sightings), resource)


def _words(found: Verdict) -> tuple[str, str, str]:
    done = found.counts["done"]
    subject = "A step with this key" if found.by_key else "A write to this resource"
    standing = f"{count(done, 'write')} to this resource {noun(done, 'stands', 'stand')}."
    besides = f" Besides that, {standing}" if done and not found.by_key else ""
    lost = f"{count(found.counts.get('stale', 0), 'is', 'are')} stale: another run's change may have been lost."
    tone, why = {
        "doubt": ("doubt", f"{subject} may or may not have happened. Settle it before it is repeated.{besides}"),
        "busy": ("busy", f"{subject} is being done or undone right now.{besides}"),
        "stale": ("doubt", f"{standing} {lost}"),
        "done": ("good", "It happened, and an agent that asks for this key is told so." if found.by_key else standing),
        "undone": ("undo", f"{subject} happened, but was undone."),
        "declared": ("quiet", f"{subject} was declared, but did not happen."),
        "read": ("quiet", "It was only read, as far as steps name it as their resource."),
    }[found.finding]
    return found.answer.capitalize() + (", with a conflict" if found.finding == "stale" else ""), tone, why
