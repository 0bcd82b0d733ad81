"""What a resume or a compensation would do. An approval is bound to exactly that, by its digest."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from types import MappingProxyType
from typing import Any, Literal, NamedTuple

from pydantic import Field

from ledger.core import long_values, payload_fields
from ledger.core.enums import GroupState, Reason, State, Status
from ledger.core.errors import Invalid, Refused
from ledger.core.json_text import Json, canonical, line, sha256
from ledger.core.plurals import count
from ledger.core.protocol.answers import Document, optional
from ledger.core.protocol.events import read_id
from ledger.core.requests import values_of_run
from ledger.core.rules import runs
from ledger.core.rules.recovery import planner
from ledger.core.rules.recovery.planner import Defaults, Write
from ledger.core.state import Run, Step
from ledger.core.store import Store
from ledger.core.unit_of_work import UnitOfWork

SERVES = {
    "resume": (Status.INTERRUPTED, Status.COMPENSATED),
    "compensate": planner.UNDOABLE,
}
NO_DEFAULTS: Defaults = MappingProxyType({})
REST = "rest"  # A scope that `ledger.decisions` turns into a list of steps.
_MOST_CALLS, _LONGEST_CALL = 1_000, 4_000  # Whose arguments a resume shows and records; characters.
_UNSAFE = (GroupState.BROKEN, GroupState.PARTIAL)
_SCOPES = '`scope` must be "all", "unsafe", "rest", {"since": STEP} or a list of step ids.'
_DEFERRED = "was handed over, and has no outcome yet. The agent cannot make it again."
OVERLAP = "Nothing tells which landed first, so check the resource once they are undone."
# After the digest of a first approval that was given for many runs, and that leaves overwritten writes alone.
LEAVING = " leaving"
Kind = Literal["resume", "compensate"]


@dataclass(frozen=True, slots=True)
class PreviewStep:
    step: str
    action: Literal["keep", "run"] | planner.Action  # The first two in a resume, the others in an undo.
    tool: str
    call: Json | None = None  # The undo, or in a resume the call as it was last declared.
    detail: str | None = None  # Why it is not undone.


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
    request: Json | None = optional("The HTTP request that a resume sends.")
    second_person: bool | None = optional("It takes two people's approval.")
    proposed_by: str | None = optional("Who has given the first of those.")


def not_allowed(run: Run, what: str, code: str = "not_allowed") -> Refused:
    act = "undo" if run.decided == "compensate" else run.decided
    last = f" The last to act was {run.decided_by} ({act})." if run.decided_by else ""
    return Refused(code, what + last)


def serves(run: Run, kind: str) -> bool:
    """A resume that no agent picked up can be approved again, which sends it again."""
    return run.status in SERVES[kind] or (kind == "resume" and run.reason == Reason.NOT_PICKED_UP)


class Reviewed(NamedTuple):
    preview: Preview
    writes: list[Write]  # Of a compensation. Approving it for this run alone overwrites whatever it warns of.
    run: Run


def review(
    work: UnitOfWork, run: Run, kind: str, scope: Any, *, listening: bool, defaults: Defaults = NO_DEFAULTS
) -> Reviewed:
    if kind not in SERVES:
        raise Invalid("invalid_request", '`kind` must be "resume" or "compensate".')
    if not serves(run, kind):
        verb = "resumed" if kind == "resume" else "undone"
        *some, last = SERVES[kind]
        raise not_allowed(run, f"The run is {run.status}. It can be {verb} when it is {', '.join(some)} or {last}.")
    steps = work.outline(run.name)
    warnings: list[Remark] = []
    groups: list[str] = []
    writes: list[Write] = []
    request = runs.resume_request(work, run) if kind == "resume" else None
    if kind == "resume":
        scope, chosen = "all", steps
        items = list(_resumed(work, run, [step for step in steps if not step.deferred]))
        warnings = [Remark("deferred", f"{step.tool} {_DEFERRED}", step.name) for step in steps if step.deferred]
        blocking = [step for step in steps if step.blocking]
    else:
        scope = read_scope(scope)
        chosen = _chosen(work, run, steps, scope)
        standing = work.load_steps(run.name, [step.name for step in chosen if step.stands and not step.disputed])
        writes = [planner.write_of(run.name, step, run.status, defaults, run.from_log) for step in work.whole(standing)]
        writes = planner.plan(work.store, writes, lambda write: True)
        items = listed(writes)
        blocking = _unsettled(steps, chosen)
        groups = sorted({step.group for step in chosen if step.group and (step.stands or _unsafe(work, step))})
        warnings = [*overwriting(writes), *_split(steps, [step for step in chosen if step.stands])]
    blockers = [_blocker(step) for step in blocking]

    # The last move of the run is in it, so that one preview can never be approved twice.
    seen = [(step.name, step.changed_seq, step.undo_seq, step.declared_seq) for step in chosen]
    remarks = [(remark.code, remark.step) for remark in blockers + warnings]
    calls = [request and request.id, *(write.covered for write in writes)]
    digest = sha256(canonical([run.name, run.status_seq, kind, scope, seen, calls, remarks]))
    # Not in the digest, or a key that is in steady use could never be undone.
    warnings += (relied_on(len(them), "its result", step) for (_, step), them in relying(work.store, writes).items())
    if not listening and ((kind == "resume" and not request) or any(map(needs_executor, writes))):
        warnings.append(no_executor(run.agent, kind))
    two = kind == "compensate" and work.settings.second_person
    preview = Preview(
        kind="resume" if kind == "resume" else "compensate",
        scope=scope,
        digest=digest,
        steps=items,
        blockers=blockers,
        warnings=warnings,
        groups=groups,
        default_undos=default_tools(writes),
        request=request.call(values_of_run(run)) if request else None,
        second_person=two,
        proposed_by=run.proposed_by if two and run.proposed_digest == digest else None,
    )
    return Reviewed(preview, writes, run)


def _resumed(work: UnitOfWork, run: Run, steps: list[Step]) -> Iterator[PreviewStep]:
    """A skipped step is granted if the agent asks for it again, as it will after its group was undone."""
    left = [step.name for step in steps if step.state != State.COMMITTED and not step.blocking]
    loaded = work.load_steps(run.name, left[:_MOST_CALLS])
    short = (step for step in loaded if long_values.length(step, "declaration") <= _LONGEST_CALL)
    whole = {step.name: step for step in work.whole(short, with_evidence=False)}
    for step in steps:
        if step.state == State.COMMITTED and not step.blocking:
            yield PreviewStep(step.name, "keep", step.tool)
        elif not step.blocking:
            args = payload_fields.declared(whole[step.name]).get("args") if step.name in whole else None
            yield PreviewStep(step.name, "run", step.tool, None if args is None else {"tool": step.tool, "args": args})


def listed(writes: Iterable[Write]) -> list[PreviewStep]:
    return [PreviewStep(write.step, write.action, write.tool, write.call, explain(write)) for write in writes]


def explain(write: Write) -> str | None:
    return planner.WHY[write.why] + (write.lacking and f" It lacks {{{write.lacking}}}.") if write.why else None


def default_tools(writes: Iterable[Write]) -> dict[str, str]:
    return {write.step: write.default for write in writes if write.default and isinstance(write.default, str)}


def needs_executor(write: Write) -> bool:
    return write.action == "undo" and isinstance(write.default, str)


def no_executor(agent: str, kind: str) -> Remark:
    who = f"for {agent}" if agent else "for this run, which names no agent"
    then = "Start the agent yourself after approving." if kind == "resume" else "The undos will wait for one."
    return Remark("no_executor", f"No executor is listening {who}. {then}")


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


def _unsettled(steps: list[Step], chosen: list[Step]) -> list[Step]:
    """Nothing undoes an effect whose outcome, or whose earlier undo's outcome, is unknown."""
    writes = {step.name for step in chosen if step.is_write}
    return [step for step in steps if (step.name in writes or step.undoes in writes) and step.in_doubt]


