"""Undos, probes and resumes as HTTP requests, to a receiver on loopback."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace
from urllib.parse import unquote

import pytest

from ledger import append
from ledger.core.errors import Invalid, Refused
from ledger.delivery import actions, request_settings
from ledger.delivery.request_settings import NewRequest
from ledger.models import Action, HttpRequest, Payload
from tests.support.desk import AGENT, UNDO

SECRET = "sk_live_0123456789abcdef"
CONDITIONS = {
    "applied_if": "status == 200 && size(body.data) > 0",
    "not_applied_if": "status == 200 && size(body.data) == 0",
}


class Receiver(BaseHTTPRequestHandler):
    def answer(self):
        sent = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        about = {"method": self.command, "path": self.path, "headers": self.headers}
        self.server.got.append(SimpleNamespace(**about, json=json.loads(sent or "null")))
        status, body = self.server.answers.pop(0) if self.server.answers else (200, {})
        if status is None:
            return
        content = b"" if status == 204 else (body if isinstance(body, str) else json.dumps(body)).encode()
        self.send_response(status)
        self.send_header("Location", "/elsewhere")
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content)

    do_GET = do_POST = do_DELETE = answer  # noqa: N815

    def log_message(self, *arguments):
        pass


@pytest.fixture
def service():
    """`answers` has a status and a body for each request in turn. A status of None hangs up."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Receiver) as server:
        server.url, server.got, server.answers = f"http://127.0.0.1:{server.server_address[1]}", [], []
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def put(desk, service):
    def put(kind="undo", path="/charges/{result.id}/refunds", **terms):
        new = NewRequest(**{"method": "POST", "url": service.url + path} | terms)
        request_settings.put(desk.project, "admin", "A test", AGENT if kind == "resume" else "charge", {kind: new})

    return put


def deliver(desk):
    """One try of each action that is open."""
    desk.clock.now = max([desk.clock.now, *Action.objects.filter(due_at__gt=0).values_list("due_at", flat=True)])
    for action in list(Action.objects.filter(open=True)):
        actions.deliver(action.id)


def charge(run, **fields):
    run.do("charge", **{"args": {"amount": 5}, "result": {"id": "ch_1"}} | fields)
    run.finish()


def undo(run, **fields):
    charge(run, **fields)
    run.approve()
    deliver(run.desk)
    return run.actions("compensate")[0]


def orphan(run):
    grant = run.do("charge", "unknown", args={"amount": 5})
    run.finish("failed")
    run.desk.wait(61, sweep=False)  # The call can no longer be in flight.
    deliver(run.desk)
    return grant


def planned(run):
    (item,) = run.preview().fields()["steps"]
    return item


def stored():
    return str([list(model.objects.values()) for model in (Action, HttpRequest, Payload)])


def test_an_undo_is_sent_as_it_was_previewed_with_its_values_types_and_its_headers(run, put, service):
    body = {"amount": "{args.amount}", "why": ["{run}: {args.amount}"], "all": "{args}"}
    put(json=body, headers={"Authorization": f"Bearer {SECRET}", "X-Step": "{step}"})
    charge(run)
    call = planned(run)["call"]
    run.approve()
    deliver(run.desk)

    (got,) = service.got
    assert (got.method, got.path) == ("POST", "/charges/ch_1/refunds")
    assert got.json == {"amount": 5, "why": ["order: 5"], "all": {"amount": 5}}
    assert (call["method"], call["url"], call["json"]) == (got.method, service.url + got.path, got.json)
    assert (got.headers["Authorization"], got.headers["X-Step"]) == (f"Bearer {SECRET}", "charge")
    assert (run.status, SECRET in stored()) == ("compensated", False)


@pytest.mark.parametrize(
    ("status", "outcome"),
    [
        *((status, ("succeeded", "compensated")) for status in (200, 201, 204)),
        *((status, ("failed", "committed")) for status in (400, 401, 404, 422)),
        *((status, ("pending", "compensating")) for status in (202, 302, 307, 408, 409, 429, 500, 503, None)),
    ],
)
def test_what_each_status_makes_of_an_undo(run, put, service, status, outcome):
    put()
    service.answers.append((status, {}))
    assert (undo(run)["status"], run.state("charge")) == outcome
    assert len(service.got) == 1


