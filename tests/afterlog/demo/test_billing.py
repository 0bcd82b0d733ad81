"""A charge is probed and refunded by a real worker, through the shop's own routes. No executor runs."""

import json
import re
from contextlib import suppress
from urllib.parse import quote
from urllib.request import HTTPCookieProcessor, ProxyHandler, build_opener

import pytest

from afterlog.demo.agents import billing
from afterlog.demo.shop.caller import ask
from afterlog_client import Afterlog, current_step
from tests.client.ledger import Ledger
from tests.client.relay import Relay
from tests.support import stored
from tests.support.shop import running_shop
from tests.support.waiting import wait_for

HOSTILE = [
    "a/b/../../../set_price",
    "%2e%2e%2f\\;?admin=1&key=x#y",
    '", "charge": "ch_1", \'',
    "a HTTP/1.1\r\nX-Admin: 1\r\n\r\nGET /",
    "{result.charge} {args} {{ }",
    "a\0b é\u2028",
]


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    with running_shop(tmp_path_factory.mktemp("shop")) as running:
        yield running


@pytest.fixture
def wire(shop):
    """What the worker sends to the shop passes through this."""
    with Relay(int(shop.url.rpartition(":")[2])) as relay:
        yield relay


@pytest.fixture
def project(server):
    return server.new_project()


@pytest.fixture
def lose_a_charge(server, project, shop, tmp_path, monkeypatch):
    monkeypatch.setenv("SHOP_URL", shop.url)
    log = Afterlog("billing", url=server.url, key=project.keys["agent"], spool=tmp_path / "spool")

    @log.tool
    def charge_renewal(order, plan):
        ask("charge", current_step().idempotency_key, order=order, customer="cus_17", amount=900)
        raise TimeoutError

    def lose(plan="Monthly"):
        order = ask("place_order", customer="cus_17", items={})["order"]
        with pytest.raises(TimeoutError), log.run(f"renewal-{order}"):
            charge_renewal(order, plan)
        ledger = Ledger(project, f"renewal-{order}")
        wait_for(lambda: ledger.states() == ["committed"])
        return ledger, order

    return lose


def set_requests(project, address, token, **undo):
    requests = billing.requests(address, token)["charge_renewal"]
    requests["undo"] |= undo
    answer = project.admin.send("PUT", "/tools/charge_renewal", requests | {"reason": "A test"})
    assert answer.status == 200, answer.text
    return answer


def payments(shop, order):
    return shop.column("SELECT amount FROM payments WHERE order_id = ? ORDER BY id", order)


def pages_of_an_admin(project):
    opener = build_opener(ProxyHandler({}), HTTPCookieProcessor())
    opener.open(project.link("admin")).close()

    def html(path):
        with opener.open(f"{project.server.url}/p/{project.name}/{path}") as response:
            return response.read().decode()

    return html


def last_post(wire):
    head, _, body = bytes(wire.sent[[*re.finditer(b"POST /", wire.sent)][-1].start() :]).partition(b"\r\n\r\n")
    first, *headers = head.decode().split("\r\n")
    names = {header.partition(":")[0] for header in headers}
    assert names - {"Accept", "Accept-Encoding", "Content-Length", "Content-Type", "Host", "User-Agent"} == {
        "Authorization",
        "Idempotency-Key",
    }
    return first, json.loads(body)


@pytest.mark.extended
def test_the_orphan_is_found_and_refunded_whatever_text_it_holds(project, shop, wire, lose_a_charge):
    set_requests(project, wire.url, shop.token)
    for plan in ["Monthly", "..", "\ud800", "".join(HOSTILE)]:
        ledger, order = lose_a_charge(plan)
        (step,) = ledger.steps()
        ledger.approve("compensate")
        ledger.reaches("compensated")
        assert payments(shop, order) == [900, -900]
        assert last_post(wire) == (
            f"POST /charges/{step['result']['charge']}/refunds HTTP/1.1",
            {"note": step["args"]["plan"]},
        )
    assert step["args"]["plan"] == plan


@pytest.mark.extended
def test_text_in_an_address_stays_in_its_place_or_is_not_sent(project, shop, wire, lose_a_charge):
    set_requests(project, wire.url, shop.token, url=wire.url + "/charges/{args.plan}/refunds")
    for plan in HOSTILE:
        ledger, order = lose_a_charge(plan)
        ledger.approve("compensate")
        wait_for(lambda ledger=ledger: ledger.actions()[-1]["status"] == "failed")
        assert last_post(wire) == (f"POST /charges/{quote(plan, safe='')}/refunds HTTP/1.1", {"note": plan})
        assert payments(shop, order) == [900]

    for number, text in enumerate(["..", ".", "", "\ud800"]):
        receipt = {"type": "receipt", "run": f"raw-{number}", "step": "s", "tool": "charge_renewal", "outcome": "ok"}
        project.agent.post(
            "/events", [receipt | {"args": {"plan": text}}, {"type": "finish", "run": f"raw-{number}", "outcome": "ok"}]
        )
        preview = project.operator.post(f"/runs/raw-{number}/previews", {"kind": "compensate", "scope": "all"})
        assert [step["action"] for step in preview.json["steps"]] == ["manual"]


@pytest.mark.extended
def test_a_headers_secret_is_kept_nowhere_even_if_the_shop_quotes_it(server, project, shop, lose_a_charge):
    wrong = "shop_revoked9d41c07be2"
    seen = [set_requests(project, shop.url, shop.token, headers={"Authorization": f"Bearer {wrong}"}).text]
    ledger, order = lose_a_charge()
    run, admin, html = f"runs/{ledger.name}", project.admin, pages_of_an_admin(project)
    seen += [html(f"{run}/undo?scope=all"), admin.post("/rollbacks/previews", {"runs": [ledger.name]}).text]
    ledger.approve("compensate")
    wait_for(lambda: ledger.actions()[-1]["status"] == "failed")
    assert "[redacted] is wrong" in ledger.actions()[-1]["last_error"]
    seen.append(html(run))
    seen.append(set_requests(project, shop.url, shop.token).text)
    ledger.approve("compensate")
    ledger.reaches("compensated")
    assert payments(shop, order) == [900, -900]

    routes = ["tools", "decisions", "rollbacks", "export", run, f"{run}/steps", f"{run}/events", f"{run}/actions"]
    answers = [admin.get(f"/{route}") for route in routes]
    assert {answer.status for answer in answers} == {200}
    seen += [answer.text for answer in answers]
    seen += map(html, ["", run, "settings/undos", "audit", "audit.csv", f"report?run={ledger.name}"])
    seen.append(server.output)
    for file in server.home.rglob("*"):
        with suppress(OSError):  # A folder, or a message that has been taken.
            seen.append(stored.readable(file.read_bytes()).decode("latin-1"))
    assert [text[:200] for text in seen if wrong in text or shop.token in text] == []
