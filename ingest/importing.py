"""Writes log files into the ledger, through the same path as agents' events."""

import json
import math
import shutil
import tempfile
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import chain, groupby, product
from pathlib import Path
from typing import IO

from django.db import transaction

from ingest import claude_runs, transcript
from ingest.readers import atif, claude_code, gemini_cli, otlp
from ingest.readers import events as own_events
from ingest.readers.chats import conversations
from ingest.readers.codex import exec_events, rollout
from ingest.readers.log import Log, Reader, Ready, Session, Usage
from ledger import append
from ledger.core.enums import Orphaned, State, Status
from ledger.core.errors import Excessive, Invalid
from ledger.core.json_text import Json
from ledger.core.plurals import count
from ledger.core.protocol.answers import Answer, Rejected, Wait
from ledger.core.unit_of_work import Sender
from ledger.jsonio.files import UNREAD_CALL, Source
from ledger.models import Event, Project, Run, Step

READERS: tuple[Reader, ...] = (otlp, own_events, rollout, exec_events, gemini_cli, atif, claude_code, conversations)
# Each chunk is a transaction, and on SQLite every live agent waits for it.
CHUNK = 500
CHUNK_BYTES = 4 << 20  # The ledger holds several copies of a chunk while it writes.
UNKNOWN_FORMAT = "unknown_format"
_SUFFIXES = tuple(map("".join, product((".json", ".jsonl", ".ndjson", ".traj"), ("", ".gz", ".zst"))))


@dataclass(frozen=True)
class Imported:
    run: str
    added: int  # Events.


@dataclass
class LeftOut:
    """What an import could not take. It is always told, also when it is nothing."""

    unread_calls: int = 0
    other_problems: int = 0

    def note(self, problem: Invalid) -> None:
        self.unread_calls += problem.code == UNREAD_CALL
        self.other_problems += problem.code != UNREAD_CALL

    def __str__(self) -> str:
        others = f" {count(self.other_problems, 'other problem')} may hide more." if self.other_problems else ""
        return f"{count(self.unread_calls, 'call')} could not be read.{others}"


def files_in(folder: Path) -> list[Path]:
    """The shallowest first, so that a session comes before its subagents."""
    found = (path for path in folder.rglob("*") if path.name.lower().endswith(_SUFFIXES) and path.is_file())
    return sorted(found, key=lambda path: (len(path.parts), path.name.startswith("agent-"), path))


def subagents_of(path: Path) -> list[Path]:
    """Claude Code keeps them in a folder named after the session's file."""
    return sorted((path.parent / path.name.partition(".")[0] / "subagents").rglob("*.jsonl*"))


def import_stream(
    project: Project,
    actor: str,
    file: IO[bytes],
    progress: Callable[[int], object] | None = None,
    patience: float = math.inf,
) -> Iterator[Imported | Invalid]:
    """An `Invalid` for whatever could not be taken, and each run that the file holds."""
    if not file.seekable():
        with tempfile.TemporaryFile() as copy:
            shutil.copyfileobj(file, copy)
            yield from import_stream(project, actor, copy, progress, patience)
        return
    source = Source(file, progress, patience)
    if kind := source.other_kind:
        yield Invalid("unreadable", kind)
        return
    reader = next((reader for reader in READERS if reader.detect(source)), None)
    if reader is None:
        yield _unknown(source)
        return
    writer = _Writer(project, actor, from_log=reader is not own_events)
    read = claude_runs.placed(project, claude_code.read(source)) if reader is claude_code else reader.read(source)
    for sort, found in groupby(read, key=type):
        if sort is Ready:
            yield from writer.ready(one for one in found if isinstance(one, Ready))
            continue
        for one in found:
            if isinstance(one, Session):
                yield from writer.session(one)
            elif isinstance(one, Log):
                yield from writer.conversation(one)
            elif isinstance(one, Invalid):
                yield one
    yield from writer.end()
    yield from source.problems
    yield from (Imported(run, added) for run, added in writer.added.items())


def _unknown(source: Source) -> Invalid:
    formats = f"The formats are {', '.join(reader.NAME for reader in READERS)}."
    if source.head:
        return Invalid(UNKNOWN_FORMAT, f"It is in no known log format. {formats}")
    cause = next((one.detail for one in source.problems if one.code != "bad_log"), "The file is empty.")
    return Invalid("unreadable", f"{cause} {formats}")


