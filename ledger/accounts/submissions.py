"""Lets one request carry out a form, and keeps its answer for the others that bring the same."""

import time
from enum import Enum, auto

from django.conf import settings
from django.db import IntegrityError, transaction

from ledger import encryption
from ledger.accounts.users import digest
from ledger.models import Submission

# An answer may show a new key, or values that have been erased since.
ANSWER_SECONDS = 900


class NoAnswer(Enum):
    UNSENT = auto()
    PENDING = auto()  # Or its server died, and then nobody knows what was done.
    FORGOTTEN = auto()


def claim(token: str) -> bool:
    """True for exactly one of the requests that bring this token."""
    now = time.time()
    try:
        with transaction.atomic():
            Submission.objects.filter(pk=digest(token), keep_until__lte=now).delete()
            Submission.objects.create(digest=digest(token), keep_until=now + settings.SESSION_COOKIE_AGE)
    except IntegrityError:
        return False
    return True


def keep(token: str, answer: str, *, seconds: float | None = None) -> None:
    """After `seconds`, if they are given, the same form may act again."""
    now = time.time()
    Submission.objects.filter(pk=digest(token)).update(
        answer=answer and encryption.encrypt(answer, under=token),
        is_answered=True,
        keep_answer_until=now + ANSWER_SECONDS,
        keep_until=now + (seconds or settings.SESSION_COOKIE_AGE),
    )


def answer(token: str) -> str | NoAnswer:
    row = Submission.objects.filter(pk=digest(token)).first()
    if row is None:
        return NoAnswer.UNSENT
    if not row.is_answered:
        return NoAnswer.PENDING
    if not row.answer or (row.keep_answer_until or 0) <= time.time():
        return NoAnswer.FORGOTTEN
    try:
        return encryption.decrypt(row.answer, under=token)
    except encryption.Unreadable:
        return NoAnswer.FORGOTTEN


def forget_old() -> None:
    now = time.time()
    if (old := Submission.objects.filter(keep_answer_until__lte=now)).exists():
        old.update(answer="", keep_answer_until=None)
    if (old := Submission.objects.filter(keep_until__lte=now)).exists():
        old.delete()
