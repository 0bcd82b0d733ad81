"""A report's tables of steps: what stands, what is unknown, what was undone and what was not done."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from django.db.models import Count, Q, QuerySet
from django.db.models.functions import Left

from dashboard.report.document import (
    Block,
    Piece,
    Section,
    Text,
    code,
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
from ledger.core.enums import Effect, State, Verdict
from ledger.core.plurals import count
from ledger.models import Run, Step
from ledger.models.projections import IN_DOUBT, UNDER_WAY
from ledger.reads import queries

MOST_STEPS = 100
MOST_TOOLS = 12
_HEAD = 2_000  # Characters read of a step's texts.


@dataclass(frozen=True)
class Kind:
    title: str
    steps: Q
    one: str
    many: str
    none: str
    when: str
    remark: Callable[[Step, Run], Piece]


def _standing(step: Step, run: Run) -> Piece:
    undo = "can be undone" if step.has_undo or step.default_undo else "no undo declared"
    found = "confirmed by a person" if step.repaired else "confirmed by a probe" if step.verdict else ""
    flags = [flag.replace("_", " ") for flag in step.flags if flag in ("unplanned", "changed", "late", "stale")]
    return listed(["irreversible" if step.effect == Effect.IRREVERSIBLE else undo, found, *flags])


def _unknown(step: Step, run: Run) -> Piece:
    look = step_queries.look(step)
    why = look.meaning if step.disputed else labels.WHY_ORPHANED.get(step.reason, look.meaning)
    return text(state(look), ": ", why[0].lower(), why[1:].removesuffix("."), _error(step))


def _undone(step: Step, run: Run) -> Piece:
    return "by hand, as a person recorded" if step.verdict == Verdict.UNDONE else "by its undo"


def _not_done(step: Step, run: Run) -> Piece:
    if step.reused:
        return text("done already by ", code(step.source_run), ", so not repeated")
    if step.state == State.PLANNED:
        return "never started"
    found = ", as a person found" if step.repaired else ", as a probe found" if step.verdict else ""
    unproven = ", says the log, which does not prove that nothing changed"
    logged = step.state == State.FAILED and run.from_log
    return text(state(step_queries.look(step)), found or (unproven if logged else ""), _error(step))


_SURE = Q(disputed=False)
_UNDONE = _SURE & Q(state=State.COMPENSATED)
_NOT_DONE = _SURE & (Q(state__in=(State.FAILED, State.PLANNED, State.SKIPPED)) | Q(state=State.COMMITTED, reused=True))
STANDS = Kind(
    "What stands", _SURE & Q(stands=True), "write stands", "writes stand", "No write stands", "Called at", _standing
)
UNKNOWN = Kind(
    "What is unknown",
    IN_DOUBT | UNDER_WAY,
    "outcome is unknown",
    "outcomes are unknown",
    "Nothing is unknown",
    "Called at",
    _unknown,
)
UNDONE = Kind(
    "What was undone", _UNDONE, "write was undone", "writes were undone", "Nothing was undone", "Undone at", _undone
)
NOT_DONE = Kind(
    "What was not done",
    _NOT_DONE,
    "step was not done",
    "steps were not done",
    "No step failed or was left out",
    "",
    _not_done,
)
KINDS = (STANDS, UNKNOWN, UNDONE, NOT_DONE)


def tally(subject: Subject) -> dict[str, int]:
    """By each kind's title."""
    counts = {f"kind_{place}": Count("name", filter=kind.steps) for place, kind in enumerate(KINDS)}
    found = Step.objects.filter(run__in=list(subject.by_id)).aggregate(**counts)
    return {kind.title: found[name] for kind, name in zip(KINDS, counts, strict=True)}


def sentence(kind: Kind, total: int) -> str:
    return count(total, kind.one, kind.many) if total else kind.none


def section(subject: Subject, kind: Kind, total: int) -> Section:
    if not total:
        return Section(kind.title, (say(kind.none, "."),))
    found = Step.objects.filter(kind.steps, run__in=list(subject.by_id))
    by_tool = found.values_list("tool").annotate(times=Count("name")).order_by("-times", "tool")
    shown = _first(found)
    head = ("Run", "Step", "Tool", "On", kind.when, "Remarks")
    blocks: list[Block] = [
        say(sentence(kind, total), ": ", tools(list(by_tool[:MOST_TOOLS]), total), "."),
        table(head, (_row(subject, kind, step) for step in shown)),
        *left_out(total, len(shown), "steps", "They are counted above, and the export has them all."),
    ]
    return Section(kind.title, tuple(blocks))


def tools(commonest: Sequence[tuple[str, int]], total: int) -> Text:
    others = total - sum(times for _, times in commonest)
    named: list[Piece] = [text(code(tool), f" × {times:,}" if times > 1 else "") for tool, times in commonest]  # noqa: RUF001
    return listed([*named, f"and {others:,} with other tools" if others else ""])


def _first(found: QuerySet[Step]) -> list[Step]:
    texts = {"its_key": Left("key_text", _HEAD), "its_resource": Left("resource_text", _HEAD)}
    light = found.defer(*step_queries.TEXTS).annotate(gist=Left("evidence", _HEAD), **texts)
    return list(light.order_by("run_id", "rank")[:MOST_STEPS])


def _row(subject: Subject, kind: Kind, step: Step) -> list[Piece]:
    run, texts = subject.by_id[step.run_id], vars(step)
    target = texts["its_resource"] or texts["its_key"]
    on = values.line(step.title, 100) or (code(target, 100) if target else "")
    at = step.changed_at if kind is UNDONE else step.started_at or step.granted_at or step.changed_at
    name = "" if subject.single else code(run.name)
    return [name, str(step.position), code(step.tool), on, moment(at) if kind.when else "", kind.remark(step, run)]


def _error(step: Step) -> str:
    evidence = queries.head(vars(step)["gist"])
    said = evidence.get("mismatch") or evidence.get("error")
    return f" · {quoted(said, 160)}" if said else ""
