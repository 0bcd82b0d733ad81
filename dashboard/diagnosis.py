"""Says what happened to a run, what is at risk, and what to do now."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from operator import or_

from django.db.models import OuterRef, Q, Subquery
from django.db.models.functions import Left
from django.utils.html import format_html
from django.utils.safestring import SafeString

from dashboard import payloads, steps, wording
from dashboard.addresses import run_url
from dashboard.markup import code, joined, quote, text, until
from dashboard.wording import count
from ledger.core.words import ActionStatus, ActionType, Orphaned, Reason, State, Status
from ledger.models import Action, Attempt, Run, Step


@dataclass(frozen=True)
class Move:
    """The one thing worth doing next."""

    page: str  # "settle", "resume" or "undo"
    label: str
    url: str


@dataclass(frozen=True)
class Diagnosis:
    happened: SafeString
    at_risk: SafeString
    advice: SafeString
    tone: str
    move: Move | None
    culprit: Step | None


@dataclass(frozen=True)
class Clues:
    """What a diagnosis needs beyond the run's own row."""

    culprit: Step | None = None  # The first blocking step, or else the first orphan.
    said: str = ""  # The agent's own reason for stopping or holding.
    undo_tool: str = ""  # The step whose undo was given up, and what its executor said.
    undo_error: str = ""


def diagnose(runs: Sequence[Run]) -> dict[int, Diagnosis]:
    """By run id, in two queries."""
    clues = _gather(runs)
    return {run.pk: _diagnose(run, clues[run.pk]) for run in runs}


def _gather(runs: Sequence[Run]) -> dict[int, Clues]:
    troubled = Step.objects.filter(Q(blocking=True) | Q(state=State.ORPHANED), run=OuterRef("pk"), watched=True)
    attempt = Attempt.objects.filter(run=OuterRef("pk"), number=OuterRef("attempt"))
    failed = Action.objects.filter(run=OuterRef("pk"), type=ActionType.COMPENSATE, status=ActionStatus.FAILED)
    undo = failed.order_by("-seq")
    undone = Step.objects.filter(run=OuterRef("run"), name=OuterRef("step")).values("tool")
    rows = Run.objects.filter(pk__in=[run.pk for run in runs]).values_list(
        "pk",
        Subquery(troubled.order_by("-blocking", "rank").values("name")[:1]),
        Subquery(attempt.values_list(Left("said", 300))[:1]),
        Subquery(undo.values_list(Subquery(undone))[:1]),
        Subquery(undo.values_list(Left("last_error", 300))[:1]),
    )
    wanted = [Q(run=pk, name=name) for pk, name, *_ in rows if name is not None]
    culprits = {step.run_id: step for step in steps.light().filter(reduce(or_, wanted))} if wanted else {}
    return {pk: Clues(culprits.get(pk), said or "", tool or "", error or "") for pk, _, said, tool, error in rows}


def _diagnose(run: Run, clues: Clues) -> Diagnosis:
    advice, move = _advise(run, clues)
    tone = "doubt" if run.needs_attention else wording.RUN[run.status].tone
    return Diagnosis(_happened(run, clues), _at_risk(run), advice, tone, move, clues.culprit)


def _unsettled(run: Run, clues: Clues) -> Step | None:
    step = clues.culprit
    return step if step and step.blocking and run.needs_attention else None


def _saying(sentence: str | SafeString, said: str) -> SafeString:
    return format_html("{}: {}.", sentence, quote(said)) if said else format_html("{}.", sentence)


def _happened(run: Run, clues: Clues) -> SafeString:
    step = _unsettled(run, clues)
    if step and step.disputed:
        return format_html("The evidence about {} conflicts.", code(step.tool))
    if step and step.reason == Orphaned.UNDO_UNKNOWN:
        return _saying(format_html("The undo of {} got no clear answer", code(step.tool)), clues.undo_error)
    if step and payloads.is_logged(run):
        return format_html("The log has no result for {}.", code(step.tool))
    if run.status == Status.INTERRUPTED:
        return _why_interrupted(run, clues)
    if step:
        return format_html("{} is in doubt: {}.", code(step.tool), wording.WHY_ORPHANED[step.reason])
    return _how_it_stands(run, clues)


