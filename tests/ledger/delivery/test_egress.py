"""The rules for outgoing addresses. Only loopback is ever connected to; the other addresses are merely judged."""

import socket
from ipaddress import ip_address, ip_network

import pytest

from ledger.accounts import projects
from ledger.alerts import channels, services
from ledger.core.errors import BadConfiguration
from ledger.delivery import egress, executors
from ledger.models import Channel, Executor
from tests.support.receivers import Hook
from tests.support.smtp import Mailbox


@pytest.fixture(autouse=True)
def defaults(settings, tmp_path):
    settings.AFTERLOG_HOME, settings.AFTERLOG_ALLOWED_NETWORKS = tmp_path, []


@pytest.mark.parametrize(
    "address",
    ["10.0.0.1", "100.64.0.1", "169.254.0.1", "0.0.0.0", "224.0.0.1", "::", "fd00::1", "fec0::1", "64:ff9b::a00:1"],
)
def test_an_address_that_is_not_public_is_forbidden_even_beside_loopback(address):
    egress.remember_listener("127.0.0.1")
    assert not egress.allowed(ip_address(address))


@pytest.mark.parametrize("address", [*map(ip_address, ["127.0.0.1", "::1", "::ffff:127.0.0.1"])], ids=str)
def test_loopback_is_allowed_only_while_the_web_server_of_this_data_folder_listens_there(settings, address):
    assert not egress.allowed(address)
    egress.remember_listener("127.0.0.1")
    assert egress.allowed(address)
    egress.remember_listener("0.0.0.0")
    assert not egress.allowed(address)
    egress.remember_listener("::1")
    settings.AFTERLOG_ALLOWED_NETWORKS = [ip_network("10.0.0.0/8")]
    assert not egress.allowed(address)


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost", "[::1]", "2130706433", "127.1", "10.0.0.1"])
def test_a_plainly_forbidden_address_is_refused_when_it_is_registered(db, host):
    egress.remember_listener("0.0.0.0")
    project = projects.ensure_project("shop", "admin")
    with pytest.raises(BadConfiguration, match="AFTERLOG_ALLOWED_NETWORKS"):
        executors.register(project, "checkout", f"http://{host}/undo", "admin")
    with pytest.raises(BadConfiguration, match=r"AFTERLOG_ALLOWED_NETWORKS|not a whole"):
        channels.add(project, f"http://{host}/hook", "admin")
    assert not Executor.objects.exists()
    assert not Channel.objects.exists()


def test_loopback_may_be_registered_before_any_server_has_started(db):
    project = projects.ensure_project("shop", "admin")
    executors.register(project, "checkout", "http://127.0.0.1:9000/undo", "admin")
    assert executors.find(project, "checkout")


@pytest.mark.parametrize("kind", [Hook, Mailbox])
def test_a_name_that_changes_its_answer_after_the_check_gets_no_alert(settings, monkeypatch, kind):
    settings.AFTERLOG_ALLOWED_NETWORKS = [ip_network("127.0.0.2/32")]
    answers, look_up = ["127.0.0.2"], socket.getaddrinfo

    def fickle(host, *arguments, **options):
        if host == "fickle.example.com":
            host = answers.pop() if answers else "127.0.0.1"
        return look_up(host, *arguments, **options)

    monkeypatch.setattr(socket, "getaddrinfo", fickle)
    monkeypatch.setenv("no_proxy", "*")
    with kind() as receiver:
        url = receiver.url.replace("127.0.0.1", "fickle.example.com")
        with pytest.raises(services.Undelivered, match=r"It is at 127\.0\.0\.1, which is not public"):
            services.send(url, services.Message("Title", "Text", "http://localhost/", "info", "thread"))
        assert not answers
        assert receiver.messages == []
        socket.create_connection(receiver.server_address).close()  # the fence is down again
