import pytest

from ledger.audit.rebuild import rebuild
from ledger.models import Project
from tests.support.desk import Clock, Desk


@pytest.fixture
def desk(db, monkeypatch):
    """Whatever a test does here, replaying the events must give the same state."""
    clock = Clock()
    for module in (
        "append",
        "decisions.single",
        "delivery.actions",
        "delivery.executors",
        "db.liveness",
        "audit.rebuild",
        "gates.changes",
        "reads.approvals",
        "reads.figures.gate_use",
    ):
        monkeypatch.setattr(f"ledger.{module}.time", clock)
    yield Desk(Project.objects.create(slug="shop"), clock)
    assert rebuild(check=True) == []


@pytest.fixture
def run(desk):
    """A managed run in its first attempt, with a lease of 60 s."""
    return desk.managed()
