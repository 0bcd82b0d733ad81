"""What a resume or a compensation would do. An approval is bound to exactly that, by its digest."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from types import MappingProxyType
from typing import Any, Literal

from pydantic import Field

from ledger.core import payload_fields
from ledger.core.answers import Document, optional
from ledger.core.enums import Effect, GroupState, State, Status
from ledger.core.errors import Invalid, Refused
from ledger.core.events import read_id
from ledger.core.json_text import canonical, line, sha256
from ledger.core.state import Run, Step
from ledger.core.unit_of_work import UnitOfWork

SERVES = {
    "resume": (Status.INTERRUPTED, Status.COMPENSATED),
    "compensate": (Status.INTERRUPTED, Status.COMPLETED, Status.CLOSED, Status.IDLE),
}
NO_DEFAULTS: Mapping[str, str] = MappingProxyType({})
REST = "rest"  # A scope that `ledger.decisions` turns into a list of steps.
_UNSAFE = (GroupState.BROKEN, GroupState.PARTIAL)
_SCOPES = '`scope` must be "all", "unsafe", "rest", {"since": STEP} or a list of step ids.'
Kind = Literal["resume", "compensate"]


@dataclass(frozen=True, slots=True)
class PreviewStep:
    step: str
    action: Literal["keep", "run", "undo", "manual", "stays"]  # The first two in a resume, the others in an undo.
    tool: str


@dataclass(frozen=True, slots=True)
class Remark:
    code: str
    detail: str
    step: str = ""


class Preview(Document):
    kind: Kind
    scope: Any = Field(description='"all", "unsafe", {"since": STEP} or a list of step ids.')
    digest: str
    steps: list[PreviewStep] = Field(description="In the order of execution.")
    blockers: list[Remark]
    warnings: list[Remark]
    groups: list[str] = Field(description="Those that a compensation undoes.")
    default_undos: dict[str, str] = Field(description="By step id, the tool that undoes a step that declared no undo.")
    second_person: bool | None = optional("It takes two people's approval.")
    proposed_by: str | None = optional("Who has given the first of those.")


def not_allowed(run: Run, what: str, code: str = "not_allowed") -> Refused:
    last = f" The last to act was {run.decided_by} ({run.decided})." if run.decided_by else ""
    return Refused(code, what + last)


def preview(
    work: UnitOfWork, run: Run, kind: str, scope: Any, *, listening: bool, defaults: Mapping[str, str] = NO_DEFAULTS
) -> Preview:
    """`defaults` is the project's default undo for each tool that has one."""
    if kind not in SERVES:
        raise Invalid("invalid_request", '`kind` must be "resume" or "compensate".')
    if run.status not in SERVES[kind]:
        verb = "resumed" if kind == "resume" else "undone"
        raise not_allowed(run, f"The run is {run.status}. It can be {verb} when it is {' or '.join(SERVES[kind])}.")
    steps = work.outline(run.name)
    warnings: list[Remark] = []
    groups: list[str] = []
    lent: dict[str, str] = {}
    if kind == "resume":
        scope, chosen = "all", steps
        items = [
            PreviewStep(step.name, "keep" if step.state == State.COMMITTED else "run", step.tool)
            for step in steps
            if step.state != State.SKIPPED and not step.blocking
        ]
        blocking = [step for step in steps if step.blocking]
    else:
        scope = read_scope(scope)
        chosen = _chosen(work, run, steps, scope)
        standing = sorted((step for step in chosen if step.stands), key=lambda step: -step.rank)
        lent = _default_undos(work, run, standing, defaults)
        items = [PreviewStep(step.name, _undoing(step, lent), step.tool) for step in standing]
        blocking = _unsettled(steps, chosen)
        groups = sorted({step.group for step in chosen if step.group and (step.stands or _unsafe(work, step))})
        warnings = [*_overwritten(work, run, standing, lent), *_split(steps, standing)]
    blockers = [_blocker(step) for step in blocking]

    # The last move of the run is in it, so that one preview can never be approved twice.
    seen = [(step.name, step.changed_seq, step.undo_seq) for step in chosen]
    remarks = [(remark.code, remark.step) for remark in blockers + warnings]
    actions = [item.action for item in items]
    digest = sha256(canonical([run.name, run.status_seq, kind, scope, seen, actions, lent, remarks]))
    if not listening and (kind == "resume" or any(item.action == "undo" for item in items)):
        who = f"for {run.agent}" if run.agent else "for this run, which names no agent"
        then = "Start the agent yourself after approving." if kind == "resume" else "The undos will wait for one."
        warnings.append(Remark("no_executor", f"No executor is listening {who}. {then}"))
    two = kind == "compensate" and work.settings.second_person
    return Preview(
        kind="resume" if kind == "resume" else "compensate",
        scope=scope,
        digest=digest,
        steps=items,
        blockers=blockers,
        warnings=warnings,
        groups=groups,
        default_undos=lent,
        second_person=two,
        proposed_by=run.proposed_by if two and run.proposed_digest == digest else None,
    )