class _Writer:
    """One file's events. Each method yields what the ledger rejected."""

    def __init__(self, project: Project, actor: str, *, from_log: bool) -> None:
        self.added: Counter[str] = Counter()  # Has every run that the file speaks of and the ledger holds.
        self._project = project
        self._actor = actor
        self._from_log = from_log
        self._append = partial(append.submit, project, actor, sender=Sender(imports=True), from_log=from_log)
        self._runs = Run.objects.filter(project=project)
        self._sessions: defaultdict[str, transcript.SessionEvents] = defaultdict(transcript.SessionEvents)
        self._last_times: dict[str, float | None] = {}
        self._live: set[str] = set()

    def ready(self, events: Iterable[Ready]) -> Iterator[Invalid]:
        for chunk in _chunks(events):
            yield from self._submit(chunk)

    def conversation(self, log: Log) -> Iterator[Invalid]:
        wanted = _run_name(log.run)
        if log.plain_run not in ("", wanted) and not self._runs.filter(name=wanted).exists():
            wanted = log.plain_run if self._runs.filter(name=log.plain_run).exists() else wanted
        events = list(transcript.events(wanted, log))
        run, stored = _home(self._project, wanted, events)
        events[0] |= _description(log) | _parent(log)
        new = [event for event in events if transcript.place(event["id"]) not in stored]
        if stored:
            self.added[run] += 0
            new = self._without_old_news(run, new)
        ending = transcript.ending(events[-1]["id"], events[-1].get("at"))
        length = sum(transcript.APART not in event["id"] for event in events)
        is_shorter_copy = f"{transcript.ID_PREFIX}{length + 1}" in stored
        if is_shorter_copy or transcript.place(ending["id"]) in stored:
            if new:
                self._last_times[run] = ending.get("at")
        elif new or self._runs.filter(name=run, status=Status.ACTIVE).exists():
            new.append(ending)
        yield from self.ready(Ready(event | {"run": run}) for event in new)

    def session(self, log: Session) -> Iterator[Invalid]:
        run = _run_name(log.run)
        known = self._runs.filter(name=run).exists()
        stored = Event.objects.filter(run__in=self._runs.filter(name=run))
        entries = transcript.unwrapped(log.entries, lambda own: known and stored.filter(request=own).exists())
        opening = []
        for entry in entries:
            opening.append(entry)
            if not isinstance(entry, Usage):
                break
        else:
            if not known:
                return  # Talk alone makes no run.
        about = {} if known and log.aside else _description(log)
        if known and self._runs.filter(name=run, erased_seq__gt=0).exists():
            about = {}  # A log that has grown still opens with the title and labels that were erased.
        about |= _parent(log)
        if known:
            self.added[run] += 0
        if log.is_live:
            self._live.add(run)
        self._last_times.setdefault(run, None)
        events = (Ready(self._sessions[run].of(entry) | {"run": run}) for entry in chain(opening, entries))
        for chunk in _chunks(events):
            self._last_times[run] = chunk[-1].event.get("at")
            if new := self._unstored(run, chunk):
                yield from self._submit([Ready(new[0].event | about), *new[1:]])
                about = {}

    def end(self) -> Iterator[Invalid]:
        """Orphans the calls that are still unanswered."""
        for name, added in list(self.added.items()):
            if name in self._live:
                continue
            run = self._runs.get(name=name)
            if name in self._last_times:
                if run.status == Status.ACTIVE or (added and run.status == Status.INTERRUPTED):
                    ending = transcript.ending(f"{transcript.ID_PREFIX}{run.seq}", self._last_times[name])
                    yield from self._submit([Ready(ending | {"run": name})])
            # A run that an agent opened may be alive, and keeps its lease.
            elif run.status == Status.ACTIVE and Event.objects.filter(run=run, seq=1, actor=self._actor).exists():
                append.lapse(self._project, name)

    def _without_old_news(self, run: str, events: list[Json]) -> list[Json]:
        """An earlier copy of a conversation may end with a call that waits, of which a later one has said more."""
        if not any(event.get("outcome") in ("paused", "unknown") for event in events):
            return events
        steps = Step.objects.filter(run__in=self._runs.filter(name=run))
        settled = steps.exclude(state__in=(State.PLANNED, State.RUNNING, State.ORPHANED))
        begun = settled | steps.filter(reason=Orphaned.UNKNOWN_OUTCOME)
        past = {
            (outcome, name)
            for outcome, found in (("unknown", settled), ("paused", begun))
            for name in found.values_list("name", flat=True)
        }
        return [event for event in events if (event.get("outcome"), event.get("step")) not in past]

    def _unstored(self, run: str, chunk: list[Ready]) -> list[Ready]:
        first = {one.event["id"]: one for one in reversed(chunk)}
        covering = {own: [own, *transcript.superseding(own)] for own in first}
        events = Event.objects.filter(run__in=self._runs.filter(name=run), request__in={*chain(*covering.values())})
        stored = set(events.values_list("request", flat=True))
        return [one for one in chunk if first[own := one.event["id"]] is one and stored.isdisjoint(covering[own])]

    def _open(self, events: list[Json]) -> list[Answer]:
        """Records the import with the first events that it stores, so one that brings nothing new leaves no trace."""
        with transaction.atomic():
            results = self._append(events)
            if run := next((result.run for result in results if result.status == "recorded"), None):
                append.configure(self._project, self._actor, "log_imported", run=run)
            return results

    def _submit(self, chunk: list[Ready]) -> Iterator[Invalid]:
        events = [one.event for one in chunk]
        try:
            results = self._append(events) if self.added.total() else self._open(events)
        except Excessive as problem:
            if half := len(chunk) // 2:
                yield from chain(self._submit(chunk[:half]), self._submit(chunk[half:]))
                return
            results = [Rejected(code=problem.code, detail=problem.detail)]
        for one, result in zip(chunk, results, strict=True):
            if isinstance(result, Rejected) and result.code == "id_reused" and self._from_log:
                self.added[str(result.run)] += 0  # It is stored, as an earlier version or other settings read it.
                continue
            if isinstance(result, Rejected):
                code, detail = result.code, result.detail
            elif isinstance(result, Wait) and result.status == "deferred":
                code, detail = "deferred", result.detail
            else:
                self.added[str(result.run)] += result.status == "recorded"
                continue
            step = f" of step {one.event['step']}" if "step" in one.event else ""
            where = one.where or f"Run {one.event.get('run')}, {one.event.get('type')}{step}"
            is_call = one.event.get("type") == "intent" or (one.event.get("type") == "receipt" and "tool" in one.event)
            yield Invalid(UNREAD_CALL if is_call else code, f"{where}: {detail}")


