"""Sends each seal, in order, to the folder and the webhook that the settings name.

They are settings and not rows, so that whoever can write to the database cannot point them elsewhere.
"""

import json
import logging
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from http import HTTPStatus
from pathlib import Path

from django.conf import settings
from django.db.models import Max, QuerySet

from ledger.atomic_file import keep
from ledger.audit import reading
from ledger.core.json_text import sha256
from ledger.core.seals import Damaged, Signed
from ledger.db import leases
from ledger.delivery import egress, webhooks
from ledger.models import Project, Seal, SealCopy
from ledger.reads import serializers

logger = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class Progress:
    kind: str  # "folder" or "webhook".
    number: int  # Of the last seal that it took.
    error: str


@dataclass(frozen=True, slots=True)
class _Destination:
    kind: str
    id: str
    send: Callable[[Project, Seal], str]  # Says what went wrong, if anything.


def progress(project: Project) -> list[Progress]:
    rows = {row.destination: row for row in SealCopy.objects.filter(project=project)}
    found = ((place.kind, rows.get(place.id, SealCopy())) for place in _destinations())
    return [Progress(kind, row.number, row.error) for kind, row in found]


def failing() -> QuerySet[SealCopy]:
    """Leaves out the addresses that the settings no longer name."""
    return SealCopy.objects.filter(destination__in=[place.id for place in _destinations()]).exclude(error="")


def send_all() -> None:
    """A failure is tried again at the next beat, for as long as it takes."""
    if _destinations():
        for project in Project.objects.all():
            send(project)


def send(project: Project) -> None:
    seals = Seal.objects.filter(project=project)
    newest = seals.aggregate(newest=Max("number"))["newest"] or 0
    for place in _destinations():
        row, _ = SealCopy.objects.get_or_create(project=project, destination=place.id)
        mine, seconds = SealCopy.objects.filter(pk=row.pk), 2 * settings.AFTERLOG_DELIVERY_TIMEOUT
        if not (lease := leases.take(mine, time.time(), seconds, number__lt=newest)):
            continue
        error = ""
        for seal in reading.seals(seals.filter(number__gt=mine.get().number)):
            if error := place.send(project, seal):
                logger.warning("The %s did not take seal %s of %s. %s", place.kind, seal.number, project.slug, error)
                break
            lease.renew(time.time(), number=seal.number)
        lease.release(error=error)


def in_folder(project: Project) -> Iterator[tuple[Path, Signed]]:
    """The copies that the folder has, where this server may read it."""
    if settings.AFTERLOG_SEAL_FOLDER:
        for path in _folder(project).glob("[0-9]*.json"):
            try:
                yield path, Signed.of(dict(json.loads(path.read_bytes())))
            except PermissionError:
                continue
            except (OSError, ValueError, TypeError, Damaged):
                yield path, Signed("", "", "", None)


def _destinations() -> list[_Destination]:
    known = (("folder", settings.AFTERLOG_SEAL_FOLDER, _write), ("webhook", settings.AFTERLOG_SEAL_URL, _post))
    return [_Destination(kind, sha256(str(address)), how) for kind, address, how in known if address]


def _folder(project: Project) -> Path:
    return Path(str(settings.AFTERLOG_SEAL_FOLDER)) / project.slug


def _write(project: Project, seal: Seal) -> str:
    # With its hash in its name, a forged seal cannot take the place of the true one.
    path = _folder(project) / f"{seal.number:010d}-{sha256(seal.text)[:16]}.json"
    try:
        # Not its parents: if the folder is a share that is not mounted, the copy would stay on this machine.
        path.parent.parent.mkdir(exist_ok=True)
        path.parent.mkdir(exist_ok=True)
        if not path.exists():
            keep(path, seal.line + "\n", 0o644)
    except OSError as error:
        return f"Cannot write to {path.parent}: {error.strerror}."
    return ""


def _post(project: Project, seal: Seal) -> str:
    data = seal.signed.document() | {"project": project.slug, "number": seal.number}
    message = {"type": "seal", "timestamp": serializers.timestamp(seal.sealed_at), "data": data}
    url, secret = settings.AFTERLOG_SEAL_URL, settings.AFTERLOG_SEAL_SECRET
    try:
        answer = webhooks.post(url, secret, f"seal_{seal.hash[:32]}", message, settings.AFTERLOG_DELIVERY_TIMEOUT)
    except (egress.Forbidden, egress.Unreached, egress.Unanswered) as error:
        return str(error)
    return "" if HTTPStatus.OK <= answer.status < HTTPStatus.MULTIPLE_CHOICES else f"It answered {answer.status}."