def read_scope(scope: Any) -> Any:
    try:
        if scope is None or scope in ("all", "unsafe", REST):
            return scope or "all"
        if isinstance(scope, list):
            return sorted({read_id(name) for name in scope})
        if isinstance(scope, dict) and set(scope) == {"since"}:
            return {"since": read_id(scope["since"])}
    except ValueError:
        pass
    raise Invalid("invalid_request", _SCOPES)


def _chosen(work: UnitOfWork, run: Run, steps: list[Step], scope: Any) -> list[Step]:
    if scope == "all":
        return steps
    if scope == "unsafe":
        return [step for step in steps if _unsafe(work, step)]
    by_name = {step.name: step for step in steps}
    for name in scope if isinstance(scope, list) else [scope["since"]]:
        if name not in by_name:
            raise Invalid("invalid_request", f"`scope` names step {name}, which run {run.name} does not have.")
    if isinstance(scope, list):
        return [by_name[name] for name in scope]
    return [step for step in steps if step.rank >= by_name[scope["since"]].rank]


def _unsafe(work: UnitOfWork, step: Step) -> bool:
    return bool(step.group) and work.group(step.run, step.group).state in _UNSAFE


def _default_undos(work: UnitOfWork, run: Run, standing: list[Step], defaults: Mapping[str, str]) -> dict[str, str]:
    loaded = work.load_steps(run.name, [step.name for step in standing if step.tool in defaults and not step.has_undo])
    return {step.name: undo for step in loaded if (undo := default_undo(step, defaults))}


def default_undo(step: Step, defaults: Mapping[str, str]) -> str:
    """A default undo gets the step's arguments, so it is no use where those were not kept whole."""
    bare = step.effect == Effect.WRITE and not step.has_undo and step.tool in defaults
    return defaults[step.tool] if bare and payload_fields.is_whole(payload_fields.declared(step).get("args")) else ""


def _undoing(step: Step, lent: Mapping[str, str]) -> Literal["undo", "manual", "stays"]:
    if step.effect == Effect.IRREVERSIBLE:
        return "stays"
    return "undo" if step.has_undo or step.name in lent else "manual"


def _unsettled(steps: list[Step], chosen: list[Step]) -> list[Step]:
    """Nothing undoes an effect whose outcome, or whose earlier undo's outcome, is unknown."""
    writes = {step.name for step in chosen if step.is_write}
    return [
        step
        for step in steps
        if (step.name in writes or step.undoes in writes)
        and (step.disputed or step.state in (State.ORPHANED, State.RUNNING))
    ]


def _blocker(step: Step) -> Remark:
    if step.disputed:
        return Remark("disputed", f"Evidence about {step.tool} conflicts. Settle it first.", step.name)
    if step.state == State.RUNNING:
        return Remark("running", f"{step.tool} is still running. Wait for its receipt.", step.name)
    return Remark("orphaned", f"{step.tool} may or may not have happened. Settle it first.", step.name)


def _overwritten(work: UnitOfWork, run: Run, standing: list[Step], lent: Mapping[str, str]) -> Iterator[Remark]:
    if not any(step.resource for step in standing):
        return
    undone = {step.name for step in standing if _undoing(step, lent) == "undo"}
    latest: dict[str, Step] = {}
    for other in sorted(work.store.later_writes(run.name), key=lambda step: step.granted_at or 0):
        if other.run != run.name or other.name not in undone:
            latest[other.resource] = other
    for step in standing:
        later = latest.get(step.resource)
        if later and (later.granted_at or 0) > (step.granted_at or 0) and step.effect != Effect.IRREVERSIBLE:
            who = f"A later {later.tool} in this run" if later.run == run.name else f"Later, run {later.run}"
            yield Remark("later_write", f"{who} wrote the same resource. The undo may overwrite that.", step.name)


def _split(steps: list[Step], standing: list[Step]) -> Iterator[Remark]:
    chosen = {step.name for step in standing}
    touched = {step.group for step in standing if step.group}
    left: dict[str, list[str]] = {}
    for step in steps:
        if step.stands and step.group in touched and step.name not in chosen:
            left.setdefault(step.group, []).append(step.tool)
    for group, tools in left.items():
        yield Remark(
            "splits_group", f"This splits the all-or-nothing group {group}: {line(', '.join(tools))} will stay."
        )
