"""Counts new events into the Overview's tables. It only reads what agents write, and locks none of it."""

import json
import logging
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import asdict, dataclass, field

from django.db import transaction
from django.db.models import F, QuerySet

from ledger.core import apply
from ledger.core.counting import Figure, Memory, Occurrence, Reader
from ledger.core.enums import PROJECT_RUN, State
from ledger.core.errors import UNREADABLE
from ledger.core.json_text import Json, dumps
from ledger.db import sql
from ledger.db.inserts import Insert, insert
from ledger.db.sql import Row
from ledger.db.tables import overwriting
from ledger.models import Contribution, CountedRun, CountedStep, Event, Project, Rollup, Run, Tally
from ledger.models.overview import ALL_RUNS, MINUTE, SPANS
from ledger.models.packing import Whole
from ledger.reads.figures import uncounted

logger = logging.getLogger(__name__)

TURN_SECONDS = 3.0  # Then the next project has its turn. Beat asks again every five seconds.
RUNS_AT_ONCE = 200
EVENTS_AT_ONCE = 1_000  # For one transaction. On SQLite, writers wait for it.

_KEPT = ("seq", "steps", "updated_at", "memory")
_RUNS = Insert(
    "ledger_countedrun", ("run_id", "project_id", *_KEPT), overwriting("ledger_countedrun", _KEPT, ["run_id"])
)
_STEPS = Insert(
    "ledger_countedstep", ("run_id", "name", "facts"), overwriting("ledger_countedstep", ["facts"], ["run_id", "name"])
)
_CONTRIBUTIONS = Insert(
    "ledger_contribution", ("run_id", "project_id", "figure", "part", "start"), "ON CONFLICT DO NOTHING"
)
_TALLIES = Insert(
    "ledger_tally",
    ("project_id", "span", "figure", "start", "part", "count", "seconds", "first_run", "last_run"),
    """ON CONFLICT (project_id, span, figure, start, part) DO UPDATE SET
    count = ledger_tally.count + excluded.count, seconds = ledger_tally.seconds + excluded.seconds,
    first_run = CASE WHEN excluded.first_run < ledger_tally.first_run
        THEN excluded.first_run ELSE ledger_tally.first_run END,
    last_run = CASE WHEN excluded.last_run > ledger_tally.last_run
        THEN excluded.last_run ELSE ledger_tally.last_run END""",
)


class _Overtaken(Exception):
    """Another worker has saved since this one began."""


