import socket
import traceback
from collections import Counter
from contextlib import contextmanager
from random import Random

import pytest
from django.db import transaction

from tests.fuzz.mutations import SEED


class Trials:
    """Goes on after a failure, so that one run shows every kind."""

    def __init__(self, name):
        self.random = Random(f"{SEED} {name}")
        self.outcomes = Counter()
        self.failures = {}

    @contextmanager
    def of(self, case):
        try:
            yield
        except Exception as error:  # noqa: BLE001
            frames = [
                frame for frame in traceback.extract_tb(error.__traceback__) if "/lib/python" not in frame.filename
            ]
            place = f"{frames[-1].filename}:{frames[-1].lineno} {type(error).__name__}"
            self.failures.setdefault(place, f"{place}: {ascii(str(error))[:600]}\n    from {ascii(case)[:600]}")

    @contextmanager
    def undone(self, case):
        """Each case finds the database as the first did."""
        with self.of(case), transaction.atomic():
            yield
            transaction.set_rollback(True)

    def conclude(self):
        print(f"{self.outcomes.total()} cases: {dict(self.outcomes.most_common())}")
        if self.failures:
            pytest.fail("\n".join(self.failures.values()), pytrace=False)


@pytest.fixture
def trials(request):
    return Trials(request.node.name)


@pytest.fixture
def offline(db, monkeypatch):
    """A mutated address must lead nowhere."""

    def refuse(*arguments, **options):
        raise socket.gaierror(socket.EAI_NONAME, "The fuzz tests reach no address")

    monkeypatch.setattr(socket, "getaddrinfo", refuse)
    monkeypatch.setattr(socket.socket, "connect", refuse)
