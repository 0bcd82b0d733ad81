"""A store that reads nothing. It guesses that no row matters but those that were kept, and has each guess checked."""

from collections.abc import Collection
from typing import Any, NoReturn

import msgspec

from ledger.core.gates.definitions import Controls
from ledger.core.json_text import Json
from ledger.core.state import EffectKey, Pointer, Run, Step
from ledger.db import controls
from ledger.db.guess import function
from ledger.db.guess.memory import Kept
from ledger.db.pipeline import Transaction
from ledger.db.sql import Row
from ledger.db.tables import KEYS
from ledger.models import Key

_MOST = 50  # Guesses of a kind. Each is a query, so a large plan is better read under the lock.


class Miss(Exception):
    """The request must be decided under the lock."""


class GuessingStore:
    """Its unit of work must have been given the kept steps and attempt."""

    def __init__(self, key: Key, kept: Kept, pipeline: Transaction) -> None:
        self._key, self._kept, self._pipeline = key, kept, pipeline
        self._controls = controls.of_version(key.project_id, key.project.gates_version)  # It may take a query.
        self._guesses: dict[str, list[Any]] = {}  # Those that have not been sent.
        self._unlocked: dict[str, Row] = {}  # Keys as they were guessed.
        self._last_key = ""  # That has been sent to be locked.
        self._has_run = self._has_gates = False  # Their locks.

    def check(self, *, with_gates: bool = True) -> None:
        """Call it after the last guess. Earlier calls let PostgreSQL check some while the rules go on."""
        key, kept, guesses = self._key, self._kept, self._guesses
        if self._has_gates and not guesses:
            return
        guesses["kept"] = [step.name for step in kept.steps]
        if keys := sorted(self._unlocked):
            guesses |= {"keys": keys, "keys_were": [value for one in keys for value in self._unlocked[one][1:]]}
            self._last_key = keys[-1]
        # Each is a number or is printable, and so has the same spelling in an array as in JSON with no `\u`.
        arrays = [f"{{{msgspec.json.encode(listed).decode()[1:-1]}}}" for listed in guesses.values()]
        versions = None if self._has_run else kept.version, key.row_versions if with_gates else None
        sql = function.check(tuple(guesses), is_first=not self._has_run)
        self._pipeline.send(sql, [kept.id, key.project_id, key.pk, *versions, *arrays])
        self._guesses, self._unlocked, self._has_run, self._has_gates = {}, {}, True, self._has_gates or with_gates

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
        if self._pipeline.overlaps:
            self.check()
        return self._controls

    def records(self, run: str, request_ids: Collection[str]) -> list[Json]:
        self.run(run)
        return self._none("requests", request_ids)

    def steps(self, run: str, names: Collection[str]) -> list[Step]:
        self.run(run)
        return self._none("steps", names)

    def pointers(self, run: str, names: Collection[str]) -> list[Pointer]:
        self.run(run)
        kept = self._kept.pointers
        if unknown := [name for name in names if name not in kept]:
            self._none("pointers", unknown)
        return [kept[name] for name in names if name in kept]

    def steps_by_sight(self, field: str, values: Collection[str], seen_in: range, most: int) -> list[Step]:
        if field == "likeness":
            return self._none("likenesses", values)
        if seen_in.step < 0:
            raise Miss
        self._none("unseen_before", [seen_in.stop] * len(values))
        return self._none("families", values)

    def keys(self, fingerprints: Collection[str]) -> list[EffectKey]:
        if self._has_gates or min(fingerprints) < self._last_key:  # The order of locks.
            raise Miss
        keys = [self._kept.keys.get(one) or EffectKey(one) for one in fingerprints]
        for key in keys:
            self._unlocked.setdefault(key.fingerprint, KEYS.values(key))
        return keys

    def steps_with_keys(self, keys: Collection[str]) -> list[Step]:
        self._none("held_keys", keys)
        if self._pipeline.overlaps:
            self.check(with_gates=False)
        return []

    def unsettled(self, resource: str) -> list[Step]:
        return self._none("resources", [resource])

    def twins(self, fingerprint: str) -> list[Step]:
        return self._none("twins", [fingerprint])

    def _none(self, kind: str, values: Collection[Any]) -> list[Any]:
        (guessed := self._guesses.setdefault(kind, [])).extend(values)
        if len(guessed) > _MOST:
            raise Miss
        return []
