"""A store that reads nothing. It guesses that no row matters but those that were kept, and notes each such guess."""

from collections.abc import Collection
from typing import Any, NoReturn

from ledger.core.gates.definitions import Controls
from ledger.core.json_text import Json
from ledger.core.state import EffectKey, Pointer, Run, Step
from ledger.db import controls
from ledger.db.guess.memory import Kept
from ledger.db.tables import KEYS
from ledger.models import Project

_MOST = 50  # Guesses of a kind. Each is a query, so a large plan is better read under the lock.


class Miss(Exception):
    """The request must be decided under the lock."""


class GuessingStore:
    """Its unit of work must have been given the kept steps and attempt. `function` checks its `guesses`."""

    def __init__(self, project: Project, kept: Kept) -> None:
        self._project, self._kept = project, kept
        self.guesses: dict[str, list[Any]] = {"kept": [step.name for step in kept.steps]}
        self.key_values: dict[str, tuple[Any, ...]] = {}  # As they were guessed.

    def __getattr__(self, look_up: str) -> NoReturn:
        """So a new look-up of the rules is safe before anyone has thought of guessing it."""
        raise Miss

    def run(self, name: str) -> Run:
        if name != self._kept.run.name:
            raise Miss
        return self._kept.run

    def owner(self, run: str) -> str:
        return self.run(run).owner

    def controls(self) -> Controls:
        return controls.of_version(self._project.pk, self._project.gates_version)

    def records(self, run: str, request_ids: Collection[str]) -> list[Json]:
        self.run(run)
        return self._none("requests", request_ids)

    def steps(self, run: str, names: Collection[str]) -> list[Step]:
        self.run(run)
        return self._none("steps", names)

    def pointers(self, run: str, names: Collection[str]) -> list[Pointer]:
        self.run(run)
        kept = self._kept.pointers
        self._none("pointers", [name for name in names if name not in kept])
        return [kept[name] for name in names if name in kept]

    def steps_by_sight(self, field: str, values: Collection[str], seen_in: range, most: int) -> list[Step]:
        if field == "likeness":
            return self._none("likenesses", values)
        if seen_in.step < 0:
            raise Miss
        self._none("unseen_before", [seen_in.stop] * len(values))
        return self._none("families", values)

    def keys(self, fingerprints: Collection[str]) -> list[EffectKey]:
        keys = [self._kept.keys.get(one) or EffectKey(one) for one in fingerprints]
        for key in keys:
            self.key_values.setdefault(key.fingerprint, KEYS.values(key))
        return keys

    def steps_with_keys(self, keys: Collection[str]) -> list[Step]:
        return self._none("held_keys", keys)

    def unsettled(self, resource: str) -> list[Step]:
        return self._none("resources", [resource])

    def twins(self, fingerprint: str) -> list[Step]:
        return self._none("twins", [fingerprint])

    def _none(self, kind: str, values: Collection[Any]) -> list[Any]:
        (guessed := self.guesses.setdefault(kind, [])).extend(values)
        if len(guessed) > _MOST:
            raise Miss
        return []
