import pytest

from tests.client.hook.laptop import Laptop
from tests.client.ledger import Ledger


@pytest.fixture
def laptop(tmp_path):
    return Laptop(tmp_path)


@pytest.fixture
def claude(laptop, server, project):
    laptop.install(server.url, project.keys["agent"])
    return laptop


@pytest.fixture
def ledger(project):
    return Ledger(project, "claude-r")
