"""A report's account of what happened, and of how long it took to recover."""

from collections import Counter
from collections.abc import Iterator
from statistics import median

from django.db.models import Count, Min, Q

from dashboard.report.document import (
    Block,
    Piece,
    Subheading,
    Text,
    aside,
    code,
    facts,
    left_out,
    listed,
    moment,
    quoted,
    say,
    state,
    table,
    text,
)
from dashboard.report.subject import Subject
from dashboard.run_page import step_queries
from dashboard.text import labels, values
from dashboard.text.events import sentences, timeline
from dashboard.text.units import duration
from ledger.core.apply import AT_REST
from ledger.core.enums import FINISHED, ActionType, State, Status
from ledger.core.plurals import count
from ledger.models import Attempt, Event, Run, Step
from ledger.reads import incidents, queries
from ledger.reads.incident_history import Episode, in_doubt
from ledger.reads.queries import Entry

FIRST_EVENTS, LAST_EVENTS = 40, 80
MOST_RUNS = 100
MOST_SAYINGS = 5

# Calls and undos that went well are in the tables of steps, but for a call that follows its step's undo.
_TELLING = Q(milestone=True) | Q(stopped=True) | Q(moved=True) | Q(setback=True) | Q(type__in=("timeout", "dispute"))


def happened(subject: Subject) -> list[Block]:
    if subject.single:
        return _timeline(subject, subject.single)
    blocks: list[Block] = [*_sayings(subject)]
    shown = sorted(subject.runs, key=lambda run: not run.needs_attention)[:MOST_RUNS]
    head = ("Run", "Title", "Trouble began", "Cause", "Now", "Recovered in")
    blocks.append(table(head, (_run_row(subject, run) for run in shown)))
    rest = "Those that need a person come first, and the last section names them all."
    blocks += left_out(len(subject.runs), len(shown), "runs", rest)
    first = min(subject.episodes, key=lambda run: subject.episodes[run].began_at, default=None)
    if first is not None:
        run = subject.by_id[first]
        blocks += [Subheading(text("The first run in trouble, ", code(run.name))), *_timeline(subject, run)]
    return blocks


def recovery(subject: Subject) -> list[Block]:
    found = list(subject.episodes.values())
    if not found:
        who = "The run was never" if subject.single else "No run was"
        return [say(f"{who} interrupted, and no step was in doubt.", _undo_took(subject))]
    began = min(one.began_at for one in found)

    def after(at: float | None) -> str:
        return "" if at is None else f"{moment(at)}, after {long_duration(at - began)}"

    ends = [one.recovered_at for one in found if one.recovered_at is not None]
    times = [one.recovered_at - one.began_at for one in found if one.recovered_at is not None]
    unfinished = "Not yet" if subject.single else f"Not yet: {len(ends):,} of {count(len(found), 'run')} so far"
    if closed := sum(run.status == Status.CLOSED and in_doubt(run) for run in subject.runs):
        doubt = "closed with an outcome unknown"
        unfinished = f"No: it was {doubt}" if subject.single else f"{unfinished}, and {closed:,} {doubt}"
    several = len(times) > 1
    return [
        facts(
            ("Trouble began", moment(began)),
            ("Last run affected", after(max(one.began_at for one in found)) if len(found) > 1 else ""),
            ("First decision", after(min(filter(None, (one.decided_at for one in found)), default=None)) or "None"),
            ("Back at work", after(min(filter(None, (one.resumed_at for one in found)), default=None))),
            ("Recovered", after(max(ends)) if len(ends) == len(found) else unfinished),
            (
                "For one run",
                f"median {long_duration(median(times))}, longest {long_duration(max(times))}" if several else "",
            ),
        ),
        aside(
            "Counted from when the ledger knew of the trouble, which for a silent agent is the end of its lease. "
            "A run has recovered once it is completed, undone, closed or idle, with nothing in doubt."
        ),
    ]


def long_duration(seconds: float) -> str:
    """A page's "3 h" is too rough for a post-mortem."""
    if seconds < 3600:
        return duration(seconds)
    hours, minutes = divmod(round(seconds / 60), 60)
    return f"{hours:,} h {minutes} min"


def outcomes(subject: Subject) -> Text:
    """Where the runs are now."""
    looks = Counter(map(labels.of_run, subject.runs)).most_common()
    return listed(text(f"{times:,} ", state(look)) for look, times in looks)


def _undo_took(subject: Subject) -> str:
    approvals = Event.objects.filter(run__in=list(subject.by_id), milestone=True, type="recovery")
    approved = approvals.aggregate(first=Min("recorded_at"))["first"]
    ends = [undo.at for undo in subject.undos if undo.by == "undo"]
    if not (approved and ends) or any(run.status == Status.COMPENSATING for run in subject.runs):
        return ""
    return f" The last undo ended {long_duration(max(ends) - approved)} after the first approval."


