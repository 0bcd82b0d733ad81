import time

import pytest

from ledger.accounts import projects
from ledger.core.errors import BadConfiguration
from ledger.delivery import executors
from ledger.models.projects import Executor
from ledger.models.record import Payload

ACTOR = "admin"


@pytest.fixture
def project(db):
    return projects.ensure_project("shop", ACTOR)


def test_an_agents_own_address_comes_before_the_one_for_all(project):
    assert executors.find(project, "checkout") is None
    executors.register(project, "*", "http://127.0.0.1/all", ACTOR)
    executors.register(project, "checkout", "http://127.0.0.1/own", ACTOR)
    executors.seen(project, "mailer")
    assert executors.find(project, "checkout").url == "http://127.0.0.1/own"
    assert executors.find(project, "mailer").url == "http://127.0.0.1/all"
    assert executors.find(projects.ensure_project("other", ACTOR), "checkout") is None


def test_registering_again_replaces_the_address_and_the_secret(project):
    old = executors.register(project, "checkout", "http://127.0.0.1/old", ACTOR)
    new = executors.register(project, "checkout", "http://127.0.0.1/new", ACTOR)
    executor = executors.find(project, "checkout")
    assert (executor.url, executor.secret) == ("http://127.0.0.1/new", new)
    assert new != old


def test_the_ledger_learns_the_host_but_neither_the_secret_nor_the_rest_of_the_address(project):
    secret = executors.register(project, "checkout", "http://127.0.0.1:9000/undo?token=swordfish", ACTOR)
    stored = str(list(Payload.objects.values()))
    assert "127.0.0.1:9000" in stored
    assert "swordfish" not in stored
    assert secret not in stored


def test_a_puller_is_listening_until_it_has_been_silent_for_a_while(project):
    assert not executors.listening(project, "checkout")
    executors.seen(project, "checkout")
    assert executors.listening(project, "checkout")
    assert not executors.listening(project, "mailer")
    assert executors.find(project, "checkout") is None
    Executor.objects.update(seen_at=time.time() - executors.LISTENING_SECONDS - 1)
    assert not executors.listening(project, "checkout")


@pytest.mark.parametrize(
    "url",
    ["", "/undo", "ftp://127.0.0.1/", "http://", "http://127.0.0.1:99999/", "http://a:b@127.0.0.1/", "http://a/ b"],
)
def test_an_address_that_cannot_be_posted_to_is_refused(project, url):
    with pytest.raises(BadConfiguration, match="address"):
        executors.register(project, "checkout", url, ACTOR)