@pytest.mark.parametrize(
    ("answer", "status"),
    [
        ((200, {"ok": True}), "succeeded"),
        ((200, {"ok": False}), "pending"),
        ((200, {"ok": "yes"}), "pending"),
        ((200, "<html>"), "pending"),
        ((403, {"ok": True}), "failed"),
    ],
)
def test_ok_if_can_only_withhold_success(run, put, service, answer, status):
    put(ok_if="body.ok")
    service.answers.append(answer)
    assert undo(run)["status"] == status


def test_retries_carry_one_key_which_is_not_the_calls(run, put, service):
    put()
    service.answers += [(503, {}), (None, None)]
    undo(run)
    deliver(run.desk)
    deliver(run.desk)
    keys = [got.headers["Idempotency-Key"] for got in service.got]
    assert (keys, run.status) == ([keys[0]] * 3, "compensated")
    assert keys[0] not in (None, run.step("charge")["idempotency_key"])


def test_an_undo_that_is_never_answered_leaves_its_step_in_doubt(run, put, service):
    put()
    service.answers += [(500, {})] * 9
    undo(run)
    for _ in range(8):
        deliver(run.desk)
    assert (len(service.got), run.state("charge")) == (8, "orphaned undo_unknown")


@pytest.mark.parametrize(
    ("answer", "conditions", "state", "status"),
    [
        ((200, {"data": [1]}), {}, "committed", "succeeded"),
        ((200, {"data": []}), {}, "failed", "succeeded"),
        ((404, {"data": []}), {}, "orphaned", "succeeded"),
        ((404, {}), {"not_applied_if": "status == 404"}, "failed", "succeeded"),
        ((200, "<html>"), {}, "orphaned", "succeeded"),
        ((200, {"data": [1]}), {"not_applied_if": "status == 200"}, "orphaned", "succeeded"),
        ((503, {}), {}, "orphaned", "pending"),
    ],
)
def test_a_probe_settles_a_step_only_if_just_one_condition_holds(run, put, service, answer, conditions, state, status):
    put("probe", "/charges?key={idempotency_key}", method="GET", **CONDITIONS | conditions)
    service.answers.append(answer)
    grant = orphan(run)
    assert (run.step("charge")["state"], run.actions("probe")[0]["status"]) == (state, status)
    assert unquote(service.got[0].path) == f"/charges?key={grant['idempotency_key']}"


def test_a_probe_does_not_use_up_the_key_of_the_call_that_it_looks_for(run, put, service):
    put("probe", "/search", json={"key": "{idempotency_key}"}, **CONDITIONS)
    key = orphan(run)["idempotency_key"]
    assert service.got[0].json == {"key": key}
    assert service.got[0].headers["Idempotency-Key"] not in (None, key)


@pytest.mark.parametrize(("result", "action"), [("body.data[0]", "undo"), ("body.missing", "manual"), (None, "manual")])
def test_an_undo_can_use_the_result_that_a_probe_found(run, put, service, result, action):
    put()
    put("probe", "/charges", result=result, **CONDITIONS)
    service.answers.append((200, {"data": [{"id": "ch_7"}]}))
    orphan(run)
    item = planned(run)
    assert (run.state("charge"), item["action"]) == ("committed", action)
    assert action == "manual" or item["call"]["url"].endswith("/charges/ch_7/refunds")


def test_a_steps_own_undo_comes_first(run, put, service):
    put()
    undo(run, undo=UNDO)
    assert (service.got, run.desk.claim()["call"]) == ([], UNDO)


def test_no_executor_is_offered_a_request(run, put):
    put()
    charge(run)
    run.approve()
    assert run.desk.claim() is None


@pytest.mark.parametrize(
    "result",
    [None, "ch_1", {}, *({"id": one} for one in (None, "", ".", "..", "[redacted]", ["a"], {"a": 1}))],
    ids=str,
)
def test_a_step_that_lacks_a_value_for_the_address_is_manual(run, put, result):
    put()
    charge(run, result=result)
    assert planned(run)["action"] == "manual"


@pytest.mark.parametrize(
    ("terms", "args"),
    [
        ({"json": {"a": "{args.note}"}}, {}),
        ({"json": {"a": "{args}"}}, {"card": "[redacted]"}),
        ({"headers": {"X-Note": "{args.note}"}}, {"note": "a\r\nX-Admin: 1"}),
        ({"headers": {"X-Note": "{args.note}"}}, {"note": "a\0"}),
    ],
)
def test_so_is_one_that_lacks_a_value_for_the_body_or_a_header(run, put, terms, args):
    put(**terms)
    charge(run, args=args)
    assert planned(run)["action"] == "manual"