def _why_interrupted(run: Run, clues: Clues) -> SafeString:
    during = text("")
    if step := clues.culprit:
        cut_off = step.reason in (Orphaned.LEASE_EXPIRED, Orphaned.NO_RECEIPT)
        during = format_html(" {} {}", "during" if cut_off else "after calling", code(step.tool))
    match run.reason:
        case Reason.LEASE_EXPIRED:
            return format_html("The agent went silent{}.", during or (" between steps" if run.steps else ""))
        case Reason.FAILED:
            return _saying(format_html("The agent failed{}", during), clues.said)
        case Reason.HALTED:
            return _saying(format_html("The agent halted{}", during), clues.said)
        case Reason.PAUSED:
            return format_html("A person paused the run{}.", during)
        case Reason.HOLD_EXPIRED:
            return _saying("The agent's wait ran out", clues.said)
        case Reason.HOLD_FAILED:
            return _saying("The agent could not go on after its wait", clues.said)
        case Reason.RECOVERY_FAILED:
            undo = format_html("The undo of {} failed", code(clues.undo_tool)) if clues.undo_tool else "An undo failed"
            return _saying(undo, clues.undo_error)
    if run.pinned:
        return text("A repair changed what this run had ended with.")
    return text("The agent finished with work still open.")


def _how_it_stands(run: Run, clues: Clues) -> SafeString:
    match run.status:
        case Status.ACTIVE if run.running:
            return text(f"The agent is at work, with {count(run.running, 'step')} running.")
        case Status.ACTIVE:
            return text("The agent is at work.")
        case Status.HELD:
            return _saying("The agent is waiting", clues.said)
        case Status.RESUMING if run.reason == Reason.NOT_PICKED_UP:
            return text("The run may go on, but no agent has picked it up.")
        case Status.RESUMING:
            return text("The run may go on, and waits for an agent to start it.")
        case Status.COMPENSATING:
            return text("Undoing stops after the undo in flight." if run.pausing else "Its writes are being undone.")
        case Status.COMPENSATED:
            return text("Every write was undone.")
        case Status.CLOSED:
            return text("A person accepted the run as it is.")
    if payloads.is_logged(run):
        return text(f"The log holds {count(run.steps, 'tool call')}.")
    return text("The run finished." if run.status == Status.COMPLETED else "Nothing is open, and more may follow.")


def _at_risk(run: Run) -> SafeString:
    if run.status == Status.COMPENSATED or not run.steps:
        return text("")
    ongoing = run.status in (Status.ACTIVE, Status.HELD, Status.RESUMING)
    parts = [text(count(run.standing, "write stands", "writes stand") if run.standing else "No write stands")]
    if run.unknown_writes:
        parts.append(format_html("<strong>{} may or may not have happened</strong>", f"{run.unknown_writes:,}"))
    if run.compensated:
        parts.append(text(count(run.compensated, "was undone", "were undone")))
    if run.failed and payloads.is_logged(run):
        parts.append(text(f"the log reports {count(run.failed, 'error')}"))
    elif run.failed:
        parts.append(text(f"{count(run.failed, 'step')} failed"))
    if run.planned and ongoing:
        parts.append(text(f"{count(run.planned, 'step is', 'steps are')} still to come"))
    elif run.planned:
        parts.append(text(f"{count(run.planned, 'step')} never started"))
    return format_html("{}.", joined(parts))


def _advise(run: Run, clues: Clues) -> tuple[SafeString, Move | None]:
    if step := _unsettled(run, clues):
        which = "that step" if run.blocking == 1 else f"the {run.blocking:,} steps in doubt"
        then = ", then resume or undo" if run.status == Status.INTERRUPTED else ""
        url = run_url(run, step=step.name) + "#repair"
        return text(f"Settle {which}{then}."), Move("settle", f"Settle step {step.position}", url)
    if run.status == Status.HELD and run.held_until:
        return format_html("It goes on when released, or needs a person in {}.", until(run.held_until)), None
    if run.reason == Reason.NOT_PICKED_UP:
        return format_html("Start {}, or check its executor.", code(run.agent) if run.agent else "the agent"), None
    if run.status != Status.INTERRUPTED:
        return text(""), None
    if run.reason == Reason.RECOVERY_FAILED:
        advice = "Mend the cause and try again: what was undone is not undone twice."
        return text(advice), Move("undo", "Try again…", run_url(run, "undo"))
    resume = Move("resume", "Resume…", run_url(run, "resume"))
    if run.standing:
        return text("Resume to finish the work, or undo it."), resume
    return text("It is safe to resume."), resume
