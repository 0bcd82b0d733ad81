"""What a fresh context needs to know about a run: what is done, what is unknown, what is left, and why it stopped."""

from typing import Any

from django.db.models import Case, QuerySet, When
from pydantic import Field, SkipValidation

from ledger.core import long_values
from ledger.core.enums import ApprovalState, Effect, Reason, State, Status
from ledger.core.json_text import Json, dumps, line
from ledger.core.protocol.answers import Document, Go
from ledger.core.state import Attempt
from ledger.db.tables import ATTEMPTS
from ledger.models import Event, Run, Step
from ledger.models.projections import IN_DOUBT, UNDER_WAY, in_state
from ledger.reads import approvals, queries, serializers
from ledger.reads.serializers import MOST_LISTED

LARGEST_TEXT = 8192  # Of a step's declaration or outcome. Larger ones are left out, to be fetched one by one.
_OMITTED = '{"omitted":true}'
QUOTED_CHECKPOINT = 400  # Characters of it in the paragraph.
_NAMED = 12  # Steps of each list that the paragraph names.
_NOTES = 20
_APPROVED = 20  # Each comes with its whole arguments.
_ENDINGS = {
    "lease_expired": "went silent, and its lease lapsed",
    "failed": "failed",
    "halted": "halted",
    "paused": "was paused by an operator",
    "handoff": "handed the run over",
    "held": "was held",
    "ok": "finished with work still open",
}


class BriefNote(Document):
    type: str
    actor: str
    step: str | None
    text: str
    at: serializers.Time


class Brief(Document):
    run: str
    status: Status
    attempt: int | None
    turn: str | None
    done: SkipValidation[list[serializers.Step]]
    unknown: SkipValidation[list[serializers.Step]]
    undone: SkipValidation[list[serializers.Step]]
    remaining: SkipValidation[list[serializers.Step]]
    totals: dict[str, int] = Field(description=f"Of the four lists, each of which holds at most {MOST_LISTED} steps.")
    approved: SkipValidation[list[approvals.ApprovalRequest]] = Field(
        description="Calls to be made with just these `args`."
    )
    checkpoint: Any
    notes: list[BriefNote]
    why: str | None = Field(description="Why the run stopped or waited.")
    text: str = Field(description="The same, as a paragraph for a prompt.")


class Started(Go):
    brief: SkipValidation[Brief]

    fields = Document.fields  # It is not flat.


def brief(run: Run) -> Json:
    counted = {
        "done": run.committed,
        "unknown": run.running + run.orphaned + run.compensating,
        "undone": run.compensated,
        "remaining": run.planned + run.failed,
    }
    chosen = _chosen(run) if run.blocking or any(counted.values()) else {}  # Most starts are of new runs.
    lists = {name: _listed(chosen[name]) if count or run.blocking else [] for name, count in counted.items()}
    totals = {name: len(lists[name]) if len(lists[name]) < MOST_LISTED else chosen[name].count() for name in lists}
    for name in ("done", "undone"):
        lists[name].sort(key=lambda step: step.position)

    attempts = [one for number in (run.attempt, run.attempt - 1) if (one := ATTEMPTS.one(run.pk, number))]
    why = _why(run, attempts)
    checkpoint = (queries.content(run, run.checkpoint_seq) or {}).get("state")
    notes, approved = _notes(run), _approved(run)
    return Brief.of(
        {name: _documents(listed) if listed else [] for name, listed in lists.items()},
        run=run.name,
        status=run.status,
        attempt=run.attempt or None,
        turn=(attempts[0].turn or None) if attempts else None,
        totals=totals,
        approved=approved,
        checkpoint=checkpoint,
        notes=notes,
        why=why,
        text=" ".join([_text(lists, totals, why, checkpoint, notes), *map(_leave, approved[:_NAMED])]),
    )


def _listed(steps: QuerySet[Step]) -> list[Step]:
    trimmed = steps.defer("declaration").annotate(asked=queries.at_most("declaration", LARGEST_TEXT, _OMITTED))
    listed: list[Step] = []
    for step in trimmed[:MOST_LISTED]:
        step.declaration = step.asked
        for column in ("declaration", "evidence"):
            if long_values.length(step, column) > LARGEST_TEXT:
                setattr(step, column, _OMITTED)
        listed.append(step)
    return listed