def _chunks(events: Iterable[Ready]) -> Iterator[list[Ready]]:
    chunk, size = [], 0
    for one in events:
        chunk.append(one)
        size += len(json.dumps(one.event))
        if len(chunk) >= CHUNK or size >= CHUNK_BYTES:
            yield chunk
            chunk, size = [], 0
    if chunk:
        yield chunk


def _run_name(wanted: str) -> str:
    return transcript.name(wanted).replace("/", "-")


def _parent(log: Log | Session) -> Json:
    return {"parent": _run_name(log.parent)} if log.parent else {}


def _description(log: Log | Session) -> Json:
    title = {"run_title": log.title} if log.title else {}
    return {**title, "agent": transcript.name(log.agent) or log.labels["source"], "labels": dict(log.labels)}


def _home(project: Project, wanted: str, events: list[Json]) -> tuple[str, dict[str, str]]:
    """The run that these events belong in, and the ids of those imported into it so far, by place.

    Two conversations can open alike and then part ways. The one that comes second gets a run of its own, named after
    the first event in which they differ.
    """
    run = wanted
    while True:
        ids = Event.objects.filter(run__project=project, run__name=run, request__startswith=transcript.ID_PREFIX)
        stored = {transcript.place(known): known for known in ids.values_list("request", flat=True) if known}
        mine = (event["id"] for event in events)
        parting = next((own for own in mine if stored.get(transcript.place(own), own) != own), None)
        if parting is None:
            return run, stored
        run = f"{run}-{parting[-6:]}"