def _blocker(step: Step) -> Remark:
    if step.disputed:
        return Remark("disputed", f"Evidence about {step.tool} conflicts. Settle it first.", step.name)
    if step.state == State.RUNNING:
        return Remark("running", f"{step.tool} is still running. Wait for its receipt.", step.name)
    return Remark("orphaned", f"{step.tool} may or may not have happened. Settle it first.", step.name)


def overwriting(writes: Iterable[Write]) -> Iterator[Remark]:
    for write in writes:
        if write.over:
            run = write.because.partition("/")[0]
            who = "Another step of this run" if run == write.run else f"Run {run}"
            yield Remark(
                "later_write", f"{who} has since changed the same resource. The undo may overwrite that.", write.step
            )
        if write.beside:
            yield Remark(
                "overlap", f"It ran beside a write of run {write.beside.partition('/')[0]}. {OVERLAP}", write.step
            )


def relying(store: Store, writes: Iterable[Write]) -> dict[tuple[str, str], set[str]]:
    """For the run and step of each write that is to be undone, the other runs that were given its result, if any."""
    undos = {(write.run, write.step): write for write in writes if write.action == "undo"}
    found: dict[tuple[str, str], set[str]] = {}
    for field in ("key", "twin"):
        for one in store.reuses(field, {getattr(write, field) for write in undos.values()} - {""}):
            if one.run != one.source_run and (source := (one.source_run, one.source_step)) in undos:
                found.setdefault(source, set()).add(one.run)
    return dict(sorted(found.items()))


def relied_on(others: int, what: str, step: str = "") -> Remark:
    detail = f"{count(others, 'other run')} relied on {what}, and will need a person after the undo."
    return Remark("relied_on", detail, step)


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
