"""Which brokers are refused at the start, and that one behind TLS has to prove who it is."""

import os
import shutil
import socket
import subprocess
import sys

import pytest
from django.core.exceptions import ImproperlyConfigured

from afterlog.config import environment
from tests.support.backend import free_port
from tests.support.certificates import self_signed
from tests.support.waiting import wait_for

NAME = "CELERY_BROKER_URL"
CONNECT = "from afterlog.celery import app; app.connection_for_write().channel().client.ping()"


@pytest.mark.parametrize(
    ("url", "why"),
    [
        ("sentinel://:s3cret@127.0.0.1:1", "cannot name a Sentinel"),
        ("rediss://:s3cret@127.0.0.1:1/0?ssl_cert_reqs=none", "always checked"),
        ("rediss://:s3cret@127.0.0.1:1/0?ssl_cert_reqs=CERT_OPTIONAL", "always checked"),
        ("rediss://:s3cret@127.0.0.1:1/0?ssl_check_hostname=False", "always checked"),
    ],
)
def test_an_address_that_would_not_work_or_not_be_checked_is_refused(monkeypatch, url, why):
    monkeypatch.setenv(NAME, url)
    with pytest.raises(ImproperlyConfigured, match=why) as refusal:
        environment.broker_tls(NAME) or environment.broker(NAME)
    assert "s3cret" not in str(refusal.value)


@pytest.mark.parametrize("module", ["redis", "packaging"])
def test_a_part_of_the_extra_is_not_enough(monkeypatch, module):
    monkeypatch.setenv(NAME, "redis://127.0.0.1:1/0")
    assert environment.broker(NAME)
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(ImproperlyConfigured, match=rf"needs {module}.*\[redis\]"):
        environment.broker(NAME)


def test_a_redis_that_kombu_cannot_use_is_refused(monkeypatch, tmp_path):
    (tmp_path / "redis-3.5.3.dist-info").mkdir()
    (tmp_path / "redis-3.5.3.dist-info" / "METADATA").write_text("Name: redis\nVersion: 3.5.3\n")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv(NAME, "redis://127.0.0.1:1/0")
    with pytest.raises(ImproperlyConfigured, match=r"not 3\.5\.3.*\[redis\]"):
        environment.broker(NAME)


@pytest.fixture
def tls_port(tmp_path):
    """Of a Redis whose certificate, in `cert.pem`, is for localhost and signed by itself."""
    if not shutil.which("redis-server"):
        pytest.skip("It needs redis-server.")
    self_signed(tmp_path)
    port = free_port()
    serve = f"redis-server --bind 127.0.0.1 --port 0 --tls-port {port} --tls-auth-clients no"

    def is_listening():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    files = ["--tls-cert-file", "cert.pem", "--tls-key-file", "key.pem"]
    with subprocess.Popen([*serve.split(), *files], cwd=tmp_path) as server:
        try:
            wait_for(is_listening)
            yield port
        finally:
            server.kill()


@pytest.mark.extended
def test_redis_behind_tls_needs_a_trusted_certificate_for_its_name(tls_port, tmp_path):
    def complaint(host, query=""):
        env = {"AFTERLOG_HOME": str(tmp_path / "home"), "DJANGO_SETTINGS_MODULE": "afterlog.settings"}
        env[NAME] = f"rediss://{host}:{tls_port}/0{query}"
        done = subprocess.run([sys.executable, "-c", CONNECT], env=os.environ | env, capture_output=True, check=False)
        return done.stderr.decode()

    trusting = f"?ssl_ca_certs={tmp_path / 'cert.pem'}"
    assert "CERTIFICATE_VERIFY_FAILED" in complaint("localhost")
    assert "mismatch" in complaint("127.0.0.1", trusting)
    assert complaint("localhost", trusting) == ""
