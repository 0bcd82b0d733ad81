"""Both packages, installed each way on each Python, and used as a newcomer would use them."""

import json
import os
import re
import sqlite3
import subprocess
from contextlib import closing
from http.cookiejar import CookieJar
from urllib.request import HTTPCookieProcessor, ProxyHandler, build_opener
from zipfile import ZipFile

import pytest

from tests.packages.environments import ROOT, Environment
from tests.support import manual
from tests.support.caller import Caller
from tests.support.visitor import Page
from tests.support.waiting import wait_for

pytestmark = pytest.mark.timeout(900)  # They download every dependency.

# One Python gets the pinned versions. The other gets the newest that the declared ranges allow, as a user does.
PYTHONS = {"3.11": ("--constraints", ROOT / "constraints.txt"), "3.13": ()}
# A demo costs more than all the installs together, and both ways are shown to install the same files.
DEMOS = {"3.11": "wheel", "3.13": "git"}


class Demo:
    def __init__(self, environment, folder):
        self.home = folder / "data"
        self._log = folder / "output"
        with self._log.open("w") as log:
            self._process = subprocess.Popen(
                [environment.bin / "afterlog", "demo", "--port=0"],
                cwd=environment.cwd,
                env=environment.env | {"AFTERLOG_HOME": str(self.home)},
                stdout=log,
                stderr=log,
            )

    def printed(self, label):
        def line():
            assert self._process.poll() is None, self._log.read_text()
            return re.search(rf"{label} +(\S+)\n", self._log.read_text())

        return wait_for(line, timeout=180)[1]

    def reaches(self, run, status):
        api = Caller(f"{self.printed('running at')}/api/v1", self.printed("Agent key"))
        wait_for(lambda: api.get(f"/runs/{run}").json.get("status") == status, 180, f"{run} is {status}")

    def close(self):
        output = self._log.read_text()  # first, as agents that are cut off may complain
        self._process.terminate()
        self._process.wait()
        assert "Traceback" not in output, output


@pytest.fixture(scope="module", params=PYTHONS)
def python(request):
    return request.param


@pytest.fixture(scope="module")
def environments(python, tmp_path_factory):
    """The two ways to install take turns in these, so that each dependency is compiled once."""
    return [Environment(tmp_path_factory.mktemp(name), python) for name in ("server", "agent")]


@pytest.mark.parametrize("way", ["wheel", "git"])
def test_the_installed_demo_serves_people_and_the_installed_client(
    python, way, environments, wheels, git_url, tmp_path
):
    server, agent = environments
    server_from, client_from = {
        "wheel": (wheels["afterlog"], wheels["afterlog_client"]),
        "git": (git_url, f"{git_url}#subdirectory=client"),
    }[way]
    server.pip("uninstall", "afterlog", "afterlog-client")
    agent.pip("uninstall", "afterlog-client")
    server.pip("install", *PYTHONS[python], server_from)
    agent.pip("install", *PYTHONS[python], client_from)
    assert agent.installed() == {"afterlog-client", "urllib3"}
    check_the_files(server, wheels["afterlog"])
    check_the_files(agent, wheels["afterlog_client"])
    assert server.run("afterlog", "--version").strip() == wheels["afterlog"].name.split("-")[1]
    for environment in environments:
        assert "install" in environment.run("afterlog-hook", "--help")
    assert "--upstream" in server.run("afterlog-mcp", "--help")
    if way != DEMOS[python] and os.environ.get("DEMOS") != "all":
        return

    with closing(Demo(server, tmp_path)) as demo:
        browser = build_opener(ProxyHandler({}), HTTPCookieProcessor(CookieJar()))
        settings = {"AFTERLOG_URL": demo.printed("running at"), "AFTERLOG_KEY": demo.printed("Agent key")}
        check_the_shop(demo, browser)
        check_the_run_page(demo, browser)
        check_the_client(demo, agent, settings, order="7")
        check_the_hook(demo, agent, settings | {"HOME": str(tmp_path)})
        # The server's package has the client in it. Installing the client as well must do no harm.
        server.pip("install", client_from)
        server.pip("check")
        check_the_client(demo, server, settings, order="8")


def test_the_extras_bring_all_that_postgresql_and_redis_need(python, environments, wheels):
    server, _ = environments
    server.pip("install", *PYTHONS[python], f"{wheels['afterlog']}[postgres,redis]")
    server.run("python", "-c", "import django.db.backends.postgresql.base, kombu.transport.redis")


def test_the_clients_extra_brings_all_that_the_proxy_needs(python, environments, wheels, tmp_path):
    _, agent = environments
    agent.pip("install", *PYTHONS[python], f"{wheels['afterlog_client']}[mcp]")
    shop = [agent.site.parents[2] / "bin/python", ROOT / "tests/client/mcp/shop_server.py", tmp_path]
    assert "[tools.charge]" in agent.run("afterlog-mcp", "init", "--", *map(str, shop))
    agent.run("python", "-c", "from afterlog_client.mcp.transports import children, http, http_pipe, remote")


def read(browser, url):
    with browser.open(url, timeout=60) as response:
        return response.read()


def check_the_files(environment, wheel):
    with ZipFile(wheel) as built:
        names = [name for name in built.namelist() if not name.endswith(".dist-info/RECORD")]
        assert [name for name in names if (environment.site / name).read_bytes() != built.read(name)] == []


def check_the_shop(demo, browser):
    demo.reaches("order-1043", "completed")
    assert demo.printed("order-1042: SIGKILL between charge_card and its") == "receipt"
    demo.reaches("order-1042", "interrupted")
    with closing(sqlite3.connect(demo.home / "shop.sqlite3")) as shop:
        assert shop.execute("SELECT amount FROM payments WHERE order_id = 1042").fetchall() == [(18400,)]
    assert b"Order 1043" in read(browser, demo.printed("The shop"))


def check_the_run_page(demo, browser):
    url = demo.printed("running at")
    read(browser, demo.printed("Sign in"))
    html = read(browser, f"{url}/p/shop/runs/order-1042").decode()
    (orphan,) = Page(html).steps("orphaned")
    assert "charge_card" in orphan
    served = {path: read(browser, url + path) for path in re.findall(r'(?:href|src)="(/static/[^"]+)"', html)}
    assert served["/static/afterlog/run.css"] == (ROOT / "static/afterlog/run.css").read_bytes()
    assert any("htmx" in path for path in served)


def check_the_client(demo, environment, settings, order):
    (example,) = manual.fenced((ROOT / "client/README.md").read_text(), "python")
    assert environment.run("python", "-c", example.replace("7", order), env=settings) == f"charging {order}\n"
    demo.reaches(f"order-{order}", "completed")


def check_the_hook(demo, environment, settings):
    environment.run("afterlog-hook", "install", env=settings)
    event = {"hook_event_name": "PreToolUse", "session_id": "s1", "tool_name": "Bash", "tool_use_id": "t1"}
    environment.run("afterlog-hook", env=settings, input=json.dumps(event | {"tool_input": {"command": "ls"}}))
    environment.run("afterlog-hook", "flush", env=settings)
    demo.reaches("claude-s1", "active")
