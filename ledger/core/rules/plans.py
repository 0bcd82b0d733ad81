"""The write-ahead plan: checked as a whole, then recorded as a whole."""

from collections import Counter
from collections.abc import Mapping, Sequence
from graphlib import CycleError, TopologicalSorter
from itertools import count, islice

from ledger.core.draft import Draft
from ledger.core.enums import Effect, GroupState, State, Status
from ledger.core.errors import Invalid
from ledger.core.json_text import line
from ledger.core.protocol.answers import Noted, Stop
from ledger.core.protocol.events import Declaration, Plan
from ledger.core.rules import budgets, declarations, runs
from ledger.core.rules.gates import admission
from ledger.core.rules.matching import entries, named_steps
from ledger.core.state import Step

_MOST_WARNINGS = 20
_LONG_CHAIN = 20  # Links that are followed with a query each.


def record(draft: Draft, event: Plan) -> Noted | Stop:
    work, run = draft.work, draft.run
    if run.status in (Status.COMPENSATING, Status.COMPLETED, Status.COMPENSATED, Status.CLOSED):
        return runs.stopped(run)
    named = Counter(one.step for one in event.steps if one.step)
    naming = entries.Naming(draft, event)
    if refusal := naming.name():
        return refusal
    plan = {one.step: one for one in event.steps if one.step}
    known = {step.name: step for step in work.load_steps(run.name, _mentioned(plan))}
    # A resumed agent sends its whole plan again. What has started stays as it is.
    fresh = {name: one for name, one in plan.items() if name not in known or known[name].state == State.PLANNED}
    _check(event.steps, named, plan.keys() | known.keys())
    after = _dependencies(draft, fresh)
    try:
        order = list(TopologicalSorter(after).static_order())
    except CycleError as error:
        raise Invalid("bad_plan", f"`after` forms a cycle: {line(' → '.join(error.args[1]), 400)}.") from None

    planned = []
    for name, one in fresh.items():
        planned.append(known.get(name) or Step(run.name, name))
        draft.set_step(planned[-1], **declarations.planned(draft, one))
    naming.record()
    named_steps.adopt_again(draft, named)
    draft.set_run(has_plan=True)
    draft.facts["steps"] = len(event.steps)
    budgets.spend(draft, work.attempt(run.name, run.attempt), event.usage)
    names = draft.findings.get("steps")
    if names or naming.group:  # For when it is sent again.
        draft.facts["named"] = {"steps": names, "group": naming.group}
    gated = (step for step in planned if step.group and admission.will_need_approval(draft, event.agent, step))
    warnings = [*map(_needs_approval, islice(gated, _MOST_WARNINGS)), *_warnings(draft, planned, after, order)]
    return Noted(warnings=warnings[:_MOST_WARNINGS], steps=names, group=naming.group)


def _needs_approval(step: Step) -> str:
    return (
        f"In group {step.group}, step {step.name} ({step.tool}) will need a person's approval. "
        "Make it first, or the group may wait half done."
    )


def _mentioned(plan: Mapping[str, Declaration]) -> list[str]:
    return [name for step, one in plan.items() for name in (step, *(one.after or ()))]


def _check(plan: Sequence[Declaration], named: Counter[str], steps: set[str]) -> None:
    for index, one in enumerate(plan):
        if named[one.step or ""] > 1:
            raise Invalid("bad_plan", f"`steps.{index}.step`: {one.step} is in the plan twice. Give each its own id.")
        if one.tool is None:
            raise Invalid("invalid_event", f"`steps.{index}.tool` is required.")
        for name in one.after or ():
            if name not in steps:
                raise Invalid(
                    "bad_plan", f"`steps.{index}.after` names {name}, which is in neither the plan nor the run."
                )


def _dependencies(draft: Draft, plan: Mapping[str, Declaration]) -> dict[str, list[str]]:
    """Those of the plan, and of the unstarted steps of earlier plans that it leads to."""
    after = {name: one.after or [] for name, one in plan.items()}
    reached = list(after)
    links = count()
    while beyond := [name for step in reached for name in after[step] if name not in after]:
        if next(links) == _LONG_CHAIN:
            draft.work.steps_where(draft.run.name, "state", State.PLANNED)  # Loads the rest at once.
        earlier = [step for step in draft.work.load_steps(draft.run.name, beyond) if step.state == State.PLANNED]
        after.update((step.name, step.after.splitlines()) for step in earlier)
        reached = [step.name for step in earlier]
    return after


def _warnings(draft: Draft, planned: list[Step], after: dict[str, list[str]], order: list[str]) -> list[str]:
    groups: dict[str, list[Step]] = {}
    for step in planned:
        if step.group:
            groups.setdefault(step.group, []).append(step)
    if not groups:
        return []

    # Sets of steps are bits of an integer, which keeps 10,000 steps' ancestors small and quick.
    bit = {name: 1 << index for index, name in enumerate(order)}
    before: dict[str, int] = {}
    for name in order:
        before[name] = 0
        for earlier in after.get(name, ()):
            before[name] |= before[earlier] | bit[earlier]

    left = budgets.remaining(draft.work.attempt(draft.run.name, draft.run.attempt))
    warnings = []
    for name, members in groups.items():
        reversible = sum(bit[step.name] for step in members if step.effect == Effect.WRITE)
        for step in members:
            if step.effect == Effect.IRREVERSIBLE and reversible & ~before[step.name]:
                warnings.append(
                    f"In group {name}, the irreversible step {step.name} ({step.tool}) can run before a reversible "
                    "one. List the group's other writes in its `after`."
                )
            elif step.effect == Effect.WRITE and not step.has_undo and not step.undoes:
                warnings.append(
                    f"In group {name}, step {step.name} ({step.tool}) has no `undo`, so a person would have to undo it."
                )
        group = draft.work.group(draft.run.name, name)
        if group.state == GroupState.CLEAR and (short := budgets.shortfall(left, budgets.need_of_group(group))):
            warnings.append(f"The budget cannot cover group {name}: {short}.")
    return warnings
