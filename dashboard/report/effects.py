"""A report's tables of steps: what stands, what is unknown, what was undone and what was not done."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from django.db.models import Count, Q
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
from ledger.core import long_values
from ledger.core import state as facts
from ledger.core.enums import Effect, State
from ledger.core.plurals import count
from ledger.models import Run, Step
from ledger.models.projections import IN_DOUBT, UNDER_WAY
from ledger.reads import queries, step_history
from ledger.reads.step_history import Undo

MOST_STEPS = 100
MOST_TOOLS = 12

_SURE = Q(disputed=False)
_NOT_DONE = _SURE & (Q(state__in=(State.FAILED, State.PLANNED, State.SKIPPED)) | Q(state=State.COMMITTED, reused=True))
_UNDONE_BY = {"undo": "by its undo", "hand": "by hand, as a person recorded", "agent": "by the agent itself"}


class Row(NamedTuple):
    run: int
    step: facts.Step
    at: float | None
    remark: Piece


class Found(NamedTuple):
    by_tool: Counter[str]
    rows: list[Row]  # The first of them.


@dataclass(frozen=True)
class Kind:
    title: str
    one: str
    many: str
    none: str
    when: str
    find: Callable[[Subject], Found]


def _standing(subject: Subject) -> Found:
    by_tool, steps = _steps(subject, _SURE & Q(stands=True))
    names: dict[int, list[str]] = defaultdict(list)
    for step in steps:
        names[step.run_id].append(step.name)
    undone_runs = [run for run in map(subject.by_id.__getitem__, names) if run.undo_seq]
    left = {run.pk: step_history.left_standing(run, names[run.pk]) for run in undone_runs}

    def remark(step: Step, run: Run) -> Piece:
        found = "confirmed by a person" if step.repaired else "confirmed by a probe" if step.verdict else ""
        flags = [flag for flag in step.flags if flag in ("unplanned", "changed", "late", "stale", "ungated")]
        why = "" if step.effect == Effect.IRREVERSIBLE else left.get(run.pk, {}).get(step.name, "")
        again = "made again after it was undone" if (run.pk, step.name) in subject.undone_steps else ""
        return listed([listed([again, _way_back(subject, step, run), found, *flags]), why], " · ")

    return Found(by_tool, _rows(subject, steps, remark))


def _way_back(subject: Subject, step: Step, run: Run) -> str:
    if step.effect == Effect.IRREVERSIBLE:
        return "irreversible"
    if step.has_undo:
        return "has an undo"
    if step.declared_seq < run.erased_seq:
        return "erased, with any undo that it had"
    return "has a default undo" if step.tool in subject.default_undos else "no undo declared"


def _unknown(subject: Subject) -> Found:
    def remark(step: Step, run: Run) -> Piece:
        look = step_queries.look(step)
        why = look.meaning if step.disputed else labels.WHY_ORPHANED.get(step.reason, look.meaning)
        return text(state(look), ": ", why[0].lower(), why[1:].removesuffix("."), _error(step))

    by_tool, steps = _steps(subject, IN_DOUBT | UNDER_WAY)
    return Found(by_tool, _rows(subject, steps, remark))


def _undone(subject: Subject) -> Found:
    undos, shown = subject.undos, subject.undos[:MOST_STEPS]
    steps = Step.objects.filter(run__in={undo.run for undo in undos}).values_list("run", "name", "tool")
    tools_of = {(run, name): tool for run, name, tool in steps.iterator()}
    then = step_history.as_of(subject.project, [(undo.run, undo.step, undo.seq) for undo in shown])
    rows = [Row(undo.run, then[undo.run, undo.step, undo.seq], undo.at, _how_undone(undo)) for undo in shown]
    return Found(Counter(tools_of.get((undo.run, undo.step), "") for undo in undos), rows)


def _how_undone(undo: Undo) -> Text:
    rollback = text("in the rollback ", code(undo.rollback)) if undo.rollback else ""
    again = f"called again at {moment(undo.called_again.at)}" if undo.called_again else ""
    return listed([_UNDONE_BY[undo.by], rollback, again])


def _not_done(subject: Subject) -> Found:
    def remark(step: Step, run: Run) -> Piece:
        again = "after it was undone: " if (run.pk, step.name) in subject.undone_steps else ""
        if step.reused:
            return text(again, "done already by ", code(step.source_run), ", so not repeated")
        if step.state == State.PLANNED:
            return text(again, "not started again" if step.tries else "never started")
        found = ", as a person found" if step.repaired else ", as a probe found" if step.verdict else ""
        unproven = ", says the log, which does not prove that nothing changed"
        logged = step.state == State.FAILED and run.from_log
        return text(again, state(step_queries.look(step)), found or (unproven if logged else ""), _error(step))

    by_tool, steps = _steps(subject, _NOT_DONE)
    return Found(by_tool, _rows(subject, steps, remark))


STANDS = Kind("What stands", "write stands", "writes stand", "No write stands", "Called at", _standing)
UNKNOWN = Kind(
    "What is unknown", "outcome is unknown", "outcomes are unknown", "Nothing is unknown", "Called at", _unknown
)
UNDONE = Kind("What was undone", "write was undone", "writes were undone", "Nothing was undone", "Undone at", _undone)
NOT_DONE = Kind(
    "What was not done", "step was not done", "steps were not done", "No step failed or was left out", "", _not_done
)
KINDS = (STANDS, UNKNOWN, UNDONE, NOT_DONE)


def sentence(kind: Kind, found: Found) -> str:
    return count(found.by_tool.total(), kind.one, kind.many) if found.rows else kind.none


def section(subject: Subject, kind: Kind, found: Found) -> Section:
    if not found.rows:
        return Section(kind.title, (say(kind.none, "."),))
    rows = (
        [
            "" if subject.single else code(subject.by_id[row.run].name),
            str(row.step.position),
            code(row.step.tool),
            target(row.step),
            moment(row.at) if kind.when and row.at else "",
            row.remark,
        ]
        for row in found.rows
    )
    rest = "They are counted above, and the export has them all."
    blocks: list[Block] = [
        say(sentence(kind, found), ": ", tools(found.by_tool), "."),
        table(("Run", "Step", "Tool", "On", kind.when, "Remarks"), rows),
        *left_out(found.by_tool.total(), len(found.rows), "steps", rest),
    ]
    return Section(kind.title, tuple(blocks))


def tools(counted: Counter[str]) -> Text:
    commonest = sorted(counted.items(), key=lambda pair: (-pair[1], pair[0]))[:MOST_TOOLS]
    others = counted.total() - sum(times for _, times in commonest)
    named: list[Piece] = [text(code(tool), f" × {times:,}" if times > 1 else "") for tool, times in commonest]  # noqa: RUF001
    return listed([*named, f"and {others:,} with other tools" if others else ""])


def target(step: facts.Step) -> Piece:
    named = step.resource_text or step.key_text
    return values.line(step.title, 100) or (code(named, 100) if named else "")


def _steps(subject: Subject, chosen: Q) -> tuple[Counter[str], Sequence[Step]]:
    found = Step.objects.filter(chosen, run__in=list(subject.by_id))
    light = found.defer("declaration", "evidence", "trail", "after").annotate(
        gist=Left("evidence", long_values.LONGEST)
    )
    by_tool = Counter(dict(found.values_list("tool").annotate(Count("name")).order_by()))
    return by_tool, list(light.order_by("run_id", "rank")[:MOST_STEPS])


def _rows(subject: Subject, steps: Iterable[Step], remark: Callable[[Step, Run], Piece]) -> list[Row]:
    return [
        Row(one.run_id, one, one.started_at or one.granted_at or one.changed_at, remark(one, subject.by_id[one.run_id]))
        for one in steps
    ]


def _error(step: Step) -> str:
    evidence = queries.head(vars(step)["gist"])
    said = evidence.get("mismatch") or evidence.get("error")
    return f" · {quoted(said, 160)}" if said else ""
