"""What a person can decide about a run. The API and the dashboard both call these; each returns its event's `seq`."""

from collections.abc import Callable
from typing import Any, TypeVar

from ledger.append import transact
from ledger.core import state
from ledger.core.json_text import Json
from ledger.core.rules import deadlines, decisions, previews
from ledger.core.rules.previews import Preview
from ledger.core.unit_of_work import UnitOfWork
from ledger.delivery import default_undos, executors
from ledger.models import Payload, Run

T = TypeVar("T")


def pause(run: Run, actor: str, reason: str) -> int:
    return _decide(run, decisions.pause, actor, reason)


def close(run: Run, actor: str, reason: str) -> int:
    return _decide(run, decisions.close, actor, reason)


def note(run: Run, actor: str, reason: str) -> int:
    return _decide(run, decisions.note, actor, reason)


def probe(run: Run, actor: str, reason: str, step: str) -> int:
    return _decide(run, decisions.probe, actor, reason, step)


def repair(
    run: Run, actor: str, reason: str, step: str, verdict: str, result: Any = None, seen: int | None = None
) -> int:
    """With `seen`, the step's `changed_seq` as the person saw it, a step that has changed since is left alone."""
    return _decide(run, decisions.repair, actor, reason, step, verdict, result, seen)


def preview(run: Run, kind: str, scope: Any = "all") -> Preview:
    listening = executors.listening(run.project, run.agent)
    defaults = default_undos.of(run.project)

    def rule(work: UnitOfWork, locked: state.Run) -> Preview:
        deadlines.catch_up(work, locked)
        return previews.preview(work, locked, kind, scope, listening=listening, defaults=defaults)

    return _decide(run, rule)


def approve(run: Run, actor: str, reason: str, kind: str, scope: Any, digest: str) -> int:
    listening = executors.listening(run.project, run.agent)
    defaults = default_undos.of(run.project)
    return _decide(run, decisions.approve, actor, reason, kind, scope, digest, listening=listening, defaults=defaults)


def proposal(run: Run) -> Json:
    """The `reason` and `preview` of the approval that waits for a second person, if there is one."""
    payload = Payload.objects.filter(run=run, seq=run.proposed_seq).first() if run.awaits_second else None
    return payload.content if payload else {}


def _decide(run: Run, rule: Callable[..., T], *args: Any, **options: Any) -> T:
    return transact(run.project, [run.name], lambda work: rule(work, work.run(run.name), *args, **options))
