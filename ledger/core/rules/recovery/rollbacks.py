"""A rollback's plan, and each run's part in it."""

import hashlib
from collections.abc import Container, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace

from ledger.core.enums import Progress
from ledger.core.json_text import Json, canonical
from ledger.core.resource_steps import ResourceStore
from ledger.core.rules.recovery import compensation, decisions, planner, previews
from ledger.core.rules.recovery.planner import Defaults, Pace, Write
from ledger.core.rules.recovery.previews import Preview, Remark, Reviewed
from ledger.core.rules.resources import reference
from ledger.core.state import Item, Run, Step
from ledger.core.unit_of_work import UnitOfWork

_LANES = ("resource_lane", "resource_stage", "tool_lane", "tool_stage")


@dataclass(frozen=True, slots=True)
class Part:
    run: str
    status_seq: int  # With `erased_seq`, as the plan found them.
    erased_seq: int
    writes: list[Write]
    preview: Preview | None = None  # The run's own, if that is what was approved.

    @property
    def takes_part(self) -> bool:
        return self.preview is not None or any(write.action != "blocked" for write in self.writes)


@dataclass(frozen=True, slots=True)
class Plan:
    writes: list[Write]  # In an order in which they could be undone.
    parts: list[Part]
    digest: str


def plan(store: ResourceStore, parts: list[Part], overwrite: Container[str] = (), pace: Pace = iter) -> Plan:
    """`overwrite` has the "run/step" of each write that is to be undone over later ones."""
    writes = [write for part in parts for write in part.writes]
    writes = planner.plan(store, writes, lambda write: write.reference in overwrite, pace)
    for part in parts:
        part.writes.sort(key=lambda write: write.position)
    parts = sorted(parts, key=lambda part: part.writes[0].position if part.writes else 0)
    # Each run's last move is in it, so that one plan can never be approved twice.
    covered = hashlib.sha256(canonical([(one.run, one.status_seq) for one in parts if one.takes_part]).encode())
    for write in pace(writes):
        covered.update(canonical(write.covered).encode())
    return Plan(writes, parts, covered.hexdigest())


def writes_of(
    steps: Iterable[Step],
    runs: Mapping[str, str],
    doubted: Container[str],
    defaults: Defaults,
    from_logs: Container[str] = (),
) -> list[Write]:
    """`runs` has each run's status, and `doubted` the "run/step" of the writes whose agent's own undo is in doubt."""
    return [
        planner.write_of(
            step.run, step, runs[step.run], defaults, step.run in from_logs, undo_in_doubt=reference(step) in doubted
        )
        for step in steps
        if planner.is_candidate(step)
    ]


def part_of(reviewed: Reviewed) -> Part:
    """For a run whose own preview was approved among others. It overwrites nothing."""
    alone: Json = {"over": 0.0, "because": ""} | dict.fromkeys(_LANES, 0)
    run, writes = reviewed.run, [replace(write, **alone) for write in reviewed.writes]
    return Part(run.name, run.status_seq, run.erased_seq, writes, reviewed.preview)


def shown(part: Part, digest: str = "") -> Preview:
    """The run's share of a plan, as its chain keeps it."""
    if not part.preview:
        return _preview(part, digest)
    left = [write for write in part.writes if write.action == "overwritten"]
    warnings = [remark for remark in part.preview.warnings if remark.code not in ("later_write", "overlap")]
    warnings += previews.overwriting(part.writes)
    warnings += [Remark("later_write", f"{planner.WHY[write.why]} It is left alone.", write.step) for write in left]
    return part.preview.model_copy(update={"steps": previews.listed(part.writes), "warnings": warnings})


def join(work: UnitOfWork, rollback: str, part: Part, actor: str, reason: str, facts: Json) -> int:
    """Gives the run the approval, and returns its `seq`. That is 0 if the run is blocked, or has changed."""
    run = work.run(part.run)
    draft = decisions.begin(work, run, "recovery", actor, reason)
    joins = part.takes_part and _is_unchanged(work, run, part)
    for item in items(rollback, part, draft.seq if joins else 0):
        if item.open and not joins:
            item.progress, item.open, item.why, item.because = Progress.STOPPED, False, "changed", ""
        work.add_item(item)
    if not joins:
        return 0
    preview = shown(part, facts["digest"])
    draft.content["preview"] = preview.fields()
    draft.facts.update(facts, kind="compensate", rollback=rollback, digest=preview.digest)
    if preview.proposed_by:
        draft.facts["confirms"] = run.proposed_seq
    compensation.begin(draft, part.writes, preview.groups, rollback)
    return decisions.decided(draft, "compensate")


def items(rollback: str, part: Part, approved_seq: int = 0) -> Iterator[Item]:
    for write in part.writes:
        about = rollback, write.position, write.step, write.tool, write.action, approved_seq
        item = Item(part.run, f"{rollback} {write.step}", *about, why=write.why, because=write.because)
        for name in _LANES:
            setattr(item, name, getattr(write, name))
        if write.action != "undo":
            item.progress, item.open = Progress.LEFT, False
        yield item


def _is_unchanged(work: UnitOfWork, run: Run, part: Part) -> bool:
    seen = {write.step: write.seen for write in part.writes if write.action == "undo"}
    steps = work.load_steps(run.name, seen)
    is_as_it_was = (run.status_seq, run.erased_seq) == (part.status_seq, part.erased_seq)
    return is_as_it_was and all(planner.seen(step) == seen[step.name] for step in steps)


def _preview(part: Part, digest: str) -> Preview:
    return Preview(
        kind="compensate",
        scope=sorted(write.step for write in part.writes),
        digest=digest,
        steps=previews.listed(part.writes),
        blockers=[],
        warnings=list(previews.overwriting(part.writes)),
        groups=sorted({write.group for write in part.writes if write.group and write.action == "undo"}),
        default_undos=previews.default_tools(part.writes),
    )
