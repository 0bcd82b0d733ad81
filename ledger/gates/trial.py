"""What a gate would have done to a project's latest writes."""

import time
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice

from django.db.models import QuerySet

from ledger.core.enums import State
from ledger.core.gates.definitions import Gate, Meeting
from ledger.core.gates.expressions import Call
from ledger.db import payloads
from ledger.models import Project, Step
from ledger.models.projections import WRITE

WRITES = 1_000
SECONDS = 5.0  # Large arguments and loops can make 1,000 too many for a page.
EXAMPLES = 5
_AT_ONCE = 50


@dataclass
class Trial:
    tried: int = 0
    matched: int = 0
    caught: int = 0  # Those that it would have denied, asked about or held back.
    failed: int = 0  # Of those, because an expression had no answer.
    failure: str = ""
    examples: list[Step] = field(default_factory=list)


def try_out(project: Project, gate: Gate) -> Trial:
    """On the writes of the newest runs. One whose arguments were erased is left out."""
    writes = Step.objects.filter(WRITE, run__project=project, tries__gt=0).exclude(declaration="{}")
    newest = writes.select_related("run").defer("evidence").order_by("-run_id", "-position")[:WRITES]
    trial, met, deadline = Trial(), [], time.monotonic() + SECONDS
    for step in _with_arguments(newest):
        if time.monotonic() > deadline:
            break
        trial.tried += 1
        agent, args, step.declaration = step.run.owner, step.declared.get("args"), "{}"
        if gate.applies(agent, step.tool, True) and (meeting := gate.meet(Call(agent, step.tool, args))):
            met.append((step, meeting))
    taken: dict[str, list[tuple[float, float]]] = defaultdict(list)
    for step, meeting in sorted(met, key=lambda pair: pair[0].granted_at or 0):
        trial.matched += 1
        if meeting.failure:
            trial.failed, trial.failure = trial.failed + 1, meeting.failure
        if meeting.failure or gate.then != "limit" or not _fits(step, meeting, taken[meeting.by]):
            trial.caught += 1
            trial.examples = [step, *trial.examples][:EXAMPLES]
    return trial


def _with_arguments(steps: QuerySet[Step]) -> Iterator[Step]:
    rows = steps.iterator(_AT_ONCE)
    while page := list(islice(rows, _AT_ONCE)):
        payloads.fill(page, with_evidence=False)
        yield from page


def _fits(step: Step, meeting: Meeting, taken: list[tuple[float, float]]) -> bool:
    now, gate = step.granted_at or 0.0, meeting.gate
    if round(meeting.amount + sum(took for at, took in taken if at > now - (gate.per or 0)), 6) > (gate.max or 0):
        return False
    if step.state != State.FAILED:
        taken.append((now, meeting.amount))
    return True
