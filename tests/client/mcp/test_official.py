"""The official client, servers and conformance suite get through the proxy what they get without it."""

import asyncio
import json
import re
import socket
import subprocess
import sys
from contextlib import ExitStack, suppress
from pathlib import Path

import pytest
from mcp import Client, StdioServerParameters, types

from tests.client.mcp.hosts import NEW, OLD, PROXY, listening
from tests.support import npm
from tests.support.backend import free_port
from tests.support.waiting import wait_for

pytestmark = [pytest.mark.extended, pytest.mark.sqlite_only]

SDK_SERVER = [sys.executable, str(Path(__file__).with_name("sdk_server.py"))]
# server-everything listens on every interface, whatever it is told.
ON_LOOPBACK = """
const { Server } = require("net"), { listen } = Server.prototype;
Server.prototype.listen = function (port, ...rest) { return listen.call(this, port, "127.0.0.1", ...rest); };
"""


class Ways:
    """A server's command, and the ways to it: directly, and through a proxy."""

    def __init__(self, shop, stack, command, http=None):
        """`http` gives the command with which it serves a port."""
        self._shop, self._stack, self._command = shop, stack, list(map(str, command))
        if http:
            port = free_port()
            self._keep(subprocess.Popen(http(port), env=shop.env | {"PORT": str(port)}, stdout=subprocess.DEVNULL))
            wait_for(lambda: _is_open(port))
            self.url = f"http://127.0.0.1:{port}/mcp"

    def direct(self, way):
        return (
            self.url
            if way.endswith("http")
            else StdioServerParameters(command=self._command[0], args=self._command[1:])
        )

    def proxied(self, way):
        arguments = ["--upstream", self.url] if way.endswith("http") else ["--", *self._command]
        if way.startswith("stdio"):
            return StdioServerParameters(command=PROXY, args=arguments, env=self._shop.env)
        process, url = listening(arguments, self._shop.env)
        self._keep(process)
        return url

    def _keep(self, process):
        self._stack.callback(process.wait)
        self._stack.callback(process.terminate)


def _is_open(port):
    with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
        return True


@pytest.fixture
def stack():
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def everything(shop, stack):
    script, preload = npm.program("server-everything"), shop.folder / "loopback.cjs"
    preload.write_text(ON_LOOPBACK)
    return Ways(shop, stack, ["node", script], lambda _: ["node", "--require", preload, script, "streamableHttp"])


@pytest.fixture
def sdk(shop, stack):
    return Ways(shop, stack, SDK_SERVER, lambda port: [*SDK_SERVER, str(port)])


def heard(server, script):
    """All that the official client gets in a script, as JSON."""
    found = []

    async def sample(_, asked):
        found.append(asked)
        return types.CreateMessageResult(role="assistant", content=types.TextContent(text="Sampled"), model="none")

    async def elicit(_, asked):
        found.append(asked)
        return types.ElicitResult(action="accept", content={"name": "Shop"})

    async def progress(*report):
        found.append(report)

    async def converse():
        async with Client(server, sampling_callback=sample, elicitation_callback=elicit) as client:
            found.append(client.protocol_version)
            for method, *arguments in script:
                options = {"progress_callback": progress} if method == "call_tool" else {}
                found.append(await getattr(client, method)(*arguments, **options))

    asyncio.run(converse())
    return json.loads(json.dumps(found, default=lambda model: model.model_dump(mode="json", exclude={"meta"})))


WAYS = ["stdio to stdio", "stdio to http", "http to stdio", "http to http"]


def test_server_everything(shop, everything):
    calls = {
        "echo": {"message": "é\u2028"},
        "get-sum": {"a": 1, "b": "not a number"},
        "get-tiny-image": {},
        "get-structured-content": {"location": "Chicago"},
        "trigger-long-running-operation": {"duration": 0.4, "steps": 2},
        "trigger-sampling-request": {"prompt": "Hello"},
        "trigger-elicitation-request": {},
    }
    script = [("list_prompts",), ("list_resources",), ("get_prompt", "simple-prompt"), ("list_tools",)]
    script += [("call_tool", *call) for call in calls.items()]
    direct = {way: heard(everything.direct(way), script) for way in WAYS[:2]}
    assert "Sampled" in json.dumps(direct["stdio to http"][-3])
    for way in WAYS:
        assert heard(everything.proxied(way), script) == direct["stdio to " + way.split()[-1]], way
    shop.reaches(*["committed", "failed", *["committed"] * 5] * 4)


def test_server_filesystem(shop, stack):
    (root := shop.folder / "files").mkdir()
    filesystem, file = Ways(shop, stack, ["node", npm.program("server-filesystem"), root]), str(root / "a.txt")
    calls = {
        "write_file": {"path": file, "content": "one\n"},
        "edit_file": {"path": file, "edits": [{"oldText": "one", "newText": "two"}]},
        "read_text_file": {"path": file},
        "move_file": {"source": file, "destination": "/outside"},
    }
    script = [("list_tools",), *(("call_tool", *call) for call in calls.items())]
    direct = heard(filesystem.direct("stdio"), script)
    assert direct[-2]["content"][0]["text"] == "two\n"
    for way in ("stdio to stdio", "http to stdio"):
        assert heard(filesystem.proxied(way), script) == direct
    shop.reaches(*["committed", "committed", "committed", "failed"] * 2)
    assert [step["effect"] for step in shop.runs()[0].steps()] == ["write", "write", "read", "write"]


def test_a_server_of_the_stateless_revision(shop, sdk):
    calls = {"ship": {"region": "Zürich"}, "test_input_required_result_elicitation": {}, "test_tool_with_progress": {}}
    script = [
        ("list_tools",),
        ("read_resource", "test://static-text"),
        *(("call_tool", *call) for call in calls.items()),
    ]
    direct = heard(sdk.direct("http"), script)
    assert direct[0] == NEW
    for way in WAYS:
        assert heard(sdk.proxied(way), script) == direct, way
    shop.reaches(*["committed"] * 12)


def passed(url, version, folder):
    """The conformance suite's checks that succeed, by scenario."""
    script = npm.program("conformance")
    # Only its tier check uses this, and Node has it from version 22 on.
    (runnable := script.with_name("any-node.js")).write_text(script.read_text().replace("globSync as a,", ""))
    suite = ["server", "--url", url, "--suite", "all", "--spec-version", version, "--output-dir", folder]
    subprocess.run(["node", runnable, *suite], stdout=subprocess.DEVNULL, check=False)
    return {
        (re.sub(r"-\d{4}-\d\d-\d\dT.*", "", file.parent.name), check["id"])
        for file in folder.glob("*/checks.json")
        for check in json.loads(file.read_text())
        if check["status"] == "SUCCESS"
    }


@pytest.mark.parametrize(
    ("upstream", "version", "way"),
    [
        ("everything", OLD, "http to http"),
        ("everything", OLD, "http to stdio"),
        ("sdk", OLD, "http to http"),
        ("sdk", NEW, "http to http"),
        ("sdk", NEW, "http to stdio"),
    ],
)
def test_the_conformance_suite_passes_through_the_proxy_where_it_passes_directly(request, shop, upstream, version, way):
    ways = request.getfixturevalue(upstream)
    direct = passed(ways.url, version, shop.folder / "direct")
    assert len(direct) > 10
    assert direct - passed(ways.proxied(way), version, shop.folder / "proxied") == set()
    print(len(direct), "checks pass")
    assert shop.states()
