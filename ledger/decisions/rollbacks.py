"""Approving and pausing a rollback.

Its runs get the approval a few at a time, so that no agent waits for long. Nothing is sent until the last has it.
"""

import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial

from django.db import DatabaseError, IntegrityError, transaction
from django.db.models import Exists, OuterRef

from ledger.append import transact
from ledger.core.enums import PROJECT_RUN, Phase, Status
from ledger.core.errors import Refused
from ledger.core.json_text import Json, fingerprint
from ledger.core.rules.recovery import decisions, rollbacks
from ledger.core.rules.recovery.rollbacks import Part, Plan
from ledger.core.unit_of_work import UnitOfWork
from ledger.db.pacing import paced
from ledger.db.project_settings import settings_of
from ledger.decisions.selection import Review
from ledger.delivery import turns
from ledger.models import Item, Project, Rollback, Run
from ledger.reads import proposals
from ledger.reads import rollbacks as reads

_PIECE = 100  # Writes in one transaction, with a run counted as five. A run's own writes are never divided.
_STALE = "The writes have changed since that preview. Look at a new one."


def approve(project: Project, actor: str, reason: str, review: Review, digest: str) -> Rollback:
    """Starts the rollback, or makes it wait for a second person."""
    decisions.check_reason(reason)
    plan = review.plan
    if digest != plan.digest:
        raise Refused("stale_preview", _STALE)
    if not plan.writes:
        raise Refused("nothing_selected", review.warnings[0].detail)
    first = proposal(project, plan) if project.second_person else None
    if project.second_person and not first:
        return _replace_others(_propose(project, actor, reason, plan), actor)
    if first and first.proposed_by == actor:
        raise decisions.same_person(actor)
    rollback, seqs = start(project, actor, reason, plan, {"proposed_by": first.proposed_by} if first else {})
    if not any(seqs.values()):  # No run's chain has the approval.
        rollback.proposed_seq = _record(project, actor, "rollback_approved", rollback.id, reason, digest=digest)
        rollback.save(update_fields=["proposed_seq"])
    return _replace_others(rollback, actor)


def _replace_others(rollback: Rollback, actor: str) -> Rollback:
    """An earlier first approval of any of the same writes is for a plan that no longer holds."""
    ours = Item.objects.filter(rollback=rollback.id, run=OuterRef("run"), step=OuterRef("step"))
    shared = Item.objects.filter(Exists(ours), rollback=OuterRef("id"))
    for other in proposals.of_rollbacks(rollback.project).filter(Exists(shared)).exclude(id=rollback.id):
        with suppress(Refused):
            pause(other, actor, f"The rollback {rollback.id} has taken its place.")
    return rollback


def proposal(project: Project, plan: Plan) -> Rollback | None:
    return Rollback.objects.filter(id=_id(project, plan), phase=Phase.PROPOSED).first()


def start(project: Project, actor: str, reason: str, plan: Plan, facts: Json) -> tuple[Rollback, dict[str, int]]:
    """With the `seq` of each run's approval, which is 0 for one that is blocked or has just changed."""
    row = Rollback.objects.filter(id=_id(project, plan))
    if not row.filter(phase=Phase.PROPOSED).update(phase=Phase.STARTING, approved_by=actor, moved_at=time.time()):
        _create(project, plan, phase=Phase.STARTING, approved_by=actor)
    starting, seqs = row.filter(phase=Phase.STARTING), dict[str, int]()

    def join(work: UnitOfWork, parts: Sequence[Part]) -> dict[str, int]:
        if not starting.update(moved_at=work.now):
            raise Refused("not_allowed", "The rollback was paused or given up as it started. Nothing was undone.")
        about = facts | {"digest": plan.digest}
        return {part.run: rollbacks.join(work, _id(project, plan), part, actor, reason, about) for part in parts}

    try:
        for parts in paced(_pieces(plan.parts)):
            seqs |= transact(project, [part.run for part in parts], partial(join, parts=parts))
        starting.update(phase=Phase.RUNNING, moved_at=time.time())
    finally:
        with suppress(DatabaseError):  # Then the sweep does it.
            starting.update(phase=Phase.ABANDONED)
    rollback = row.select_related("project").get()
    turns.of(rollback)
    return rollback, seqs


