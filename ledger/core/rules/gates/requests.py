"""An approval as its agent meets it: asked for once, waited for, and good for one effect."""

from collections.abc import Sequence
from typing import Any

from ledger.core.draft import Draft
from ledger.core.enums import LEDGER, ApprovalState, HitKind, State
from ledger.core.gates.definitions import DAY, LONGEST_REASON, Meeting
from ledger.core.json_text import Json, line
from ledger.core.protocol.answers import Wait
from ledger.core.protocol.events import Intent
from ledger.core.rules import steps
from ledger.core.rules.matching.likeness import turn_of
from ledger.core.state import Approval, Step

# Seconds between an agent's questions: a third of its wait so far, within these bounds.
SHORTEST_PAUSE, LONGEST_PAUSE = 0.5, 5.0
# Where many are waiting, they pause for longer, so as to ask about this often between them.
QUESTIONS_A_SECOND, LONGEST_PAUSE_IN_A_CROWD = 8, 30.0
CROWD_SECONDS = 3600  # Older requests are not counted: few processes wait so long, and a backlog of them costs nothing.


class Asked:
    """`step` is as the ledger has it, and `asked` is as this intent declares it."""

    def __init__(self, draft: Draft, event: Intent, step: Step, asked: Step, args: Any) -> None:
        self._draft = draft
        self._step = step
        self._asked = asked
        self._args = args
        self._call = [draft.run.name, asked.tool, asked.key, event.hidden]
        self._event = event
        self._approval = draft.work.approval(draft.run.name, step.approval)

    def denial(self, *, anywhere: bool) -> str | None:
        """What the person said, if they denied this step in this turn or, with `anywhere`, an alike one."""
        work, run, denied = self._draft.work, self._draft.run, self._approval
        if not (denied and denied.state == ApprovalState.DENIED and denied.likeness == self._likeness):
            (pointer,) = work.pointers(run.name, [self._likeness if anywhere else ""])
            denied = work.approval(run.name, pointer.step) if pointer else None
        if denied is None:
            return None
        self._draft.facts["approval"] = denied.id
        self._draft.set_approval(denied, open=False)
        said = (work.content(run.name, denied.decided_seq) or {}).get("reason")
        return f" They said: {line(said, LONGEST_REASON)}" if said else ""

    def await_approval(self, meetings: Sequence[Meeting], declared: Json) -> Wait | None:
        """None if the call needs no approval, or has it. Then it is granted."""
        draft, approval = self._draft, self._approval
        if approval and approval.digest == self._digest:
            if self._covers(approval):
                key = steps.idempotency_key(draft.work, self._asked)
                draft.set_approval(approval, open=False, idempotency_key=key)
                draft.facts["approval"] = approval.id
                return None
            if approval.state == ApprovalState.PENDING and meetings:
                return _waiting(draft, approval)
        if approval and approval.open:
            steps.void_approval(draft, approval)
        return _waiting(draft, self._request(meetings, declared)) if meetings else None

    def _covers(self, approval: Approval) -> bool:
        if approval.state != ApprovalState.APPROVED or self._draft.now >= approval.expires_at:
            return False
        is_same_try = approval.idempotency_key == steps.idempotency_key(self._draft.work, self._asked)
        return approval.open or self._step.state == State.FAILED or is_same_try

    def _request(self, meetings: Sequence[Meeting], declared: Json) -> Approval:
        """The draft becomes the ledger's own event, so that the intent can be sent again under its `id`."""
        draft, step = self._draft, self._step
        if self._event.by_model:
            self._void_reworded()
        draft.type, draft.heading["actor"] = "request", LEDGER
        draft.content = {name: one for name, one in draft.content.items() if name not in ("type", "id", "usage")}
        draft.content.update(tool=self._asked.tool, args=self._args)
        draft.findings["gates"] = [
            {"gate": one.gate.name, "when": one.gate.when, "reason": one.gate.reason, "failure": one.failure}
            for one in meetings
        ]
        approval = Approval(step.run, "ap_" + draft.work.fingerprint("approval", [step.run, draft.seq]))
        seconds, names = min(one.gate.expires or DAY for one in meetings), [one.gate.name for one in meetings]
        about = {"step": step.name, "tool": self._asked.tool, "digest": self._digest, "likeness": self._likeness}
        times = {"asked_at": draft.now, "seconds": seconds, "expires_at": round(draft.now + seconds, 6)}
        draft.set_approval(approval, gates=" ".join(names), asked_seq=draft.seq, **about, **times)
        draft.facts.update(approval=approval.id, gates=names)
        for name in names:
            draft.add_hit(name, kind=HitKind.ASKED)
        if step.state in (State.PLANNED, State.SKIPPED):  # Any other state says what an earlier try did.
            is_ours = step.requested or not step.position or step.state == State.SKIPPED
            draft.set_step(step, **declared, state=State.PLANNED, requested=is_ours)
        draft.set_step(step, approval=approval.id)
        return approval

    def _void_reworded(self) -> None:
        """This may be an earlier attempt's call in other words, and two approvals would then make two effects."""
        work, run = self._draft.work, self._draft.run
        began = work.attempt(run.name, run.attempt).epoch
        for one in work.open_approvals(run.name) if run.approval_due else ():
            if one.tool == self._asked.tool and one.asked_seq < began:
                steps.void_approval(self._draft, one)

    @property
    def _digest(self) -> str:
        whole = [*self._call, self._step.name, self._args, self._event.hidden_rest]
        return self._draft.work.fingerprint("approved call", whole)

    @property
    def _likeness(self) -> str:
        work, run = self._draft.work, self._draft.run
        turn = turn_of(work, work.attempt(run.name, run.attempt))
        return work.fingerprint("denied call", [*self._call, self._event.scope, self._asked.match, turn])


def _waiting(draft: Draft, approval: Approval) -> Wait:
    alone = min((draft.now - approval.asked_at) / 3, LONGEST_PAUSE)
    in_a_crowd = min(draft.work.store.crowd(draft.now - CROWD_SECONDS) / QUESTIONS_A_SECOND, LONGEST_PAUSE_IN_A_CROWD)
    # An approval must not expire between two questions.
    pause = round(max(min(max(alone, in_a_crowd), approval.seconds / 2), SHORTEST_PAUSE), 1)
    detail = f"A person must approve this call ({', '.join(approval.gates.split())}). Ask again, or park with `hold`."
    return Wait(reason="approval", detail=detail, retry_after=pause, approval=approval.id)
