"""Making seals: by beat, on demand, and to hand over to a new key."""

import logging
import re
import time
from dataclasses import dataclass
from typing import NamedTuple

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from django.db import IntegrityError, transaction
from django.db.models import Exists, OuterRef, QuerySet

from ledger.append import configure
from ledger.audit import keyring, reading, seal_copies
from ledger.audit.keyring import CannotSeal
from ledger.core.json_text import encodable, sha256
from ledger.core.seals import Damaged, public, sign
from ledger.db import sql
from ledger.models import Project, Run, Seal

logger = logging.getLogger(__name__)

MOST_HEADS = 10_000  # About a megabyte. More changed runs than this take several seals.
_MARKED_AT_ONCE = 200  # Their agents wait for the rows meanwhile.


class _Head(NamedTuple):
    id: int
    name: str
    seq: int
    head: str

    @property
    def sound(self) -> bool:
        """A damaged row is left for `verify` to name: listing it would make a seal that cannot be opened."""
        if not (isinstance(self.name, str) and isinstance(self.seq, int) and isinstance(self.head, str)):
            return False
        return encodable(self.name) == self.name and bool(re.fullmatch("[0-9a-f]{64}", self.head))


class _Tip(NamedTuple):
    """A project's last seal, with what it says under its signature. Its row's columns are anyone's word."""

    row: Seal
    number: int
    hash: str
    key: str


@dataclass(frozen=True, slots=True)
class Status:
    latest: Seal | None
    unsealed: int  # Runs with events that no seal lists yet.
    copies: list[seal_copies.Progress]
    problem: str  # Why this server cannot seal the project.


def status(project: Project) -> Status:
    last, problem = latest(project), ""
    try:
        _handing_over(_tip(project, last), keyring.read())
    except CannotSeal as error:
        problem = str(error)
    return Status(last, _unsealed(project).count(), seal_copies.progress(project), problem)


def latest(project: Project) -> Seal | None:
    return reading.last_seal(project.pk)


def seal(project: Project, *, whole: bool = False, key_lost: bool = False) -> Seal:
    """Seals every run that has changed, and gives the newest seal.

    `whole` makes a fresh seal that also lists unchanged runs, as far as there is room, so that it can stand alone.
    """
    while True:
        last, keys = _tip(project, latest(project), key_lost=key_lost), keyring.read()
        earlier_key = _handing_over(last, keys, key_lost=key_lost)
        key = (keys or keyring.read_or_make())[0]
        changed = _heads(_unsealed(project).order_by("id"))
        behind = len(changed) > MOST_HEADS
        if last and not (changed or whole) and last.key == public(key):
            return last.row
        newest = _heads(Run.objects.filter(project=project).order_by("-id")) if whole and not behind else []
        heads = list({head.id: head for head in (*changed, *newest)}.values())
        if made := _store(project, last, heads, key, earlier_key, whole=whole and len(heads) <= MOST_HEADS):
            _mark(heads[: min(len(changed), MOST_HEADS)])
            if not behind:
                return made


def seal_changed() -> None:
    """What beat asks for. Safe to run twice at once."""
    for project in Project.objects.filter(Exists(Run.objects.filter(project=OuterRef("pk"), unsealed=True))):
        try:
            seal(project)
        except CannotSeal as error:
            logger.error("Project %s was not sealed. %s", project.slug, error)


def rotate(actor: str, *, key_lost: bool = False) -> str:
    """Hands every project over to a new key, and gives its public half."""
    projects = Project.objects.order_by("slug")
    for project in projects:
        _handing_over(_tip(project, latest(project), key_lost=key_lost), keyring.read(), key_lost=key_lost)
    with keyring.rotating():
        new = public(keyring.read()[0])
        for project in projects.all():
            if (last := _tip(project, latest(project), key_lost=key_lost)) and last.key != new:
                configure(project, actor, "seal_key_rotated", key=new, earlier_key=last.key, key_lost=key_lost)
            seal(project, key_lost=key_lost)
    return new


def _tip(project: Project, last: Seal | None, *, key_lost: bool = False) -> _Tip | None:
    if last is None:
        return None
    try:
        said = last.signed.open()
        if (said.project, said.number) != (project.slug, last.number):
            raise Damaged("was made for another project or number")
    except Damaged as damage:
        if key_lost:
            return _Tip(last, int(last.number), sha256(encodable(last.text)), "")
        raise CannotSeal(
            f"Seal {last.number} {damage}, so it is not built upon. Verify against a seal kept elsewhere. "
            "To go on all the same, run `afterlog seal --rotate --key-lost`."
        ) from None
    return _Tip(last, said.number, last.hash, said.key)


def _handing_over(
    last: _Tip | None, keys: list[Ed25519PrivateKey], *, key_lost: bool = False
) -> Ed25519PrivateKey | None:
    """The key of the last seal, if another signs now. A seal by a stranger's key is never built upon."""
    known = [public(key) for key in keys]
    if last and last.key in known:
        return keys[position] if (position := known.index(last.key)) else None
    if last and not key_lost:
        raise CannotSeal(
            f"Seal {last.number} was signed by a key that this server does not have ({last.key[:16]}…). Put it back "
            f"in {keyring.SETTING} or the data folder's {keyring.FILE}. If it is lost, verify against a seal kept "
            "elsewhere, then run `afterlog seal --rotate --key-lost`."
        )
    return None


def _unsealed(project: Project) -> QuerySet[Run]:
    return Run.objects.filter(project=project, unsealed=True)


def _heads(runs: QuerySet[Run]) -> list[_Head]:
    with sql.leniently():
        rows = list(runs.filter(seq__gt=0).values_list(*_Head._fields)[: MOST_HEADS + 1])
    return [head for head in map(_Head._make, rows) if head.sound]


def _store(
    project: Project,
    last: _Tip | None,
    heads: list[_Head],
    key: Ed25519PrivateKey,
    earlier_key: Ed25519PrivateKey | None,
    *,
    whole: bool,
) -> Seal | None:
    """None if another process made the next seal first."""
    number, prev, now = last.number + 1 if last else 1, last.hash if last else "", round(time.time(), 6)
    listed = sorted((head.name, head.seq, head.head) for head in heads[:MOST_HEADS])
    signed = sign((project.slug, number, prev), now, listed, key, earlier_key, whole=whole)
    try:
        with transaction.atomic():
            return Seal.objects.create(
                project=project,
                number=number,
                sealed_at=now,
                key=public(key),
                hash=signed.hash,
                signature=signed.signature,
                handover=signed.handover or "",
                text=signed.text,
            )
    except IntegrityError:
        if Seal.objects.filter(project=project, number=number).exists():
            return None
        raise


def _mark(heads: list[_Head]) -> None:
    """After the seal is stored, and without waiting for any run: one that is left unmarked is only listed again."""
    for start in range(0, len(heads), _MARKED_AT_ONCE):
        sealed = {head.id: head.seq for head in heads[start : start + _MARKED_AT_ONCE]}
        with transaction.atomic():
            rows = Run.objects.select_for_update(skip_locked=True, no_key=True).filter(id__in=sealed)
            same = [run_id for run_id, seq in rows.values_list("id", "seq") if seq == sealed[run_id]]
            Run.objects.filter(id__in=same).update(unsealed=False)