def _documents(listed: list[Step]) -> list[Json]:
    found = serializers.steps(listed)
    for step, document in zip(listed, found, strict=True):
        if step.reused and len(dumps(document["result"])) > LARGEST_TEXT:
            document.update(result=None, omitted=True)
    return found


def _chosen(run: Run) -> dict[str, QuerySet[Step]]:
    steps = Step.objects.filter(run=run)
    settled = steps.filter(disputed=False)
    reads_last = Case(When(effect=Effect.READ, then=1), default=0)
    return {
        "done": settled.filter(state=State.COMMITTED).order_by(reads_last, "-rank"),
        "unknown": steps.filter(IN_DOUBT | UNDER_WAY, watched=True).order_by("-blocking", "position"),
        "undone": settled.filter(in_state(State.COMPENSATED)).order_by("-rank"),
        "remaining": settled.filter(in_state(State.PLANNED, State.FAILED)).order_by("state", "position"),
    }


def _why(run: Run, attempts: list[Attempt]) -> str | None:
    ended = next((attempt for attempt in attempts if attempt.outcome), None)
    if ended is None or ended.outcome not in _ENDINGS or run.status == Status.COMPLETED:
        return None
    who = f"Attempt {ended.number}" if ended.number else "The agent"
    why = f"{who} {_ENDINGS[ended.outcome]} ({ended.outcome})"
    if ended.outcome == "held" and ended.ended_at:
        until = run.status_at if run.status != Status.HELD else run.updated_at
        why = f"{who} was held" + (
            f" for {max(1, round(until - ended.ended_at)):,} s" if until > ended.ended_at else ""
        )
    why += f": {ended.said.rstrip('.')}." if ended.said else "."
    if run.reason in (Reason.HOLD_EXPIRED, Reason.HOLD_FAILED, Reason.RECOVERY_FAILED, Reason.STOPPED):
        why += f" The run is interrupted ({run.reason})."
    return why


def _approved(run: Run) -> list[Json]:
    if not run.approval_due:
        return []
    unused = approvals.of(run.project).filter(run=run, open=True, state=ApprovalState.APPROVED)
    return approvals.documents(list(unused.order_by("asked_seq")[:_APPROVED]))


def _leave(approval: Json) -> str:
    args = line(approval["args"], LARGEST_TEXT)
    return (
        f"A person has approved {approval['tool']}, which is still to be called, with exactly these arguments: {args}"
    )


def _notes(run: Run) -> list[BriefNote]:
    """Those that operators marked for the agent. Whatever else they wrote is for people."""
    if run.seq <= 1:
        return []
    events = Event.objects.filter(run=run, milestone=True, type="note", record__contains='"for_agent":true')
    return [
        BriefNote(type=one.type, actor=one.actor, step=one.step, text=one.content["reason"], at=one.recorded_at)
        for one in reversed(queries.entries(events.order_by("-seq")[:_NOTES]))
        if one.content
    ]


def _text(
    lists: dict[str, list[Step]], totals: dict[str, int], why: str | None, checkpoint: object, notes: list[BriefNote]
) -> str:
    leads = {
        "done": "Already done, do not repeat",
        "unknown": "Outcome unknown, do not assume either way",
        "undone": "Done and then undone",
        "remaining": "Still to do",
    }
    sentences = [why] if why else []
    for name, lead in leads.items():
        if listed := lists[name]:
            if name == "done":  # Writes matter most, and then what is recent.
                kept = sorted(listed, key=lambda step: (step.effect == Effect.READ, -step.rank))[:_NAMED]
                listed = sorted(kept, key=lambda step: step.rank)
            named = [_named(step) for step in listed[:_NAMED]]
            more = f"; and {totals[name] - len(named):,} more" if totals[name] > len(named) else ""
            sentences.append(f"{lead}: {'; '.join(named)}{more}.")
    if checkpoint is not None:
        sentences.append(f"Last checkpoint: {line(checkpoint, QUOTED_CHECKPOINT)}")
    sentences += (f"{note.actor} said: {line(note.text, 200)}" for note in notes[-3:])
    return " ".join(sentences) or "Nothing has been done in this run yet."


def _named(step: Step) -> str:
    failed = ", which failed" if step.state == State.FAILED else ""
    return f"{step.tool} ({line(step.title, 60) or step.name}){failed}"
