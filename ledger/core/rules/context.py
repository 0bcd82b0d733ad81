"""Keeps what led to a call. Each message is stored once in a run, and steps point at the event that has it."""

from collections.abc import Iterable

from ledger.core.draft import Draft
from ledger.core.errors import Invalid
from ledger.core.json_text import Json
from ledger.core.protocol.answers import Answer, Go, Noted
from ledger.core.protocol.context import MESSAGES
from ledger.core.protocol.events import Context, Event, Intent, LateContext, Receipt, Start
from ledger.core.state import Step
from ledger.core.unit_of_work import UnitOfWork


def load_ahead(work: UnitOfWork, run: str, events: Iterable[Event]) -> None:
    if messages := {one for event in events if event.context for one in _messages(event.context).items()}:
        work.pointers(run, [_print(work, run, *one) for one in messages])


def add_late(draft: Draft, event: LateContext) -> Noted:
    """Leaves the draft empty, and answers `duplicate`, if the event has nothing that its step lacks."""
    step = draft.work.step(draft.run.name, event.step)
    if step is None:
        raise Invalid("invalid_event", f"The run has no step {event.step}. Send its intent first.")
    said = event.context or Context()
    is_news = _lacking(draft, step, _messages(said)) or (said.trace_id and not step.trace_id)
    return Noted() if is_news else Noted(status="duplicate")


def keep(draft: Draft, event: Event, said: Context, answer: Answer) -> None:
    """A step has the context of its latest try, or of its request for approval. A replay leaves that as it is."""
    run, messages = draft.run, _messages(said)
    ids = {"trace_id": said.trace_id, "span_id": said.span_id or ""} if said.trace_id else {}
    if ids and isinstance(answer, Go | Noted):
        if isinstance(event, Start):
            draft.set_run(**ids)
        elif not run.trace_id:
            draft.set_run(trace_id=said.trace_id)

    name = draft.heading.get("step") if isinstance(event, Intent | Receipt | LateContext) else None
    step = draft.work.step(run.name, name) if name else None
    if step and (step.started_seq == draft.seq or draft.type == "request"):
        forgotten = dict.fromkeys(MESSAGES.values(), 0) if messages else {}
        draft.set_step(step, **forgotten | _store(draft, messages), **ids)
    elif step and isinstance(answer, Noted):
        draft.set_step(step, **_store(draft, _lacking(draft, step, messages)), **({} if step.trace_id else ids))
    else:
        draft.facts.update(_store(draft, messages))
    if given := said.model_dump(exclude=set(MESSAGES), exclude_none=True):
        _add_to_payload(draft, given)


def _messages(said: Context) -> dict[str, str]:
    return {name: text for name in MESSAGES if (text := getattr(said, name))}


def _lacking(draft: Draft, step: Step, messages: dict[str, str]) -> dict[str, str]:
    if step.declared_seq < draft.run.erased_seq:  # They would tell what the erased arguments were.
        return {}
    return {name: text for name, text in messages.items() if not getattr(step, MESSAGES[name])}


def _store(draft: Draft, messages: dict[str, str]) -> Json:
    """Where each one is. One that was erased stays so, although its agent sends it with every call of the turn."""
    work, run, places = draft.work, draft.run.name, {}
    for name, text in messages.items():
        fingerprint = _print(work, run, name, text)
        (stored,) = work.pointers(run, [fingerprint])
        if stored is None:
            draft.point(fingerprint, "")
            _add_to_payload(draft, {name: text})
        places[MESSAGES[name]] = stored.seq if stored else draft.seq
    return places


def _add_to_payload(draft: Draft, members: Json) -> None:
    """In a copy, as the transaction may start again. It goes last, as pages read only the head of a payload."""
    draft.content = draft.content | {"context": draft.content.get("context", {}) | members}


def _print(work: UnitOfWork, run: str, name: str, text: str) -> str:
    return work.fingerprint("context", [run, name, text])
