"""Requests on one connection whose heads are the same, nearly the same, or not to be trusted."""

import json
import socket
from contextlib import closing
from http.client import HTTPResponse
from types import SimpleNamespace

import pytest

from afterlog.runtime import repeated_heads


class Line:
    def __init__(self, project):
        self.project, self.sent = project, 0
        self.socket = socket.create_connection(("127.0.0.1", project.server.port), 30)
        self.reader = self.socket.makefile("rb")
        self.close = lambda: (self.reader.close(), self.socket.close())

    def request(self, role="agent", more=""):
        self.sent += 1
        body = json.dumps({"type": "checkpoint", "run": "r", "id": self.sent, "state": "x" * self.sent * 7})
        head = f"POST /api/v1/events HTTP/1.1\r\nHost: 127.0.0.1\r\nAuthorization: Bearer {self.project.keys[role]}"
        return f"{head}\r\nContent-Length: {len(body)}\r\n{more}\r\n{body}".encode()

    def answer(self):
        kept_open = SimpleNamespace(readline=self.reader.readline, read=self.reader.read, close=tuple, flush=tuple)
        response = HTTPResponse(SimpleNamespace(makefile=lambda _: kept_open))
        response.begin()
        return SimpleNamespace(status=response.status, headers=dict(response.headers), body=response.read())

    def ask(self, **how):
        self.socket.sendall(self.request(**how))
        return self.answer()


def was_parsed(answer):
    return "Server" in answer.headers


@pytest.fixture
def line(server):
    with closing(Line(server.new_project())) as line:
        assert [was_parsed(line.ask()) for _ in range(3)] == [True, True, False]
        yield line


def test_a_repeated_head_gets_the_same_answer_and_headers(line):
    quick, parsed = line.ask(), line.ask(more="X-Other: 1\r\n")
    assert (was_parsed(quick), was_parsed(parsed)) == (False, True)
    assert [json.loads(one.body)["results"][0]["seq"] for one in (quick, parsed)] == [4, 5]
    assert parsed.headers.keys() - quick.headers.keys() == {"Server", "Connection"}


def test_another_key_on_the_connection_is_judged_by_itself_and_a_revoked_one_is_refused(server, line):
    assert [line.ask(role=role).status for role in ("viewer", "viewer", "agent", "agent")] == [403, 403, 200, 200]
    server.quick_cli("key", "revoke", line.project.keys["agent"])
    answer = line.ask()
    assert (answer.status, was_parsed(answer)) == (401, False)


def test_requests_that_arrive_together_or_in_pieces_are_each_answered_once(line):
    line.socket.sendall(line.request() + line.request() + (last := line.request())[:-5])
    answers = [line.answer(), line.answer()]
    line.socket.sendall(last[-5:])
    answers += [line.answer(), line.ask()]
    assert [json.loads(one.body)["results"][0]["seq"] for one in answers] == [4, 5, 6, 7]


@pytest.mark.parametrize("more", ["Content-Length: 5\r\n", "Transfer-Encoding: chunked\r\n"])
def test_a_head_with_two_lengths_is_refused(line, more):
    assert line.ask(more=more).status == 400


@pytest.mark.parametrize(
    "data", [b"", b"POST / HTTP/1.1\r\nContent-Length: 0", b"POST /\r\nContent-Length: 3\r\n\r\nab"]
)
def test_half_a_request_repeats_nothing(data):
    assert repeated_heads.split(data)[0] == b""