@dataclass
class Batch:
    """What is saved in one transaction."""

    events: int = 0
    runs: list[Row] = field(default_factory=list)
    steps: list[Row] = field(default_factory=list)
    occurrences: list[tuple[int, Occurrence]] = field(default_factory=list)  # Each with its run's id.

    def save(self, project: Project) -> None:
        tallies: dict[Row, Row] = {}
        contributions = set()
        for run, (figure, at, parts, seconds) in self.occurrences:
            for part in ("", *parts):
                if figure != Figure.RUNS:  # A run's own row says when it started.
                    contributions.add((run, project.pk, figure.value, part, int(at // MINUTE) * MINUTE))
                for span in SPANS:
                    key = project.pk, span, figure.value, int(at // span) * span, part
                    count, waited, first, last = tallies.get(key, (0, 0.0, run, run))
                    tallies[key] = count + 1, waited + seconds, min(first, run), max(last, run)
        insert(
            [
                (_RUNS, self.runs),
                (_STEPS, self.steps),
                (_CONTRIBUTIONS, sorted(contributions)),
                (_TALLIES, [key + sums for key, sums in tallies.items()]),
            ]
        )


def count_all() -> None:
    """What beat asks for. Safe to run twice at once."""
    began = time.time()
    idle = list(uncounted.with_nothing_new().values_list("pk", flat=True))
    with transaction.atomic():
        free = Rollup.objects.select_for_update(skip_locked=True).filter(pk__in=idle, unread_below=0)
        Rollup.objects.filter(pk__in=free.values("pk")).update(counted_until=began)
    for project in Project.objects.exclude(pk__in=idle).order_by("pk"):
        count(project, TURN_SECONDS)


def count(project: Project, seconds: float = float("inf")) -> None:
    """Goes on from where it last stopped, until all is counted or the time is up."""
    deadline = time.monotonic() + seconds
    rollup, _ = Rollup.objects.get_or_create(project=project, defaults={"seal": uncounted.last_seal(project)})
    try:
        for _saved in _Pass(project, rollup).transactions():
            if time.monotonic() >= deadline:
                return
    except _Overtaken:
        return


def forget() -> None:
    """Has everything counted afresh."""
    with transaction.atomic():
        for project in Project.objects.order_by("pk"):
            afresh = {"seal": uncounted.last_seal(project), "unread_below": ALL_RUNS, "counted_until": None}
            Rollup.objects.filter(project=project).update(version=F("version") + 1, **afresh)
        for model in (CountedRun, CountedStep, Tally, Contribution):
            model.objects.all().delete()


class _Pass:
    def __init__(self, project: Project, rollup: Rollup) -> None:
        self._project = project
        self._rollup = rollup

    def transactions(self) -> Iterator[None]:
        """Yields after each one that has brought it further."""
        project, rollup, began = self._project, self._rollup, time.time()
        yield from self._count(uncounted.unsealed(project).values_list("pk", flat=True))
        for number in range(rollup.seal + 1, uncounted.last_seal(project) + 1):
            listed = uncounted.sealed(project, number)
            yield from self._count(listed or ())
            self._save(seal=number, unread_below=ALL_RUNS if listed is None else rollup.unread_below)
            yield
        while rollup.unread_below:  # Newest first, as those are what the page opens with.
            older = Run.objects.filter(project=project, pk__lt=rollup.unread_below).order_by("-pk")
            ids = list(older.values_list("pk", flat=True)[:RUNS_AT_ONCE])
            yield from self._count(ids)
            self._save(unread_below=ids[-1] if len(ids) == RUNS_AT_ONCE else 0)
            if rollup.unread_below:
                yield
        self._save(counted_until=began)

    def _count(self, runs: Iterable[int]) -> Iterator[None]:
        ids, batch = list(runs), Batch()
        for start in range(0, len(ids), RUNS_AT_ONCE):
            some = ids[start : start + RUNS_AT_ONCE]
            known = CountedRun.objects.in_bulk(some)
            rows = uncounted.among(Run.objects.filter(pk__in=some).exclude(name=PROJECT_RUN))
            for run, seq, from_log in list(rows.values_list("pk", "seq", "from_log")):
                counted = known.get(run) or CountedRun(run_id=run, seq=0, steps=0, updated_at=0.0, memory="{}")
                while counted.seq < seq:
                    self._read(batch, counted, seq, from_log=from_log)
                    if batch.events >= EVENTS_AT_ONCE:
                        self._save(batch)
                        batch = Batch()
                        yield
        if batch.runs:
            self._save(batch)

    def _read(self, batch: Batch, counted: CountedRun, seq: int, *, from_log: bool) -> None:
        """Adds the run's next events to the batch: up to `seq`, or else until the batch is full."""
        run, until = counted.run_id, min(seq, counted.seq + EVENTS_AT_ONCE - batch.events)
        texts = _texts(Event.objects.filter(run=run, seq__gt=counted.seq, seq__lte=until))
        until = until if texts else seq  # Only a damaged run has such a gap.
        reader = Reader(Memory(**json.loads(counted.memory)), {}, from_log=from_log)
        records = [record for text in texts if (record := _opened(text))]
        if counted.seq:
            names = {name for record in records for name in record["changes"].get("steps", ())}
            reader.steps.update(_steps_until(run, counted.seq, names))
        stored, damaged = set(reader.steps), len(texts) - len(records)
        for record in records:
            try:
                batch.occurrences += [(run, one) for one in reader.read(record) if 0 <= one.at < ALL_RUNS]
                counted.updated_at = float(record["recorded_at"])
            except UNREADABLE:
                damaged += 1
        if damaged:
            logger.error("The Overview of %s leaves out damaged records. Run `afterlog verify`.", self._project.slug)
        batch.events += until - counted.seq
        counted.seq, counted.memory = until, dumps(asdict(reader.memory))
        counted.steps += len(reader.steps) - len(stored)
        batch.runs.append((run, self._project.pk, *(getattr(counted, name) for name in _KEPT)))
        for name, facts in reader.steps.items():
            if name in stored or facts.get("state") != State.COMMITTED:
                batch.steps.append((run, name, dumps(facts)))

    def _save(self, batch: Batch | None = None, **progress: float) -> None:
        rollup = self._rollup
        with transaction.atomic():
            unchanged = Rollup.objects.filter(project=self._project, version=rollup.version)
            if not unchanged.update(version=rollup.version + 1, **progress):
                raise _Overtaken
            if batch:
                batch.save(self._project)
        for name, value in (progress | {"version": rollup.version + 1}).items():
            setattr(rollup, name, value)


def _steps_until(run: int, seq: int, names: set[str]) -> dict[str, Json]:
    """As a `Reader` left those that the run had by then. One that was committed when it was first read has no row."""
    rows = sql.look_up("t.name, t.facts", "ledger_countedstep", ("run_id", "name"), run, names)
    steps: dict[str, Json] = {name: json.loads(facts) for name, facts in rows}
    with sql.leniently():
        rows = sql.look_up("t.name, t.trail", "ledger_step", ("run_id", "name"), run, names - steps.keys())
    trails: dict[str, str] = dict(rows)
    seqs = {int(one) for trail in trails.values() for one in trail.split() if one.isdecimal()}
    for trail in filter(apply.is_cut, trails.values()):
        seqs.update(range(int(trail.split()[0]), seq + 1))
    reader, earlier = Reader(Memory(), {}, from_log=False), sorted(one for one in seqs if one <= seq)
    for start in range(0, len(earlier), EVENTS_AT_ONCE):
        for text in _texts(Event.objects.filter(run=run, seq__in=earlier[start : start + EVENTS_AT_ONCE])):
            with suppress(*UNREADABLE):  # It was logged when it was first read.
                list(reader.read(json.loads(text)))
    return steps | {name: facts for name, facts in reader.steps.items() if name in trails}


def _texts(events: QuerySet[Event]) -> list[str]:
    with sql.leniently():
        return list(events.order_by("seq").values_list(Whole("record"), flat=True))


def _opened(text: str) -> Json | None:
    try:
        record: Json = json.loads(text)
        return record if all(name.isprintable() for name in record["changes"].get("steps", {})) else None
    except UNREADABLE:
        return None