def _sayings(subject: Subject) -> Iterator[Block]:
    stopped = Attempt.objects.filter(run__in=list(subject.by_id)).exclude(outcome__in=("", *FINISHED))
    said = stopped.exclude(said="").values_list("said").annotate(times=Count("number")).order_by("-times", "said")
    if common := [f"{quoted(words)} ({count(times, 'attempt')})" for words, times in said[:MOST_SAYINGS]]:
        yield say("What the agents said most often as they stopped: ", listed(common, "; "), ".")


def _run_row(subject: Subject, run: Run) -> list[Piece]:
    episode = subject.episodes.get(run.pk)
    now = text(state(labels.of_run(run)), ", needs a person" if run.needs_attention else "")
    began, cause, took = _course(episode) if episode else ("", "", "")
    return [code(run.name), values.line(run.title, 80), began, "" if subject.cause else cause, now, took]


def _course(episode: Episode) -> tuple[str, str, str]:
    took = "" if episode.recovered_at is None else long_duration(episode.recovered_at - episode.began_at)
    return moment(episode.began_at), incidents.CAUSES[episode.cause][0], took


def _timeline(subject: Subject, run: Run) -> list[Block]:
    again = {undo.called_again.seq: undo for undo in subject.undos if undo.run == run.pk and undo.called_again}
    seqs = sorted({*Event.objects.filter(_TELLING, run=run).values_list("seq", flat=True), *again})
    kept = seqs[:FIRST_EVENTS] + seqs[FIRST_EVENTS:][-LAST_EVENTS:]
    entries = queries.entries(Event.objects.filter(run=run, seq__in=kept).order_by("seq"), sentences.HEAD)
    for entry in entries:  # A probe's sentence would quote it.
        (entry.content or {}).pop("result", None)
    named = {step.name: step for step in step_queries.of(run).filter(name__in=[_about(entry) for entry in entries])}
    of_steps = {entry.seq: named[_about(entry)] for entry in entries if _is_evidence(entry) and _about(entry) in named}
    others = [entry for entry in entries if entry.seq not in of_steps and entry.seq not in again]
    lines = {line.seq: line for line in timeline.milestones(run, others)}
    rows = []
    for entry in entries:
        step = of_steps.get(entry.seq)
        line = timeline.evidence(run, step, [entry])[0] if step else lines.get(entry.seq)
        if entry.seq in again and (called := named.get(again[entry.seq].step)):
            words = text(f"Step {called.position}, ", code(called.tool), " · Called again, after it was undone")
            rows.append((moment(entry.recorded_at), str(entry.seq), words, _move(entry)))
        elif line:
            rows.append((moment(line.at), str(entry.seq), _words(entry, line, named.get(_about(entry))), _move(entry)))
    if not rows:
        return [say(f"Nothing but {count(run.steps, 'step')} was recorded, from {moment(run.created_at)} on.")]
    blocks: list[Block] = [table(("Time", "Event", "What happened", "The run became"), rows)]
    if len(kept) < len(seqs):
        gap = f"They lie between events {seqs[FIRST_EVENTS - 1]} and {seqs[-LAST_EVENTS]}, and the export has them."
        blocks += left_out(len(seqs), len(kept), "notable events", gap)
    return blocks


def _is_evidence(entry: Entry) -> bool:
    return entry.type in ("receipt", "action", "timeout", "dispute")


def _about(entry: Entry) -> str:
    return entry.step or next(iter(entry.changes.get("steps", {})), "")


def _words(entry: Entry, line: timeline.Line, step: Step | None) -> Text:
    if entry.type == "action" and entry.facts["kind"] == ActionType.RESUME:
        return text("The call to resume did not reach the agent")
    if step is None:
        return text(line.words)
    if _is_evidence(entry):
        last = entry.type == "action" and entry.facts["outcome"] == "ok"
        return text(
            f"Step {step.position}, ", code(step.tool), ", the last to be undone" if last else "", " · ", line.words
        )
    orphans = [name for name, change in entry.changes.get("steps", {}).items() if change.get("state") == State.ORPHANED]
    if orphans == [step.name]:
        return text(line.words, f" · step {step.position}, ", code(step.tool), ", left in doubt")
    return text(line.words, f" · {count(len(orphans), 'step')} left in doubt" if orphans else "")


def _move(entry: Entry) -> Piece:
    status = entry.changes.get("run", {}).get("status")
    ends_an_undo = entry.type == "turn" or entry.facts.get("kind") == ActionType.COMPENSATE
    if ends_an_undo and status in AT_REST and status != Status.COMPENSATED:
        return f"{status} again, with writes left standing"
    return state(labels.RUN[status]) if status else ""
