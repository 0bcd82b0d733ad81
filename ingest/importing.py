"""Writes log files into the ledger, through the same path as agents' events."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ingest import transcript
from ingest.readers import READERS
from ingest.readers.log import Log, Source
from ledger import append
from ledger.core.errors import Invalid
from ledger.models import Event, Project

# Each chunk is a transaction, and on SQLite every live agent waits for it.
CHUNK = 500
UNKNOWN_FORMAT = "unknown_format"
_SUFFIXES = tuple(f"{suffix}{packed}" for suffix in (".json", ".jsonl", ".ndjson") for packed in ("", ".gz"))


@dataclass(frozen=True)
class Imported:
    run: str
    added: int  # Events.


def files_in(folder: Path) -> list[Path]:
    return sorted(path for path in folder.rglob("*") if path.name.lower().endswith(_SUFFIXES) and path.is_file())


def import_file(project: Project, actor: str, path: Path) -> Iterator[Imported | Invalid]:
    """Each run that the file holds, and an `Invalid` for whatever could not be taken."""
    source = Source(path)
    try:
        reader = next((reader for reader in READERS if reader.detect(source)), None)
    except Invalid as error:
        yield error
        return
    if reader is None:
        known = ", ".join(reader.NAME for reader in READERS)
        yield Invalid(UNKNOWN_FORMAT, f"It is in no known log format ({known}).")
        return
    for log in reader.read(source):
        if isinstance(log, Invalid):
            yield log
        else:
            yield from _import_log(project, actor, log, reader.NAME)


def _import_log(project: Project, actor: str, log: Log, source: str) -> Iterator[Imported | Invalid]:
    events = list(transcript.events(log.run, log.entries))
    run, stored = _home(project, log.run, events)
    events[0] |= {
        "run_title": log.title,
        "agent": transcript.name(log.agent) or source,
        "labels": {**log.labels, "source": source},
    }
    shorter_copy = f"{transcript.ID_PREFIX}{len(events) + 1}" in stored
    if not shorter_copy:
        events.append(transcript.ending(events[-1]["id"]))
    new = [{**event, "run": run} for event in events if transcript.place(event["id"]) not in stored]
    added = 0
    for start in range(0, len(new), CHUNK):
        chunk = new[start : start + CHUNK]
        for event, result in zip(chunk, append.submit(project, actor, chunk), strict=True):
            added += result["status"] == "recorded"
            if result["status"] == "rejected":
                about = f" of step {event['step']}" if "step" in event else ""
                yield Invalid(result["code"], f"Run {run}, {event['type']}{about}: {result['detail']}")
    if added or stored:
        yield Imported(run, added)


def _home(project: Project, wanted: str, events: list[dict[str, Any]]) -> tuple[str, dict[str, str]]:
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
