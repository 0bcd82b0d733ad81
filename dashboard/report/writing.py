"""Puts a report together, from the ledger as it was at one moment."""

import re
import time
from collections import Counter

from dashboard import abort_charts
from dashboard.lists import diagnosis
from dashboard.report import decisions, effects, proof, story, subject
from dashboard.report.document import (
    Block,
    Document,
    Section,
    Text,
    aside,
    code,
    facts,
    listed,
    moment,
    say,
    state,
    strong,
    table,
    text,
)
from dashboard.report.subject import Request, Subject
from dashboard.text import labels, values
from ledger.core import enums
from ledger.core.errors import UNREADABLE
from ledger.core.plurals import count
from ledger.db.snapshot import snapshot
from ledger.models import Project
from ledger.reads import incidents, owed
from ledger.reads.figures import abort_budget

MOST_AGENTS = 5


def write(project: Project, request: Request) -> Document:
    with snapshot():
        about = subject.find(project, request)
        alarm = proof.alarm(about)
        try:
            opening, sections = _body(about)
        except UNREADABLE:
            if not alarm:
                raise
            opening, sections = [say("The record is too damaged for the rest of the report to be written.")], []
        sections.append(Section("How to verify this", tuple(proof.checks(about))))
        return Document(_title(about), _stem(about), (*alarm, *opening), tuple(sections))


def _body(about: Subject) -> tuple[list[Block], list[Section]]:
    found = {kind: kind.find(about) for kind in effects.KINDS}
    return _opening(about, found), [
        Section("What happened", tuple(story.happened(about))),
        *(effects.section(about, kind, found[kind]) for kind in effects.KINDS),
        Section("Who decided what, and why", tuple(decisions.told(about))),
        Section("Time to recover", tuple(story.recovery(about))),
        Section("Abort budget", tuple(_budget(about))),
    ]


def _title(about: Subject) -> Text:
    if about.cause:
        whose = incidents.whose(values.line(about.agent), about.cause)
        happened = incidents.CAUSES[about.cause][about.total > 1]
        return text(f"Incident report: {count(about.total, 'run')}{whose} {happened}")
    return text("Incident report: ", values.line(str(about.single)) if about.single else count(about.total, "run"))


def _stem(about: Subject) -> str:
    name = about.single.name if about.single else f"{about.agent} {about.cause}" if about.cause else "runs"
    return re.sub(r"[^A-Za-z0-9_]+", "-", f"report {about.project.slug} {values.line(name, 80)}").strip("-")


def _opening(about: Subject, totals: dict[effects.Kind, effects.Found]) -> list[Block]:
    run = about.single
    agents = sorted({one.agent for one in about.runs} - {""})
    more = f"and {len(agents) - MOST_AGENTS:,} more" if len(agents) > MOST_AGENTS else ""
    blocks: list[Block] = [
        say(listed(_summary(about, totals), " ")),
        facts(
            ("Project", code(about.project.slug)),
            ("Run", code(run.name) if run else ""),
            ("Agent", listed([*map(code, agents[:MOST_AGENTS]), more])),
            ("Status", state(labels.of_run(run)) if run else story.outcomes(about)),
            (
                "Work",
                f"{count(about.sum('steps'), 'step')} in {count(sum(r.attempt or 1 for r in about.runs), 'attempt')}",
            ),
            ("Written", f"{moment(time.time())}. All times are in UTC."),
        ),
    ]
    if about.period and about.total > len(about.runs):
        blocks.append(
            say(
                strong(f"This report covers the first {len(about.runs):,} of {about.total:,} runs,", "doubt"),
                f" in every figure and table. For the rest, ask for the period since {moment(about.period[1])}.",
            )
        )
    if erased := sum(bool(one.erased_seq) for one in about.runs):
        who = "this run" if run else count(erased, "run")
        blocks.append(
            aside(f"The payloads of {who} were erased, and with them titles, undos, errors, reasons and previews.")
        )
    return blocks


def _summary(about: Subject, totals: dict[effects.Kind, effects.Found]) -> list[Text]:
    sentences = []
    found = list(about.episodes.values())
    ends = [one.recovered_at for one in found if one.recovered_at is not None]
    needy = sum(run.needs_attention for run in about.runs)
    if found:
        first = min(found, key=lambda one: one.began_at)
        who = "The run" if about.single else "The first run"
        what = "had a step in doubt" if first.cause == enums.IN_DOUBT else incidents.CAUSES[first.cause][0]
        sentences.append(text(f"{who} {what} at {moment(first.began_at)} UTC."))
        if len(ends) == len(found):
            recovered = "It recovered" if about.single else "All had recovered"
            sentences.append(text(f"{recovered} {story.long_duration(max(ends) - first.began_at)} later."))
    if about.single and (needy or not ends or about.single.partly_undone):
        sentences.append(text(diagnosis.diagnose(about.runs)[about.single.pk].happened))
    if needy:
        who = "It still needs" if about.single else count(needy, "run still needs", "runs still need")
        sentences.append(text(strong(f"{who} a person.", "doubt")))
    kinds = (effects.STANDS, effects.UNKNOWN, effects.UNDONE)
    sentences += [text(effects.sentence(kind, totals[kind]), ".") for kind in kinds]
    if again := sum(bool(undo.called_again) for undo in about.undos):
        sentences.append(text(count(again, "of those was", "of those were"), " then called again."))
    debts = owed.of([run for run in about.runs if run.partly_undone]).values()
    if by_hand := sum((debt.by_hand for debt in debts), Counter[str]()):
        sentences.append(text(strong("A person still has to reverse", "doubt"), " ", effects.tools(by_hand), "."))
    return sentences


def _budget(about: Subject) -> list[Block]:
    attempts, _, figures = abort_budget.overall(abort_budget.Selection(about.project, run_ids=tuple(about.by_id)))
    if not attempts:
        return [say("No attempt had a conflict or ended early, so all four figures are zero.")]
    rows = [
        (measure.label, listed([strong(measure.text(figures)), measure.aside(figures)]), measure.meaning)
        for measure in abort_charts.MEASURES
    ]
    return [
        say(f"For the {count(attempts, 'attempt')} that had a conflict or ended early:"),
        table(("Figure", "Amount", "Meaning"), rows),
    ]
