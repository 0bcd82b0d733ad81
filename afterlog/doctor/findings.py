"""What a check says."""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import StrEnum


class Grade(StrEnum):
    OK = "ok"
    WARNING = "warning"
    FAULT = "fault"
    SKIPPED = "skipped"


@dataclass(frozen=True, slots=True)
class Finding:
    grade: Grade
    text: str
    mend: str = ""


Findings = Iterator[Finding]


def ok(text: str) -> Finding:
    return Finding(Grade.OK, text)


def warning(text: str, mend: str) -> Finding:
    return Finding(Grade.WARNING, text, mend)


def fault(text: str, mend: str) -> Finding:
    return Finding(Grade.FAULT, text, mend)
