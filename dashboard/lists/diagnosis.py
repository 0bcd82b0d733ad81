"""Says what happened to a run, what is at risk, and what to do now."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from django.urls import reverse
from django.utils.html import format_html, format_html_join
from django.utils.safestring import SafeString

from dashboard.links import run_url
from dashboard.lists.diagnosis_data import FEW, DiagnosisData, Standing, gather
from dashboard.text import labels, units, values
from dashboard.text.events.sentences import divergence
from dashboard.text.markup import code, joined, quote, text, until
from ledger.core.enums import Orphaned, Reason, State, Status
from ledger.core.plurals import count, noun
from ledger.core.rules.recovery.compensation import NOT_SENT
from ledger.core.rules.runs import PATIENCE
from ledger.models import Run, Step
from ledger.reads import queries
from ledger.reads.owed import Owed

_UNASKED = {"handoff": "The agent handed over", "held": "The hold was released"}


@dataclass(frozen=True)
class Move:
    """The one thing worth doing next."""

    page: str  # "settle", "request", "resume" or "undo"
    label: str
    url: str


@dataclass(frozen=True)
class Diagnosis:
    happened: SafeString
    at_risk: SafeString
    advice: SafeString
    tone: str
    move: Move | None
    focus: str  # The id of the step to look at first, or "".


def diagnose(runs: Sequence[Run]) -> dict[int, Diagnosis]:
    """By run id, in a fixed number of queries."""
    data = gather(runs)
    return {run.pk: _diagnose(run, data[run.pk]) for run in runs}


def _diagnose(run: Run, data: DiagnosisData) -> Diagnosis:
    advice, move = _advise(run, data)
    tone = "doubt" if run.needs_attention or data.unheard or data.owed.by_hand else labels.of_run(run).tone
    at_risk = _at_risk(run, data.standing)
    if data.breaker and run.status not in (Status.COMPENSATING, Status.COMPENSATED):
        at_risk = format_html("{} {}", _broken(data.breaker, _unsettled(run, data)), at_risk)
    troubled = data.culprit or data.breaker or next(iter(data.divergence), None)
    focus = troubled.name if troubled else data.standing.last
    return Diagnosis(_happened(run, data), at_risk, advice, tone, move, focus)


def _unsettled(run: Run, data: DiagnosisData) -> Step | None:
    step = data.culprit
    return step if step and step.blocking and run.needs_attention else None


def _saying(sentence: str | SafeString, said: str) -> SafeString:
    return format_html("{}: {}.", sentence, quote(said.removesuffix("."))) if said else format_html("{}.", sentence)


def _happened(run: Run, data: DiagnosisData) -> SafeString:
    step = _unsettled(run, data)
    if step and step.disputed:
        return format_html("The evidence about {} conflicts.", code(step.tool))
    if step and step.reason == Orphaned.UNDO_UNKNOWN:
        return _saying(format_html("The undo of {} got no clear answer", code(step.tool)), data.undo_error)
    if step and run.from_log:
        return format_html("The log has no result for {}.", code(step.tool))
    if run.undo_halted:
        return _why_not_undone(run, data)
    if run.status == Status.INTERRUPTED:
        return _why_interrupted(run, data)
    if step:
        return format_html("{} is in doubt: {}.", code(step.tool), labels.WHY_ORPHANED[step.reason])
    return _how_it_stands(run, data)


def _why_interrupted(run: Run, data: DiagnosisData) -> SafeString:
    during = text("")
    if step := data.culprit:
        cut_off = step.reason in (Orphaned.LEASE_EXPIRED, Orphaned.NO_RECEIPT)
        during = format_html(" {} {}", "during" if cut_off else "after calling", code(step.tool))
    match run.reason:
        case Reason.LEASE_EXPIRED:
            return format_html("The agent went silent{}.", during)
        case Reason.FAILED if data.breaker and not step:  # The broken member's own error says it better.
            return text("The agent failed.")
        case Reason.FAILED:
            return _saying(format_html("The agent failed{}", during), data.said)
        case Reason.HALTED:
            return _why_halted(run, data, during)
        case Reason.DIVERGED:
            replayed, *unasked = data.divergence
            return format_html("The agent went another way after its resume. {}.", divergence(replayed, unasked))
        case Reason.STOPPED:
            return text("A stop refused one of its calls.")
        case Reason.PAUSED:
            return format_html("A person paused the run{}.", during)
        case Reason.HOLD_EXPIRED:
            return _saying("The agent's wait ran out", data.said)
        case Reason.HOLD_FAILED if run.barren_holds >= PATIENCE:
            return _saying(f"The agent waited {run.barren_holds} times in a row, and got nothing done", data.said)
        case Reason.HOLD_FAILED:
            return _saying("The agent could not go on after its wait", data.said)
    if run.pinned:
        return text("A repair changed what this run had ended with.")
    return text("The agent finished with work still open.")


def _why_not_undone(run: Run, data: DiagnosisData) -> SafeString:
    if run.undo_paused:
        return text("A person paused its undos.")
    undo = format_html("The undo of {}", code(data.undo_tool)) if data.undo_tool else "An undo"
    if data.undo_error.startswith(NOT_SENT):
        return format_html("{} was not sent. {}", undo, data.undo_error.removeprefix(NOT_SENT))
    return _saying(format_html("{} failed", undo), data.undo_error)


def _why_halted(run: Run, data: DiagnosisData, during: SafeString) -> SafeString:
    if not (data.attempt and (spent := units.spent(data.attempt))):
        return _saying(format_html("The agent halted{}", during), data.said)
    where = during if during or run.partial_groups or run.broken_groups else " at a safe boundary"
    if data.shortfall and (not data.said or str(data.shortfall) in data.said):  # It only passed that on.
        return format_html("The agent halted{}: {}.", where, data.shortfall)
    return _saying(format_html("The agent halted{}, with {} spent", where, spent), data.said)


def _how_it_stands(run: Run, data: DiagnosisData) -> SafeString:
    if run.partly_undone:
        writes = count(run.compensated + run.standing, "write")
        return text(f"{run.compensated:,} of its {writes} {noun(run.compensated, 'was', 'were')} undone.")
    match run.status:
        case Status.ACTIVE if run.running:
            return text(f"The agent is at work, with {count(run.running, 'step')} running.")
        case Status.ACTIVE:
            return text("The agent is at work.")
        case Status.HELD if run.parked_on:
            return text("The run is parked until a person decides on one of its calls.")
        case Status.HELD:
            return _saying("The agent is waiting", data.said)
        case Status.RESUMING:
            return _how_it_resumes(run, data)
        case Status.COMPENSATING if data.unheard:
            return text("Its undo has not been sent: no executor is listening.")
        case Status.COMPENSATING:
            return text("Undoing stops after the undo in flight." if run.pausing else "Its writes are being undone.")
        case Status.COMPENSATED:
            return text("Every write was undone.")
        case Status.IDLE if run.reason == Reason.WAITING:
            why = f"for the outcome of {count(run.running, 'step')}" if run.running else "to ask a person"
            return text(f"The agent's framework has paused {why}. The run goes on when the agent does.")
        case Status.CLOSED:
            return text("A person accepted the run as it is.")
    if run.from_log:
        return text(f"The log holds {count(run.steps, 'tool call')}.")
    return text("The run finished." if run.status == Status.COMPLETED else "Nothing is open, and more may follow.")


def _how_it_resumes(run: Run, data: DiagnosisData) -> SafeString:
    if data.resume_error is not None:
        return _saying("The run may go on, but its agent could not be started", data.resume_error)
    if run.reason == Reason.NOT_PICKED_UP:
        return text("The run may go on, but no agent has picked it up.")
    if data.attempt and not run.acted:
        how = _UNASKED.get(data.attempt.outcome, "The agent stopped with nothing in doubt")
        return text(f"{how}, so the run goes on by itself when an agent starts it.")
    return text("The run may go on, and waits for an agent to start it.")


def _broken(member: Step, unsettled: Step | None) -> SafeString:
    evidence = queries.head(vars(member)["gist"])
    if member is unsettled and not evidence.get("mismatch"):
        return format_html("That leaves group {} broken.", code(member.group))
    title = f" ({values.line(member.title, 60)})" if member.title else ""
    opening = format_html("Group {} is broken: {}{}", code(member.group), code(member.tool), title)
    if evidence.get("mismatch"):
        return _saying(format_html("{} did not answer as expected", opening), evidence["mismatch"])
    what = "failed" if member.state == State.FAILED else "is in doubt"
    return _saying(format_html("{} {}", opening, what), values.line(evidence.get("error") or ""))


def _at_risk(run: Run, standing: Standing) -> SafeString:
    if run.status == Status.COMPENSATED or not run.steps:
        return text("")
    if standing.paths:
        paths = format_html_join(", ", "{}", ((code(path),) for path in standing.paths))
        share = f"{len(standing.paths)} of {count(standing.files, 'file')}"
        changed = format_html("It changed {}: {}", share, paths)
        rest = _besides(run, count(run.unknown_writes, "more write"))
        return format_html("{}; {}.", changed, joined(rest)) if rest else format_html("{}.", changed)
    stands = text(count(run.standing, "write stands", "writes stand") if run.standing else "No write stands")
    if standing.tools:
        stands = format_html("{} ({})", stands, _tools(Counter(standing.tools)))
    return format_html("{}.", joined([stands, *_besides(run, f"{run.unknown_writes:,}")]))


def _besides(run: Run, unknown: str) -> list[SafeString]:
    ongoing = run.status in (Status.ACTIVE, Status.HELD, Status.RESUMING, Status.IDLE)
    parts = []
    if run.unknown_writes:
        parts.append(format_html("<strong>{} may or may not have happened</strong>", unknown))
    if run.compensating:
        parts.append(text(f"{count(run.compensating, 'more waits', 'more wait')} for an undo's answer"))
    if run.compensated and not (run.partly_undone and run.status != Status.INTERRUPTED):
        parts.append(text(count(run.compensated, "was undone", "were undone")))
    if run.failed and run.from_log:
        parts.append(text(f"the log reports {count(run.failed, 'error')}"))
    elif run.failed:
        parts.append(text(f"{count(run.failed, 'step')} failed"))
    if run.planned and ongoing:
        parts.append(text(f"{count(run.planned, 'step is', 'steps are')} still to come"))
    elif run.planned:
        parts.append(text(f"{count(run.planned, 'step')} never started"))
    return parts


def _advise(run: Run, data: DiagnosisData) -> tuple[SafeString, Move | None]:
    if step := _unsettled(run, data):
        which = "that step" if run.blocking == 1 else f"the {run.blocking:,} steps in doubt"
        then = ", then resume or undo" if run.status == Status.INTERRUPTED else ""
        url = run_url(run, step=step.name) + "#repair"
        return text(f"Settle {which}{then}."), Move("settle", f"Settle step {step.position}", url)
    if data.request:
        url = reverse("approvals", args=[run.project.slug], query={"approval": data.request})
        return text("Approve or deny its call."), Move("request", "Review the request", url)
    if run.status == Status.HELD and run.held_until:
        return format_html("It goes on when released, or needs a person in {}.", until(run.held_until)), None
    agent = code(run.agent) if run.agent else "the agent"
    if run.reason == Reason.NOT_PICKED_UP:
        advice = format_html("Start {}, or check its executor and try again.", agent)
        return advice, Move("resume", "Try again…", run_url(run, "resume"))
    if data.unheard:
        return format_html("Start an executor for {}, and the undo goes by itself.", agent), None
    if run.partly_undone and run.status != Status.INTERRUPTED:
        return _owed(data.owed), None
    return _advise_interrupted(run, data) if run.status == Status.INTERRUPTED else (text(""), None)


def _owed(owed: Owed) -> SafeString:
    sentences = (
        (owed.by_hand, "Still owed: reverse {} by hand, and mark that as a repair."),
        (owed.irreversible, "{} cannot be undone."),
    )
    return format_html_join(" ", "{}", ((format_html(words, _tools(tools)),) for tools, words in sentences if tools))


def _tools(tools: Counter[str]) -> SafeString:
    times = ((code(tool), {1: "", 2: " twice"}.get(n, f" {n:,} times")) for tool, n in list(tools.items())[:FEW])
    return format_html("{}{}", format_html_join(", ", "{}{}", times), " and more" if len(tools) > FEW else "")


def _advise_interrupted(run: Run, data: DiagnosisData) -> tuple[SafeString, Move | None]:
    if run.reason == Reason.RECOVERY_FAILED:
        advice = "Mend the cause and try again: what was undone is not undone twice."
        return text(advice), Move("undo", "Try again…", run_url(run, "undo"))
    if run.undo_paused:
        return text("Go on with the rest of that undo."), Move("undo", "Go on undoing…", run_url(run, "undo"))
    if run.reason == Reason.DIVERGED:
        advice = "A call may have been skipped, or made as well as its fallback. Check, then close, undo or resume."
        return text(advice), None
    resume = Move("resume", "Resume…", run_url(run, "resume"))
    if run.reason == Reason.STOPPED:
        return text("Resume once the stop is lifted."), resume
    if run.reason in (Reason.HOLD_EXPIRED, Reason.HOLD_FAILED):
        return text("Resume once what it waited for has cleared."), resume
    if run.standing and (run.partial_groups or run.broken_groups):
        return text("Resume to finish the work, or undo back to the last safe boundary."), resume
    if run.reason == Reason.HALTED and data.shortfall:
        return text("It is safe to resume, if the next attempt has the budget."), resume
    if run.broken_groups:
        return text("Resume to try it again."), resume
    if run.partly_undone and data.owed.by_hand:
        return format_html("{} Or resume to do the work again.", _owed(data.owed)), resume
    if run.standing:
        return text("Resume to finish the work, or undo it."), resume
    return text("It is safe to resume."), resume
