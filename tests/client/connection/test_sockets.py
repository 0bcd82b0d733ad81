import socket
import ssl
import threading
from contextlib import contextmanager, suppress

import pytest

from afterlog_client.connection.sockets import Pool
from afterlog_client.connection.transport import Transport
from tests.support.certificates import self_signed

OK = b"HTTP/1.1 200 OK\r\n"


@contextmanager
def answering(answer, closes=False, context=None):
    """Gives its port, and the requests of each connection."""
    connections = []

    def serve():
        with suppress(OSError):
            while True:
                client = listener.accept()[0]
                with context.wrap_socket(client, server_side=True) if context else client as client:
                    connections.append([])
                    while request := client.recv(1 << 16):
                        connections[-1].append(request)
                        client.sendall(answer)
                        if closes:
                            break

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=serve, daemon=True).start()
        yield listener.getsockname()[1], connections
        with suppress(OSError):
            listener.shutdown(socket.SHUT_RDWR)


@pytest.mark.parametrize(
    ("answer", "closes"),
    [
        (OK + b"Content-Length: 5\r\n\r\nhello", False),
        (b"HTTP/1.1 103 Early Hints\r\nLink: x\r\n\r\n" + OK + b"content-length:5\r\n\r\nhello", False),
        (OK + b"Transfer-Encoding: chunked\r\n\r\n2;x=y\r\nhe\r\n3\r\nllo\r\n0\r\nTrailer: 1\r\n\r\n", False),
        (OK + b"Connection: Close\r\nContent-Length: 5\r\n\r\nhello", True),
        (b"HTTP/1.0 200 OK\r\nContent-Length: 5\r\n\r\nhello", True),
        (OK + b"\r\nhello", True),
    ],
)
def test_every_framing_gives_the_body_and_keeps_the_connection_if_it_may(answer, closes):
    with answering(answer, closes) as (port, connections):
        pool = Pool(f"http://127.0.0.1:{port}", {})
        assert [pool.request("POST", "/", b"{}", 30).data for _ in range(3)] == [b"hello"] * 3
        assert len(connections) == (3 if closes else 1)


@pytest.mark.parametrize(
    "answer",
    [
        b"",
        b"SSH-2.0-OpenSSH\r\n",
        OK + b"Content-Len",
        OK + b"Content-Length: 99999999999999\r\n\r\nhello",
        OK + b"Content-Length: -1\r\n\r\n",
        OK + b"Content-Length: five\r\n\r\nhello",
        OK + b"Transfer-Encoding: chunked\r\n\r\n5\r\nhello\r\n",
        OK + b"A: b\r\n" * 200,
    ],
)
def test_an_answer_that_breaks_off_or_is_not_http_is_a_connection_error(answer):
    with answering(answer, closes=True) as (port, _), pytest.raises(ConnectionError):
        Pool(f"http://127.0.0.1:{port}", {}).request("GET", "/", None, 30)


def test_a_proxy_that_says_408_as_it_closes_an_idle_connection_is_no_outage():
    answer = OK + b"Content-Length: 2\r\n\r\n{}" + b"HTTP/1.1 408 Request Timeout\r\n\r\n"
    with answering(answer, closes=True) as (port, _):
        transport = Transport(f"http://127.0.0.1:{port}", "key")
        assert [transport.get("/whoami", patience=0) for _ in range(3)] == [{}] * 3


def test_text_cannot_leave_its_place_in_a_request():
    with pytest.raises(ValueError, match="Authorization"):
        Pool("http://127.0.0.1", {"Authorization": "key\r\nOther: header"})
    with answering(b"HTTP/1.1 204 No Content\r\n\r\n") as (port, connections):
        Pool(f"http://127.0.0.1:{port}", {}).request("GET", "/a b\r\n/%2Fé?x=1", None, 30)
    assert connections == [[f"GET /a%20b%0D%0A/%2F%C3%A9?x=1 HTTP/1.1\r\nHost: 127.0.0.1:{port}\r\n\r\n".encode()]]


def test_tls_needs_a_trusted_certificate_for_the_host(tmp_path, monkeypatch):
    certificate, key = self_signed(tmp_path)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)

    def get(host):
        with answering(OK + b"Content-Length: 2\r\n\r\nok", context=context) as (port, _):
            return Pool(f"https://{host}:{port}", {}).request("GET", "/", None, 30).data

    with pytest.raises(ssl.SSLCertVerificationError, match="signed certificate"):
        get("localhost")
    monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
    assert get("localhost") == b"ok"
    with pytest.raises(ssl.SSLCertVerificationError, match="mismatch"):
        get("127.0.0.1")
