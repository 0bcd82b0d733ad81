"""What an undo that has ended left standing, and what of that a person still has to reverse."""

import json
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

from django.db.models import Q

from ledger.core.enums import Effect
from ledger.models import Event, Run, Step


@dataclass(frozen=True)
class Owed:
    """Each counts writes by their tool. One that could be reversed, and that nobody chose to undo, is in neither."""

    by_hand: Counter[str] = field(default_factory=Counter)
    irreversible: Counter[str] = field(default_factory=Counter)


def of(runs: Sequence[Run]) -> dict[int, Owed]:
    """By run id."""
    ids = [run.pk for run in runs]
    chosen = _left_to_a_person(ids)
    steps = Step.objects.filter(Q(effect=Effect.IRREVERSIBLE) | Q(run__in=list(chosen)), run__in=ids, stands=True)
    found: dict[int, Owed] = defaultdict(Owed)
    rows = steps.order_by("tool").values_list("run", "name", "started_seq", "effect", "tool")
    for run, name, started_seq, effect, tool in rows:
        if effect == Effect.IRREVERSIBLE:
            found[run].irreversible[tool] += 1
        elif started_seq < chosen[run].get(name, 0):  # Else it has been made again since.
            found[run].by_hand[tool] += 1
    return found


def _left_to_a_person(runs: list[int]) -> dict[int, dict[str, int]]:
    """By run id and step, the `seq` of the approval that did so. A resume goes on with whatever stands."""
    telling = Q(record__contains='"by_hand":') | Q(record__contains='"kind":"resume"')
    approvals = Event.objects.filter(telling, run__in=runs, milestone=True, type="recovery").order_by("run_id", "seq")
    found: dict[int, dict[str, int]] = defaultdict(dict)
    for run, seq, record in approvals.values_list("run", "seq", "record"):
        facts = json.loads(record)["facts"]
        if facts["kind"] == "resume":
            found.pop(run, None)
        else:
            found[run] |= dict.fromkeys(facts.get("by_hand", ()), seq)
    return found
