"""Counts calls against limits, exactly, in a window that slides."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from ledger.core.draft import Draft
from ledger.core.enums import HitKind, State
from ledger.core.gates.definitions import Meeting
from ledger.core.json_text import Json
from ledger.core.state import Step
from ledger.core.unit_of_work import UnitOfWork

_NOT_MADE = (State.FAILED, State.PLANNED, State.SKIPPED)


class Share(NamedTuple):
    """What a call would take from one limit."""

    meeting: Meeting
    hit: Json
    retry_after: int  # 0 if it fits.


def shares(draft: Draft, meetings: Sequence[Meeting], *, exact: bool = True) -> list[Share]:
    """Locks the limits. A call that cannot be refused need not be measured `exact`ly."""
    if meetings:
        draft.work.lock_limits(one.gate.name for one in meetings)
    return [_share(draft, one, exact) for one in meetings]


def take(draft: Draft, step: Step, taken: Sequence[Share]) -> None:
    draft.set_step(step, hits=" ".join(draft.add_hit(one.meeting.gate.name, **one.hit).name for one in taken))


def follow(draft: Draft, step: Step) -> None:
    """Gives back what a try took once it has certainly failed, and takes it again if it then turns out not to have."""
    for hit in filter(None, (draft.work.hit(step.run, name) for name in step.hits.split())):
        draft.set_hit(hit, kind=HitKind.RETURNED if step.state in _NOT_MADE else HitKind.COUNTED)


def _bucket(work: UnitOfWork, meeting: Meeting) -> str:
    """A gate keeps its count through any change but one of what it counts."""
    counts = work.fingerprint("bucket", [meeting.gate.name, meeting.gate.sum, meeting.gate.by])
    return counts + work.fingerprint("by", meeting.by) if meeting.gate.by else counts


def _share(draft: Draft, meeting: Meeting, exact: bool) -> Share:
    most, per, amount = meeting.gate.max or 0.0, meeting.gate.per or 0.0, meeting.amount
    bucket = _bucket(draft.work, meeting)
    last = draft.work.last_hit(bucket)
    # The clock was read before the wait for the lock, and may be another server's.
    now, ceiling, known = (max(draft.now, last.at), last.ceiling, min(last.per, per)) if last else (draft.now, 0.0, per)
    wait = per if amount > most else 0.0
    if exact and not wait and (known < per or round(ceiling + amount, 6) > most):
        taken, total = draft.work.taken(bucket, now - per), amount
        ceiling, known = sum(one[2] for one in taken), per
        for _, at, took, kind in taken:
            if kind == HitKind.COUNTED and round(total := total + took, 6) > most:
                wait = at + per - now
                break
    hit = {"bucket": bucket, "number": last.number + 1 if last else 1, "at": now, "amount": amount}
    return Share(meeting, hit | {"ceiling": round(ceiling + amount, 6), "per": known}, math.ceil(wait))
