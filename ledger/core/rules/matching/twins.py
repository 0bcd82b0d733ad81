"""A call that asks `across_runs` is compared with its agent's calls in other runs, for as long as those are unanswered.

A caller that has no memory of its own, such as an MCP host, comes back in a new run. The twin of its call is the step
that has the same agent, tool and arguments, and whose result nobody has had.
"""

from ledger.core.draft import Draft
from ledger.core.json_text import Json
from ledger.core.protocol.events import Intent
from ledger.core.rules import declarations
from ledger.core.state import Step
from ledger.core.unit_of_work import UnitOfWork


def declared(draft: Draft, event: Intent) -> Json:
    if not event.across_runs or event.step or event.key or event.effect == "read":
        return {}
    match = declarations.fingerprints(draft.work, event.args, event.match)["match"]
    return {"twin": draft.work.fingerprint("twin", [draft.run.agent, event.tool, match, event.hidden])}


def holders(work: UnitOfWork, asked: Step) -> list[Step]:
    """The steps through which the call has or may have happened."""
    found = [_source(work, one) for one in ([asked] if asked.reused else _unanswered(work, asked))]
    return [one for one in found if one.holds_key]


def is_outdated(work: UnitOfWork, holder: Step) -> bool:
    """Its resource has been written since. The call may then be a retry, or may mean to write it back."""
    is_ordered = holder.twin and holder.resource and not holder.commutes
    return bool(is_ordered and work.resource(holder.resource).version > holder.resource_version)


def hand_over(work: UnitOfWork, taker: Step, holder: Step) -> None:
    """The holder's result has now been had, so the next such call is a new one."""
    for one in _unanswered(work, taker):
        if _source(work, one) is holder:
            notice = Draft(work, work.run(one.run), "sighting")
            notice.set_step(one, seen_in=abs(one.seen_in))
            notice.write()


def _unanswered(work: UnitOfWork, asked: Step) -> list[Step]:
    found = [one for one in work.twins(asked.twin) if one.run != asked.run and (one.watched or one.seen_in < 0)]
    for name in {name for one in found for name in (one.run, one.source_run) if name}:
        work.run(name)  # Locks it, so that only one caller is given a result.
    return found


def _source(work: UnitOfWork, step: Step) -> Step:
    return (step.reused and work.step(step.source_run, step.source_step)) or step
