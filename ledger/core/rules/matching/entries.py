"""Names the entries of a plan, as if their calls were made in its order: the nth alike entry is the nth alike step."""

from collections import Counter
from dataclasses import dataclass
from functools import cache

from ledger.core.draft import Draft
from ledger.core.enums import GroupState, State
from ledger.core.errors import Invalid
from ledger.core.protocol.answers import Stop
from ledger.core.protocol.events import Plan, PlanEntry
from ledger.core.rules import declarations
from ledger.core.rules.matching import asks, sightings, wording
from ledger.core.rules.matching.choice import Refusal, again, new_step
from ledger.core.rules.matching.likeness import Place, name_for, origin_print, pointed_to, step_of_key
from ledger.core.state import Step


@dataclass
class _Entry:
    ask: PlanEntry
    place: Place
    match: str
    likenesses: tuple[str, ...]
    step: Step | None = None
    is_repeat: bool = False


class Naming:
    """`name` changes only the event, and `record` follows once the plan has been checked and recorded."""

    def __init__(self, draft: Draft, event: Plan) -> None:
        self._draft = draft
        self._event = event
        self._retried: list[tuple[Step, str]] = []
        self._entries: list[_Entry] = []
        self.group = ""
        place_of = cache(lambda path, by_model: Place.of(draft.work, draft.run, path, by_model=by_model))
        for index, ask in enumerate(event.steps):
            asks.check(draft.run, ask, f"steps.{index}.")
            if any(other >= len(event.steps) for other in ask.after_entries or ()):
                raise Invalid("bad_plan", f"`steps.{index}.after_entries` names an entry that the plan does not have.")
            if ask.step is None:
                place = place_of(tuple(ask.scope or ()), ask.by_model)
                match = declarations.fingerprints(draft.work, ask.args, ask.match)["match"]
                self._entries.append(_Entry(ask, place, match, tuple(place.likenesses(ask, match))))

    def name(self) -> Stop | None:
        self._find_known()
        self._find_unseen()
        self._find_retried()
        if (refusal := self._make_the_rest()) is not None:
            return refusal
        for entry in self._entries:
            entry.ask.step = entry.step.name if entry.step else None
        work, plan = self._draft.work, self._event.steps
        names = [ask.step or "" for ask in plan]
        if self._event.together:
            self.group = self.group or f"parallel-{name_for(work, sorted(names))[:8]}"
        for ask in plan:
            asks.name_what_it_undoes(work, self._draft.run, ask)
            ask.group = ask.group or self.group or None
            if ask.after_entries:
                ask.after = [*(ask.after or ()), *(names[index] for index in ask.after_entries)]
        if self._entries:
            self._draft.findings["steps"] = names
        return None

    def record(self) -> None:
        draft = self._draft
        for entry in self._entries:
            step = draft.work.step(draft.run.name, entry.ask.step or "")
            if step and step.state == State.PLANNED and not step.paused:
                facts = entry.place.facts(step.tool, entry.match, entry.ask.hidden)
                draft.set_step(step, **facts, foreseen=True, repeat=step.repeat or entry.is_repeat)
        for step, batch in self._retried:
            sightings.forget(draft, step)
            draft.set_step(step, batch=batch or step.batch)

    @property
    def _open(self) -> list[_Entry]:
        return [entry for entry in self._entries if entry.step is None]

    def _find_known(self) -> None:
        work, run = self._draft.work, self._draft.run
        asked = [entry.ask for entry in self._entries]
        pointers = [origin_print(work, ask.origin) for ask in asked]
        pointers += [declarations.key_of(work, ask) for ask in asked] if run.has_named else []
        names = [one.step for one in work.pointers(run.name, pointers) if one]
        work.load_steps(run.name, names + [name_for(work, "key", ask.key) for ask in asked if ask.key])
        for entry in self._entries:
            if entry.ask.key:
                entry.step = step_of_key(work, run, entry.ask.key)
            elif (step := pointed_to(work, run, origin_print(work, entry.ask.origin))) and step.match == entry.match:
                entry.step = step

    def _find_unseen(self) -> None:
        counts = Counter(entry.likenesses for entry in self._entries)
        self._draft.work.alike.load({one for entry in self._open for one in entry.likenesses})
        taken = {entry.step.name for entry in self._entries if entry.step}
        left: dict[tuple[str, ...], list[Step]] = {}
        for entry in self._open:
            if entry.likenesses not in left:
                left[entry.likenesses] = entry.place.unseen(entry.likenesses, counts[entry.likenesses])[::-1]
            while left[entry.likenesses] and entry.step is None:
                if (step := left[entry.likenesses].pop()).name not in taken:
                    entry.step = step
                    taken.add(step.name)

    def _find_retried(self) -> None:
        """Calls made together that retry a member of a broken group are that group again, and repeat none of it."""
        work, run = self._draft.work, self._draft.run
        troubled = (
            entry.step.group
            for entry in self._entries
            if entry.step and entry.step.state in (State.FAILED, State.ORPHANED)
        )
        broken = next((name for name in troubled if name and work.group(run.name, name).state == GroupState.BROKEN), "")
        if not (self._event.together and broken):
            return
        self.group = broken
        taken = {entry.step.name for entry in self._entries if entry.step}
        members: dict[str, list[Step]] = {}
        for step in reversed(work.steps_where(run.name, "group", broken)):
            if step.name not in taken:
                members.setdefault(step.likeness, []).append(step)
        for entry in self._open:
            if alike := members.get(entry.likenesses[0]):
                entry.step = alike.pop()
                self._retried.append((entry.step, entry.ask.batch or ""))

    def _make_the_rest(self) -> Stop | None:
        work, run = self._draft.work, self._draft.run
        work.load_steps(run.name, [name_for(work, entry.likenesses[0], "") for entry in self._open])
        last: dict[tuple[str, ...], Step] = {}  # The latest alike entry's.
        for entry in self._entries:
            ask, before = entry.ask, last.get(entry.likenesses)
            if entry.step is None:
                is_write = ask.effect != "read"
                if before is None and (seen := entry.place.seen(entry.likenesses, 1)):
                    before = seen[-1]
                    ruling = again(entry.place, ask, before) if is_write else None
                    if isinstance(ruling, Refusal) and self._event.together and not ask.by_model:
                        return wording.stop(entry.place.work, ruling, ask)
                    entry.step = before if ruling else None
                elif ask.repeat == "reuse" and is_write:
                    entry.step = before
            if entry.step is None:
                entry.step = new_step(entry.place, entry.likenesses[0], before.name if before else "")
                entry.is_repeat = before is not None and ask.effect != "read"
            last[entry.likenesses] = entry.step
        return None
