"""Clients that stall hold up nobody else."""

import json
import socket
from contextlib import ExitStack, closing
from http.client import HTTPConnection

import pytest

from tests.support.scenes import call, send

STALLED = 12  # More than a web process works on at once.


@pytest.mark.parametrize("where", ["headers", "body", "large body", "chunks"])
def test_requests_that_stall_leave_the_server_answering_and_are_served_when_they_go_on(server, where):
    project = server.new_project()

    def request(number):
        event = {
            "type": "checkpoint",
            "run": f"slow-{number}",
            "state": "x" * (300_000 if where == "large body" else 9),
        }
        body = json.dumps(event).encode()
        head = f"POST /api/v1/events HTTP/1.1\r\nHost: 127.0.0.1\r\nAuthorization: Bearer {project.keys['agent']}\r\n"
        if where == "chunks":
            return f"{head}Transfer-Encoding: chunked\r\n\r\n{len(body):x}\r\n".encode() + body + b"\r\n0\r\n\r\n"
        return f"{head}Content-Length: {len(body)}\r\n\r\n".encode() + body

    with ExitStack() as stack:
        clients = [stack.enter_context(socket.create_connection(("127.0.0.1", server.port))) for _ in range(STALLED)]
        cut = 40 if where == "headers" else -12
        for number, client in enumerate(clients):
            client.sendall(request(number)[:cut])

        assert server.healthy()
        send(project.agent, *call("quick", "charge"))

        for number, client in enumerate(clients):
            client.sendall(request(number)[cut:])
            assert client.recv(12) == b"HTTP/1.1 200"


@pytest.mark.extended
def test_downloads_that_stall_leave_the_server_answering_and_are_whole_when_they_go_on(server):
    project, steps = server.new_project(), 24
    for number in range(steps):  # More than the sockets' buffers take.
        send(project.agent, *call("long", f"s{number}", result="x" * 400_000))

    with ExitStack() as stack:
        answers = []
        for _ in range(STALLED):
            client = stack.enter_context(closing(HTTPConnection("127.0.0.1", server.port, timeout=30)))
            client.request(
                "GET", "/api/v1/export?run=long", headers={"Authorization": f"Bearer {project.keys['admin']}"}
            )
            answers.append(client.getresponse())

        assert server.healthy()
        send(project.agent, *call("quick", "charge"))

        for answer in answers:
            assert answer.read().count(b"x" * 400_000) == steps