@pytest.mark.parametrize("is_removed", [False, True])
def test_an_approval_keeps_the_request_that_it_covered(run, put, service, is_removed):
    put(headers={"Authorization": SECRET})
    charge(run)
    run.approve()
    put(path="/other", method="DELETE", headers={"Authorization": "another"})
    if is_removed:
        request_settings.put(run.desk.project, "admin", "A test", "charge", {"undo": None})
    deliver(run.desk)
    (got,) = service.got
    assert (got.method, got.path, got.headers["Authorization"]) == ("POST", "/charges/ch_1/refunds", SECRET)


def test_a_preview_is_stale_once_the_request_has_changed(run, put):
    put()
    charge(run)
    digest = run.preview().digest
    put(path="/other")
    with pytest.raises(Refused, match="since that preview"):
        run.approve(digest=digest)


def test_headers_that_are_left_out_are_kept_for_the_same_host_only(desk, put):
    put(headers={"Authorization": SECRET})
    put(path="/other")
    assert request_settings.current(desk.project)[0].definition.header_names == ["Authorization"]
    put(url="http://127.0.0.1:1/")
    assert request_settings.current(desk.project)[0].definition.header_names == []
    request_settings.forget_old_headers()
    assert not HttpRequest.objects.exclude(headers="").exists()


def test_nothing_is_sent_by_a_worker_with_another_secret_key(run, put, service, settings):
    put(headers={"Authorization": SECRET})
    settings.SECRET_KEY = "another"
    assert "AFTERLOG_SECRET_KEY" in undo(run)["last_error"]
    assert (service.got, run.state("charge")) == ([], "committed")


@pytest.mark.parametrize("header", [f"Bearer {SECRET}", f'Token token="{SECRET}", v=2', f"session={SECRET}; a=b"])
@pytest.mark.parametrize(
    "echo", [SECRET, {"error": [f"{SECRET} is wrong"]}, "x" * 285 + SECRET, {"x" * 283 + SECRET: 1}], ids=range(4)
)
def test_a_secret_that_the_service_echoes_is_not_kept(run, put, service, header, echo):
    put(headers={"Authorization": header})
    service.answers.append((401, echo))
    assert "401" in undo(run)["last_error"]
    assert SECRET[:12] not in stored()


def test_nor_is_one_in_a_probes_result(run, put, service):
    put("probe", "/charges", result="body", headers={"Authorization": f"Bearer {SECRET}"}, **CONDITIONS)
    service.answers.append((200, {"data": [SECRET], SECRET: 1}))
    orphan(run)
    assert (run.state("charge"), SECRET in stored()) == ("committed", False)


def test_a_resume_is_a_request_that_only_the_agents_start_completes(desk, put, service):
    put("resume", "/jobs/{labels.queue}", json={"run": "{run}", "after": "{attempt}"})
    run = desk.managed(labels={"queue": "eu/1"})
    run.finish("failed")
    run.approve("resume")
    deliver(desk)
    (got,) = service.got
    assert (got.path, got.json) == ("/jobs/eu%2F1", {"run": "order", "after": 1})
    assert (run.status.split()[0], run.actions("resume")[0]["status"]) == ("resuming", "delivered")
    run.start()
    assert run.actions("resume")[0]["status"] == "succeeded"


