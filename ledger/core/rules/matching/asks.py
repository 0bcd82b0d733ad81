"""An intent, from the choice of its step to the record that the step has been seen."""

from ledger.core.draft import Draft
from ledger.core.enums import State
from ledger.core.errors import Invalid
from ledger.core.json_text import Json
from ledger.core.protocol.answers import Go, StepDone, Stop, Wait
from ledger.core.protocol.events import Ask, Intent
from ledger.core.rules import budgets, declarations, intents
from ledger.core.rules.gates import admission
from ledger.core.rules.matching import branches, divergence, sightings, wording
from ledger.core.rules.matching.choice import By, Refusal, choose
from ledger.core.rules.matching.likeness import Place, origin_print, step_of_key
from ledger.core.state import Run, Step
from ledger.core.unit_of_work import UnitOfWork


def check(run: Run, ask: Ask, where: str = "") -> None:
    if ask.step is None and (not run.managed or (isinstance(ask, Intent) and ask.record)):
        detail = "The ledger names only the steps that it is asked for, in a run that `start` has opened."
        raise Invalid("invalid_event", f"`{where}step` is required. {detail}")
    if ask.step is None and ask.tool is None:
        raise Invalid("invalid_event", f"`{where}tool` is required.")


def name_what_it_undoes(work: UnitOfWork, run: Run, ask: Ask) -> None:
    if ask.undoes_key and not ask.undoes:
        ask.undoes = step_of_key(work, run, ask.undoes_key).name


def answer(draft: Draft, event: Intent) -> Go | StepDone | Wait | Stop:
    name_what_it_undoes(draft.work, draft.run, event)
    found = _unnamed(draft, event) if event.step is None else _named(draft, event, event.step)
    if isinstance(found, StepDone) and "reused" not in draft.changes.get("steps", {}).get(draft.heading["step"], {}):
        draft.heading["milestone"] = True  # The call has no row of its own on the timeline.
    return found


def answer_again(draft: Draft, event: Intent, first: Json) -> Go | StepDone | Wait | Stop:
    """To a request that is sent again. No second `go` is ever a new one."""
    facts, step = first["facts"], intents.step_named(draft, event, first["step"])
    draft.heading["step"] = step.name
    if facts.get("refused"):
        return wording.stop(draft.work, Refusal(facts["reason"], step), event)
    if facts.get("reason") in admission.REFUSALS:
        return admission.refusal_again(draft, first)
    if step.state == State.RUNNING and step.tries == facts.get("try") and not step.disputed:
        return intents.granted(step)
    if first["seq"] < draft.run.erased_seq:  # A repeat must not bring back what was erased.
        draft.content, event = {}, event.model_copy(update={"undo": None, "probe": None})
    name_what_it_undoes(draft.work, draft.run, event)
    found = intents.ask(draft, event, step, resent=True)
    if isinstance(found, StepDone) and facts.get("by") == "likeness" and event.by_model:
        found.detail = wording.made_earlier(step, event)
    return found


def _named(draft: Draft, event: Intent, name: str) -> Go | StepDone | Wait | Stop:
    step = intents.step_named(draft, event, name)
    place = Place.of(draft.work, draft.run, event.scope) if draft.run.managed else None
    found = intents.ask(draft, event, step)
    if place and isinstance(found, Go | StepDone):
        sightings.see(draft, step, place.epoch)
    return found


def _unnamed(draft: Draft, event: Intent) -> Go | StepDone | Wait | Stop:
    work, run = draft.work, draft.run
    place = Place.of(work, run, event.scope, by_model=event.by_model)
    match = declarations.fingerprints(work, event.args, event.match)["match"]
    choice = choose(place, event, match)
    if isinstance(choice, Refusal):
        draft.heading["step"], draft.facts["refused"] = choice.because_of.name, True
        budgets.spend(draft, work.attempt(run.name, run.attempt), event.usage)
        if choice.reason == "similar":
            sightings.show(draft, choice.because_of, event.batch)
        return wording.stop(work, choice, event)

    step, by = choice
    draft.heading["step"] = step.name
    failed_before = step.state == State.FAILED and step.attempt < run.attempt
    found = intents.ask(draft, event, step)
    if not isinstance(found, (Go, StepDone)) and draft.type != "request":
        return found
    facts = place.facts(step.tool, match, event.hidden)
    facts.update(
        by_model=bool(event.by_model), branches=branches.of(work, event), repeat=step.repeat or by is By.REPEAT
    )
    draft.set_step(step, **facts, **({} if isinstance(found, Wait) else sightings.seen(draft, place.epoch)))
    for name in filter(None, (event.origin, event.mention)):
        draft.point(origin_print(work, name), step.name)
    if isinstance(found, Wait):
        return found
    if isinstance(found, StepDone):
        draft.facts["by"] = by.name.lower()
        if by is By.LIKENESS and event.by_model:
            found.detail = found.detail or wording.made_earlier(step, event)
    if (failed_before or (isinstance(found, StepDone) and by is By.LIKENESS)) and _may_diverge(step, event):
        divergence.note_replay(draft, step)
    return found


def _may_diverge(step: Step, event: Intent) -> bool:
    return step.is_write and not (event.by_model or step.foreseen or event.repeat == "reuse")
