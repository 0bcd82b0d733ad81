"""Hosts that speak bare JSON-RPC to a real `afterlog-mcp`, so that they can misbehave."""

import http.client
import itertools
import json
import socket
import subprocess
import sys
import threading
from contextlib import suppress
from pathlib import Path
from urllib.parse import urlsplit

from tests.support.waiting import wait_for

PROXY = str(Path(sys.executable).with_name("afterlog-mcp"))
OLD, NEW = "2025-11-25", "2026-07-28"


def listening(arguments, env):
    """A proxy with `--listen`, and its address."""
    process = subprocess.Popen(
        [PROXY, "--listen", "0", *map(str, arguments)], env=env, stderr=subprocess.PIPE, text=True
    )
    while "Listening at" not in (line := process.stderr.readline()):
        assert line, "The proxy exited"
    threading.Thread(target=lambda: sys.stderr.writelines(process.stderr), daemon=True).start()
    return process, line.split()[-1]


def said(answer):
    """The text of a tool's result, after "error: " if it is one."""
    result = answer["result"]
    return "error: " * result.get("isError", False) + " ".join(block["text"] for block in result["content"])


class Host:
    def __init__(self, process, version):
        self.process, self.version = process, version
        self.lines, self.messages = [], []
        self._ids = itertools.count(1)

    def greet(self):
        if self.version == OLD:
            client = {"name": "test", "version": "1"}
            assert "result" in self.ask("initialize", protocolVersion=OLD, capabilities={}, clientInfo=client)
            self.tell("notifications/initialized")
        else:
            assert "result" in self.ask("tools/list")
        return self

    def tell(self, method, **params):
        self.send({"jsonrpc": "2.0", "method": method, "params": params})

    def begin(self, method, meta=None, **params):
        envelope = {"io.modelcontextprotocol/protocolVersion": NEW, "io.modelcontextprotocol/clientCapabilities": {}}
        if meta := (meta or {}) | (envelope if self.version == NEW else {}):
            params["_meta"] = meta
        self.send({"jsonrpc": "2.0", "id": (number := next(self._ids)), "method": method, "params": params})
        return number

    def answer(self, number):
        def found():
            is_over = not self.is_listening()
            answers = [one for one in self.messages if "method" not in one and one.get("id") == number]
            assert answers or not is_over, "The proxy has exited"
            return answers

        return wait_for(found, message=f"the answer to {number}")[0]

    def ask(self, method, **params):
        return self.answer(self.begin(method, **params))

    def begin_call(self, tool, meta=None, **arguments):
        return self.begin("tools/call", meta, name=tool, arguments=arguments)

    def call(self, tool, meta=None, **arguments):
        return said(self.answer(self.begin_call(tool, meta, **arguments)))

    def cancel(self, number):
        self.tell("notifications/cancelled", requestId=number)

    def progress(self):
        return [one["params"] for one in self.messages if one.get("method") == "notifications/progress"]

    def send(self, message):
        self.send_raw(json.dumps(message).encode(), message)

    def is_listening(self):
        return self.process.poll() is None

    def kill(self):
        self.process.kill()
        self.process.wait()

    def _receive(self, line):
        self.lines.append(line)
        with suppress(ValueError):
            self.messages.append(json.loads(line))


class StdioHost(Host):
    def __init__(self, arguments, env, version):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        super().__init__(subprocess.Popen([PROXY, *map(str, arguments)], env=env, **pipes), version)
        reading = threading.Thread(target=self._read, daemon=True)
        reading.start()
        self.is_listening = reading.is_alive

    def _read(self):
        for line in self.process.stdout:
            self._receive(line.rstrip())

    def send_raw(self, raw, message=None):
        self.process.stdin.write(raw + b"\n")
        self.process.stdin.flush()

    def close(self):
        with suppress(BrokenPipeError):
            self.process.stdin.close()
        return self.process.wait(60)


class HttpHost(Host):
    def __init__(self, process, url, version):
        super().__init__(process, version)
        self.url, self.statuses, self.headers = urlsplit(url), [], {}
        self._sockets = {}

    def send_raw(self, raw, message=None):
        message, headers = (
            message or {},
            {"content-type": "application/json", "accept": "application/json, text/event-stream"},
        )
        if self.version == NEW and message:
            headers |= {"mcp-protocol-version": NEW, "mcp-method": message["method"]}
            headers |= {"mcp-name": message["params"]["name"]} if "name" in message["params"] else {}
        connection = http.client.HTTPConnection(self.url.netloc)
        connection.request("POST", self.url.path, raw, headers | self.headers)
        self._sockets[message.get("id")] = connection.sock
        reading = threading.Thread(target=self._read, args=[connection], daemon=True)
        reading.start()
        if "id" not in message:
            reading.join()

    def resume(self):
        connection = http.client.HTTPConnection(self.url.netloc)
        connection.request("GET", self.url.path, headers=self.headers | {"last-event-id": self._last_event})
        self._read(connection)

    def hang_up(self, number):
        self._sockets[number].shutdown(socket.SHUT_RDWR)

    def cancel(self, number):
        (self.hang_up if self.version == NEW else super().cancel)(number)

    def close(self):
        self.process.terminate()
        return self.process.wait(60)

    def _read(self, connection):
        with suppress(OSError, http.client.HTTPException), connection.getresponse() as response:
            self.statuses.append(response.status)
            if session := response.headers.get("mcp-session-id"):
                self.headers["mcp-session-id"] = session
            if response.headers.get_content_type() == "text/event-stream":
                for line in response:
                    if line.startswith(b"id: "):
                        self._last_event = line[4:].rstrip()
                    elif line.startswith(b"data: "):
                        self._receive(line[6:].rstrip())
            elif body := response.read():
                self._receive(body)
        connection.close()
