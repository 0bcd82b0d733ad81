"""What gates and stops say to a call that would otherwise be granted."""

from collections.abc import Sequence
from typing import Any

from ledger.core.draft import Draft
from ledger.core.enums import HitKind
from ledger.core.gates.definitions import NONE, Gate, Meeting
from ledger.core.gates.expressions import Call
from ledger.core.json_text import Json, line
from ledger.core.protocol.answers import Stop, Wait
from ledger.core.protocol.events import Intent, Receipt
from ledger.core.rules.gates import limits, requests
from ledger.core.rules.gates.limits import Share
from ledger.core.state import Step

REFUSALS = ("stopped", "denied", "limit")
_QUOTED = 1_000  # Characters of a reason.


def admit(draft: Draft, event: Intent, step: Step, asked: Step, declared: Json) -> Wait | Stop | list[Share]:
    """A refusal, a wait for a person, or what the grant is to take from limits."""
    agent = _agent(draft, event)
    stops, gates = draft.work.controls.applying(agent, asked.tool, asked.is_write)
    if stops:
        draft.set_run(stopped_by=stops[0].id)
        draft.facts["stop"] = stops[0].id
        said = line(stops[0].reach.reason, _QUOTED)
        return _refused(draft, "stopped", f"A person has stopped this, so do nothing more. They said: {said}")
    if not gates and not step.approval:
        return []

    args = draft.work.declared(step).get("args") if event.args is None else event.args
    met = _meetings(gates, Call(agent, asked.tool, args))
    if denial := next((one for one in met if one.gate.then != "approve" and _denies(one)), None):
        gate = denial.gate
        draft.add_hit(gate.name, kind=HitKind.DENIED)
        why = " ".join(filter(None, (denial.failure, f"Its reason: {line(gate.reason, _QUOTED)}")))
        return _refused(draft, "denied", f"The gate {gate.name} does not allow this call. {why}", gate=gate.name)
    call = requests.Asked(draft, event, step, asked, args)
    if (said_no := call.denial(anywhere=any(one.gate.then == "approve" for one in met))) is not None:
        return _refused(draft, "denied", f"A person has denied this call, so do not make it another way.{said_no}")
    shares = limits.shares(draft, [one for one in met if one.gate.then == "limit"])
    if (full := max(shares, key=lambda share: share.retry_after, default=None)) and full.retry_after:
        gate = full.meeting.gate
        draft.add_hit(gate.name, kind=HitKind.REFUSED, until=round(draft.now + full.retry_after, 6))
        return _refused(draft, "limit", _over(full), gate=gate.name, retry_after=full.retry_after)
    return call.await_approval([one for one in met if one.gate.then == "approve"], declared) or shares


def refusal_again(draft: Draft, first: Json) -> Stop:
    """To a request that is sent again."""
    facts, findings = first["facts"], draft.work.content(draft.run.name, first["seq"], "findings") or {}
    detail = findings.get("refusal", "This call was refused.")
    return Stop(reason=facts["reason"], detail=detail, gate=facts.get("gate"), retry_after=facts.get("retry_after"))


def note_unasked(draft: Draft, event: Intent | Receipt, step: Step) -> None:
    """For a call that was made without asking. Nothing can stop it, but it counts."""
    if draft.work.controls is NONE:
        return
    agent = _agent(draft, event)
    stops, gates = draft.work.controls.applying(agent, step.tool, step.is_write)
    met = _meetings(gates, Call(agent, step.tool, draft.work.declared(step).get("args"))) if gates else []
    if stops or met:
        draft.set_step(step, ungated=True)
        counted = [one for one in met if one.gate.then == "limit" and not one.failure]
        limits.take(draft, step, limits.shares(draft, counted, exact=False))


def will_need_approval(draft: Draft, agent: str | None, step: Step) -> bool:
    agent = draft.run.owner or agent or ""
    gates = [one for one in draft.work.controls.applying(agent, step.tool, step.is_write)[1] if one.then == "approve"]
    return bool(gates and _meetings(gates, Call(agent, step.tool, draft.work.declared(step).get("args"))))


def _agent(draft: Draft, event: Intent | Receipt) -> str:
    return draft.run.owner or event.agent or ""


def _meetings(gates: Sequence[Gate], call: Call) -> list[Meeting]:
    return [meeting for gate in gates if (meeting := gate.meet(call))]


def _denies(meeting: Meeting) -> bool:
    return meeting.gate.then == "deny" or bool(meeting.failure)


def _refused(draft: Draft, reason: str, detail: str, **more: Any) -> Stop:
    draft.findings["refusal"] = detail
    draft.facts.update(more)
    return Stop(reason=reason, detail=detail, **more)


def _over(share: Share) -> str:
    gate = share.meeting.gate
    what = f"a total of {gate.max:,.15g} for {gate.sum}" if gate.sum else f"{gate.max:,.15g} such calls"
    never = share.meeting.amount > (gate.max or 0)
    then = "This call alone is over that." if never else f"This one would fit in {share.retry_after:,} s."
    allows = f"The gate {gate.name} allows {what} in any {gate.per:,.15g} s."
    return f"{allows} {then} Its reason: {line(gate.reason, _QUOTED)}"
