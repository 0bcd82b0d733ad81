"""Turns what an agent declares about a step into the facts that the rules compare."""

from typing import Any

from ledger.core.draft import Draft
from ledger.core.enums import Effect, State
from ledger.core.json_text import Json, canonical
from ledger.core.protocol.events import Declaration
from ledger.core.rules.budgets import Amounts
from ledger.core.state import Step
from ledger.core.unit_of_work import UnitOfWork

_PLAIN = ("tool", "effect", "idempotent", "commutes", "group", "batch", "undoes", "timeout")
_ALL = (
    *_PLAIN,
    *("key", "resource", "after", "has_undo", "has_probe", "has_expect"),
    *("estimate_tokens", "estimate_cost", "estimate_seconds"),
)
_UNDECLARED = {name: getattr(Step("", ""), name) for name in _ALL}


def key_of(work: UnitOfWork, given: Declaration) -> str:
    return work.fingerprint("key", given.key) if given.key else ""


def resource_of(work: UnitOfWork, given: Declaration) -> str:
    return work.fingerprint("resource", given.resource) if given.resource else ""


def planned(draft: Draft, given: Declaration) -> Json:
    """A plan's declaration stands alone: it replaces an earlier plan's."""
    prints = fingerprints(draft.work, given.args, given.match)
    return _UNDECLARED | _given(draft.work, given) | prints | {"declared_seq": draft.seq, "requested": False}


def inherited(draft: Draft, step: Step, given: Declaration) -> Json:
    """An intent's or a receipt's declaration adds to what the step has."""
    facts = _given(draft.work, given) | {"declared_seq": draft.seq}
    earlier = draft.work.declared(step)
    if given.args is not None or given.match is not None or not step.match:
        args = earlier.get("args") if given.args is None else given.args
        names = earlier.get("match") if given.match is None else given.match
        prints = fingerprints(draft.work, args, names)
        # An erasure takes the arguments and the names that this would inherit. Their fingerprints still stand.
        repeated = args is None or (names is None and prints["match"] == step.args_print)
        if not (step.match and repeated):
            facts |= prints
    if not step.position:
        facts["unplanned"] = draft.run.has_plan and facts.get("effect") != Effect.READ
    elif step.state == State.PLANNED and _departs(earlier, given):
        facts["changed"] = True
    return facts


def same_call(one: Step, other: Step) -> bool:
    """Arguments that are all equal are the same call, whichever of them each step matches by."""
    alike = one.match == other.match or (one.args_print or one.match) == (other.args_print or other.match)
    return alike and (one.tool, one.key) == (other.tool, other.key)


def _given(work: UnitOfWork, given: Declaration) -> Json:
    fields = given.__dict__
    facts = {name: fields[name] for name in _PLAIN if fields[name] is not None}
    if given.key is not None:
        facts["key"] = key_of(work, given)
    if given.resource is not None:
        facts["resource"] = resource_of(work, given)
    if given.after is not None:
        facts["after"] = "\n".join(given.after)
    if given.undo:
        facts["has_undo"] = True
    if given.probe:
        facts["has_probe"] = True
    if given.expect is not None:
        facts["has_expect"] = True
    if given.estimate:
        need = Amounts.of(given.estimate)
        facts.update(
            estimate_tokens=need.tokens, estimate_cost=round(need.cost, 6), estimate_seconds=round(need.seconds, 6)
        )
    return facts


def matched(args: Any, names: list[str] | None) -> Any:
    """The arguments that identify a call."""
    if names is not None and isinstance(args, dict):
        return {name: args[name] for name in names if name in args}
    return {} if args is None else args


def fingerprints(work: UnitOfWork, args: Any, names: list[str] | None) -> Json:
    some = matched(args, names)
    is_whole = not isinstance(args, dict) or len(some) == len(args)
    return {"match": work.fingerprint("match", some), "args_print": "" if is_whole else work.fingerprint("match", args)}


def _departs(plan: Json, given: Declaration) -> bool:
    """A plan may leave arguments out, so only those that it names can differ."""
    if given.tool is not None and given.tool != plan.get("tool", given.tool):
        return True
    planned_args, args = plan.get("args"), given.args
    if planned_args is None or args is None:
        return False
    if isinstance(planned_args, dict) and isinstance(args, dict):
        args = {name: args[name] for name in planned_args if name in args}
    return canonical(planned_args) != canonical(args)
