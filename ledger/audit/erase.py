"""Erasing runs on request: one by its id, or all that were ever given a label."""

import json
import re
import unicodedata
from collections.abc import Iterator
from typing import Any

from django.db.models import Q, QuerySet
from pydantic import Field

from ledger.append import configure, transact
from ledger.core.enums import PROJECT_RUN, Status
from ledger.core.errors import Invalid, Missing
from ledger.core.json_text import Json, canonical, fingerprint, line
from ledger.core.protocol.answers import Document
from ledger.core.rules import erasure
from ledger.core.rules.erasure import By
from ledger.core.rules.recovery.decisions import check_reason
from ledger.core.unit_of_work import UnitOfWork
from ledger.models import Event, Payload, Project, Run
from ledger.models.packing import LABELS

LIVE = (Status.ACTIVE, Status.HELD, Status.RESUMING)
_PAGE = 200  # Payloads read at once. Each may hold megabytes.
_SHORT = 4  # A value of fewer characters is in many words by chance.


class ErasedRun(Document):
    """What an erasure took from one run, or would take."""

    run: str
    status: Status
    payloads: int = Field(description="How many were deleted.")
    repeated: bool = Field(description="It had been erased, and nothing has happened in it since.")


def erase_run(run: Run, actor: str, reason: str, *, dry_run: bool = False) -> ErasedRun:
    check_reason(reason)
    return preview(run) if dry_run else _erase(run, actor, {"reason": reason}, {"by": By.RUN})


def erase_label(project: Project, label: str, actor: str, reason: str, *, dry_run: bool = False) -> list[ErasedRun]:
    """`label` is NAME=VALUE. Each run is a transaction of its own, so a call that is cut short can be repeated."""
    name, _, value = _composed(label).partition("=")
    if not name or not value:
        raise Invalid("invalid_request", "A label is given as NAME=VALUE, and neither may be empty.")
    check_reason(reason)
    if _holds(reason, value):
        raise Invalid("invalid_request", "The reason is kept, so it must not hold the label's value. Reword it.")
    keyed = fingerprint(bytes.fromhex(project.secret), "label", [name, value])
    found = _labelled(project, name, value)
    if not found:
        detail = f"No run of project {project} has that value for the label {line(name)}, so nothing was erased."
        raise Missing("not_found", f"{detail} Names and values match whole, and case counts.")
    for run in found:
        erasure.check(run.name, run.status)
    if dry_run:
        return [preview(run) for run in found]
    content, done = {"reason": reason, "label": name}, []
    try:
        for run in found:
            erased = _erase(run, actor, content, {"by": By.LABEL, "label": keyed})
            done.append(erased)
    finally:
        if fresh := sum(not one.repeated for one in done):
            configure(project, actor, "erased", **content, fingerprint=keyed, runs=fresh)
    return done


def preview(run: Run) -> ErasedRun:
    erasure.check(run.name, run.status)
    repeated = run.erased_seq == run.seq
    payloads = 0 if repeated else Payload.objects.filter(run=run).count()
    return ErasedRun(run=run.name, status=Status(run.status), payloads=payloads, repeated=repeated)


def within(work: UnitOfWork, run: Run, actor: str, content: Json, facts: Json) -> ErasedRun:
    """For a transaction that holds the run's lock."""
    locked, payloads = work.run(run.name), Payload.objects.filter(run=run).count()
    facts = facts | {"payloads": payloads}
    # The run may be written to again without its labels, and a later request by label must still find it.
    if fingerprints := {work.fingerprint("label", label) for _, label in _labels(Payload.objects.filter(run=run))}:
        facts["labels"] = sorted(fingerprints)
    fresh = erasure.erase(work, locked, actor, content, facts)
    return ErasedRun(run=run.name, status=Status(locked.status), payloads=payloads if fresh else 0, repeated=not fresh)


def _erase(run: Run, actor: str, content: Json, facts: Json) -> ErasedRun:
    return transact(run.project, [run.name], lambda work: within(work, run, actor, content, facts))


def _labelled(project: Project, name: str, value: str) -> list[Run]:
    """Read from the payloads, as a run's row holds only each label's latest value, and only the start of that."""
    wanted = [[name, meaning] for meaning in _meanings(value)]
    spelled = {canonical(label) for label in wanted}
    payloads = Payload.objects.filter(Q(run__project=project) & ~Q(run__name=PROJECT_RUN))
    ids = {run_id for run_id, label in _labels(payloads) if label[0] == name and canonical(label) in spelled}
    # After the payloads, so that a run which is erased meanwhile is found one way or the other.
    erasures = Event.objects.filter(project=project, decision=True, type="erasure").values_list("run_id", "record")
    sought = {fingerprint(bytes.fromhex(project.secret), "label", label) for label in wanted}
    for run_id, record in erasures.iterator(_PAGE):
        if sought.intersection(json.loads(record)["facts"].get("labels", ())):
            ids.add(run_id)
    return list(Run.objects.select_related("project").order_by("pk").in_bulk(sorted(ids)).values())


def _labels(payloads: QuerySet[Payload]) -> Iterator[tuple[int, list[Any]]]:
    """Each label that these gave, as its name and value, with its run's id."""
    for run_id, text in payloads.filter(text__contains=LABELS).values_list("run_id", "text").iterator(_PAGE):
        if isinstance(labels := json.loads(text)["content"].get("labels"), dict):
            for name, value in labels.items():
                yield run_id, [_composed(name), _composed(value) if isinstance(value, str) else value]


def _meanings(value: str) -> list[Any]:
    """What was typed is text, and may also be a number, a list or the like."""
    try:
        parsed = json.loads(value)
        canonical(parsed)  # Refuses NaN and the infinities, which are stored as text.
    except (ValueError, RecursionError):
        return [value]
    return [value] if isinstance(parsed, str) else [value, parsed]


def _composed(text: str) -> str:
    """An accent may be typed as part of its letter, or after it."""
    return unicodedata.normalize("NFC", text)


def _holds(reason: str, value: str) -> bool:
    said, wanted = _composed(reason).casefold(), value.casefold()
    return wanted in said if len(wanted) >= _SHORT else bool(re.search(rf"(?<!\w){re.escape(wanted)}(?!\w)", said))