def pause(rollback: Rollback, actor: str, reason: str) -> None:
    """The undos in flight are seen to their end. One that waits for a second person is declined."""
    decisions.check_reason(reason)
    status, project = reads.status(rollback), rollback.project
    if status not in ("proposed", "running"):
        raise Refused("not_allowed", f"The rollback is {status}: there is nothing to pause.")
    change = "rollback_declined" if status == "proposed" else "rollback_paused"
    with transaction.atomic():
        row = Rollback.objects.filter(id=rollback.id, phase=rollback.phase).exclude(phase=Phase.PAUSED)
        if not row.update(phase=Phase.PAUSED, paused_by=actor, moved_at=time.time()):
            raise Refused("not_allowed", "Someone else has just started or paused this rollback. Look at it again.")
        _record(project, actor, change, rollback.id, reason)
    rollback.refresh_from_db()

    def pause_runs(work: UnitOfWork, names: Sequence[str]) -> None:
        for run in map(work.run, names):
            if run.status == Status.COMPENSATING and run.rollback == rollback.id and not run.pausing:
                decisions.pause(work, run, actor, reason)

    going = Run.objects.filter(project=project, status=Status.COMPENSATING, rollback=rollback.id)
    names = list(going.values_list("name", flat=True))
    for some in (names[start : start + 10] for start in range(0, len(names), 10)):
        transact(project, some, partial(pause_runs, names=some))


def _propose(project: Project, actor: str, reason: str, plan: Plan) -> Rollback:
    rollback = _create(project, plan, phase=Phase.STARTING, proposed_by=actor)

    def keep(work: UnitOfWork, parts: Sequence[Part]) -> None:
        for item in (item for part in parts for item in rollbacks.items(rollback.id, part)):
            item.open = False
            work.add_item(item)

    for parts in paced(_pieces(plan.parts)):
        transact(project, [part.run for part in parts], partial(keep, parts=parts))
    with transaction.atomic():
        rollback.proposed_seq = _record(project, actor, "rollback_proposed", rollback.id, reason, digest=plan.digest)
        rollback.phase = Phase.PROPOSED
        rollback.save()
    return rollback


def _create(project: Project, plan: Plan, **fields: str) -> Rollback:
    """Its id comes from its digest, so of two who approve one plan at once, only one gets it."""
    rollback, now = _id(project, plan), time.time()
    try:
        with transaction.atomic():
            # One that was declined, or that broke off before it had moved a run, has the same digest.
            if Rollback.objects.filter(id=rollback, phase__in=[Phase.PAUSED, Phase.ABANDONED]).delete()[0]:
                Item.objects.filter(rollback=rollback).delete()
            about = {"digest": plan.digest, "created_at": now, "moved_at": now, "proposed_seq": 0}
            return Rollback.objects.create(id=rollback, project=project, **about, **fields)
    except IntegrityError:
        raise Refused("stale_preview", f"This plan has been approved already, as {rollback}.") from None


def _record(project: Project, actor: str, change: str, rollback: str, reason: str, **more: str) -> int:
    details = {"rollback": rollback, "reason": reason} | more
    return transact(project, [PROJECT_RUN], partial(decisions.configure, actor=actor, change=change, details=details))


def _id(project: Project, plan: Plan) -> str:
    return "rb_" + fingerprint(settings_of(project).secret, "rollback", plan.digest)[:20]


def _pieces(parts: Sequence[Part]) -> Iterator[list[Part]]:
    piece, size = list[Part](), 0
    for part in parts:
        piece.append(part)
        if (size := size + 5 + len(part.writes)) >= _PIECE:
            yield piece
            piece, size = [], 0
    if piece:
        yield piece