@pytest.mark.parametrize(
    ("kind", "terms", "said"),
    [
        ("undo", {"url": "ftp://127.0.0.1/"}, "must begin with"),
        ("undo", {"url": "{args.url}"}, "must begin with"),
        ("undo", {"url": "http://{args.host}/"}, "must begin with"),
        ("undo", {"url": "http://127.0.0.1:{args.port}/"}, "must begin with"),
        ("undo", {"url": "http://127.0.0.1{args.path}"}, "must begin with"),
        ("undo", {"path": "/a#b"}, "no #"),
        ("undo", {"path": "/{args.id"}, "Write a blank"),
        ("undo", {"path": "/é"}, "percent-encode"),
        ("undo", {"path": "/a b"}, "undo.url"),
        ("undo", {"path": "/a\r\nb"}, "undo.url"),
        ("undo", {"path": "/%2{args.id}"}, "percent"),
        ("undo", {"url": "http://me:pw@127.0.0.1/"}, "undo.url"),
        ("undo", {"url": "http://127.0.0.1:99999/"}, "undo.url"),
        ("undo", {"path": "/{arg.id}"}, "{arg.id} is unknown"),
        ("undo", {"json": ["{labels}"]}, "{labels} is unknown"),
        ("undo", {"json": {"{args.name}": 1}}, "name of a field"),
        ("undo", {"json": {}, "method": "GET"}, "no body"),
        ("undo", {"json": "x" * 20_000}, "over the limit"),
        *(("undo", {"json": {"v": text}}, "not a blank") for text in ("{result[a]}", "{ args.a }", "{{args.a}}")),
        ("undo", {"headers": {"A B": "c"}}, "no spaces"),
        ("undo", {"headers": {"A": "b\r\nC: d"}}, "one line"),
        ("undo", {"headers": {"HOST": "a"}}, "set by Afterlog"),
        ("undo", {"headers": {"idempotency-key": "a"}}, "set by Afterlog"),
        ("undo", {"ok_if": "status =="}, "undo.ok_if"),
        ("undo", {"ok_if": "args.amount > 1"}, "undo.ok_if"),
        ("undo", {"applied_if": "true"}, "takes only ok_if"),
        ("probe", {"path": "/", "applied_if": "true"}, "not_applied_if`: It is required"),
        ("probe", {"path": "/", "not_applied_if": "true"}, "applied_if`: It is required"),
        ("probe", {"path": "/", "ok_if": "true"} | CONDITIONS, "takes only applied_if"),
        ("probe", CONDITIONS, "{result.id} is unknown"),
        ("resume", {"path": "/{args.id}"}, "{args.id} is unknown"),
    ],
)
def test_a_bad_template_is_refused(put, kind, terms, said):
    with pytest.raises(Invalid, match=said):
        put(kind, **terms)
    assert not HttpRequest.objects.exists()


def test_so_is_an_address_that_may_not_be_called(put, settings, tmp_path):
    settings.AFTERLOG_HOME, settings.AFTERLOG_ALLOWED_NETWORKS = tmp_path, []
    (tmp_path / "listener").write_text("network")
    with pytest.raises(Invalid, match="AFTERLOG_ALLOWED_NETWORKS"):
        put()


def test_a_probe_is_never_sent_under_an_earlier_key(run, put, service):
    put("probe", "/search", **CONDITIONS)
    service.answers += [(503, {}), (200, {"data": []})]
    orphan(run)
    deliver(run.desk)
    assert len({got.headers["Idempotency-Key"] for got in service.got}) == 2


def test_a_body_that_is_too_long_to_read_proves_nothing(run, put, service, settings):
    put("probe", "/charge", applied_if="body != null", not_applied_if="body == null")
    service.answers.append((200, {"note": "x" * settings.AFTERLOG_MAX_VALUE}))
    orphan(run)
    assert (len(service.got), run.state("charge").split()[0]) == (1, "orphaned")


def test_a_probes_result_keeps_a_number_of_any_size(run, put, service):
    put("probe", "/charges", result="body.data[0]", **CONDITIONS)
    found = {"id": 2**64 + 5, "others": [-(2**70), 2**63, True]}
    service.answers.append((200, {"data": [found]}))
    orphan(run)
    assert run.step("charge")["result"] == found


def test_a_job_that_is_accepted_is_started_once(run, put, service):
    put("resume", "/jobs")
    service.answers.append((202, {}))
    run.finish("failed")
    run.approve("resume")
    for _ in range(2):
        deliver(run.desk)
    assert (len(service.got), run.actions("resume")[0]["status"]) == (1, "delivered")


def test_a_call_from_a_log_is_not_looked_for_under_a_key_that_it_never_had(desk, put, service):
    put("probe", "/charges?key={idempotency_key}", **CONDITIONS)
    about = {"run": "order", "step": "charge", "tool": "charge"}
    events = [about | {"type": "intent"}, about | {"type": "receipt", "outcome": "unknown"}]
    append.submit(desk.project, "key:test", events, from_log=True)
    desk.wait(1000)
    deliver(desk)
    assert (service.got, desk.observed().state("charge")) == ([], "orphaned unknown_outcome")
