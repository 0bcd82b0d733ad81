"""What holds on every way through the proxy."""

import json

import pytest

from tests.client.mcp.hosts import NEW, OLD, HttpHost, said
from tests.support.waiting import wait_for

pytestmark = [pytest.mark.extended, pytest.mark.sqlite_only]  # The database makes no difference here.

WAYS = ["stdio to stdio", "stdio to http", "http to stdio", "http to http"]
every_way = pytest.mark.parametrize(("way", "version"), [(way, version) for way in WAYS for version in (OLD, NEW)])


@every_way
def test_calls_are_steps_and_odd_ones_pass_whole_or_fail_clearly(shop, way, version):
    host = shop.host(way, version)
    assert host.call("charge", {"progressToken": "p"}, order=1) == '{"id": "ch_1"}'
    assert host.progress() == [{"progressToken": "p", "progress": amount} for amount in (0, 1)]
    odd = "a\u2028\ud800\n\0"
    assert json.loads(host.call("echo", text=odd)) == {"arguments": {"text": odd}, "has_key": False}
    assert host.call("charge", order=2, then="decline") == "error: Declined"
    assert host.ask("tools/call", name="absent")["error"]["code"] == -32602
    assert host.call("charge", order=3, then="large", note="n" * (2 << 20)) == "x" * (16 << 20)

    host.send_raw(b'{"jsonrpc": "2.0", "id": 99, "method": "tools/call", "params": {"name": "charge"')
    assert "is not JSON" in host.answer(None)["error"]["message"]
    garbled = host.answer(host.begin_call("charge", order=4, then="garble"))
    assert "the server's answer is not JSON" in json.dumps(garbled)

    shop.reaches("committed", "committed", "failed", "failed", "committed", "orphaned")
    assert [step["effect"] for step in shop.runs()[0].steps()[:2]] == ["write", "read"]
    assert shop.effects() == ["charge 1", f"charge 3 with {2 << 20}", "charge 4"]
    assert host.close() == 0


@every_way
def test_a_cancelled_call_is_an_orphan_that_stops_the_same_call_and_no_other(shop, way, version):
    host = shop.host(way, version)
    slow = host.begin_call("charge", order=1, then="wait")
    wait_for(shop.effects)
    assert host.call("charge", order=2) == '{"id": "ch_2"}'  # It does not wait behind the first.
    host.cancel(slow)
    shop.reaches("orphaned", "committed")
    assert host.call("charge", order=1, then="wait").startswith("error: Not executed (orphaned).")
    assert shop.effects() == ["charge 1", "charge 2"]


@every_way
def test_a_server_that_dies_in_a_call_leaves_an_orphan_and_no_host_waiting(shop, way, version):
    host = shop.host(way, version)
    answer = host.answer(host.begin_call("charge", order=1, then="die"))
    assert "the server has exited, with code 3" in json.dumps(answer)
    shop.reaches("orphaned")
    if way == "stdio to stdio":
        assert "may or may not have happened" in said(answer)
        assert host.process.wait(60) == 1


@pytest.mark.parametrize(("way", "version"), [("stdio to http", NEW), ("http to http", OLD)])
def test_an_upstream_that_breaks_off_leaves_doubt_and_one_that_cannot_be_reached_leaves_none(shop, way, version):
    host = shop.host(way, version)
    slow = host.begin_call("charge", order=1, then="wait")
    wait_for(shop.effects)
    shop.upstream_process.kill()
    assert "may or may not have happened" in said(host.answer(slow))
    assert host.call("charge", order=2).startswith("error: Not executed. afterlog-mcp: the server cannot be reached")
    shop.reaches("orphaned", "failed")


def test_what_is_no_call_passes_byte_for_byte(shop):
    host = shop.host()
    odd = b'{"id":"m" , "method":"mirror","new":[1.50,1e2,12345678901234567890123,"\\u00e9\xc3\xa9"],"jsonrpc":"2.0"}'
    host.send_raw(odd)
    host.answer("m")
    assert host.lines[-1] == odd.replace(b'"method"', b'"result"')
    assert shop.runs() == []


@pytest.mark.parametrize(
    "raw",
    [
        b'[{"id": 7, "method": "tools/call", "params": {"name": "charge", "arguments": {"order": 1}}}]',
        b'{"jsonrpc": "2.0", "method": "tools/call", "params": {"name": "charge", "arguments": {"order": 1}}}',
        b'{"id": 7, "method": "tools/call", "params": {"name": "charge", "arguments": {"order": NaN}}}',
        b'{"id": 7, "method": "tools/call", "params": {"name": "charge", "arguments": [1]}}',
        b"[" * 100_000,
    ],
    ids=["batch", "no id", "NaN", "list", "deep"],
)
def test_a_call_that_cannot_be_guarded_never_reaches_the_server(shop, raw):
    host = shop.host()
    host.send_raw(raw)
    assert host.ask("ping")["result"] == {}
    assert host.messages[-2]["error"]["message"].startswith("afterlog-mcp: ")
    assert shop.effects() == []


def test_the_answer_to_a_host_that_hung_up_is_lost_and_its_retry_gets_it(shop):
    host = shop.host("http to stdio", OLD)
    slow = host.begin_call("charge", order=1, then="wait")
    wait_for(shop.effects)
    host.hang_up(slow)
    wait_for(lambda: "recall" in [event["type"] for event in shop.runs()[0].events()])
    retry = host.begin_call("charge", {"progressToken": 1}, order=1, then="wait")
    wait_for(host.progress)
    shop.go()
    assert said(host.answer(retry)).startswith('{"id": "ch_1"} This call was made earlier')
    assert shop.effects() == ["charge 1"]


@pytest.mark.parametrize("version", [OLD, NEW])
def test_a_host_that_starts_again_repeats_nothing_in_its_named_run(shop, version):
    meta, first = {"afterlog/run": "task-1"}, shop.host("http to stdio", version)
    first.call("charge", meta, order=1)
    slow = first.begin_call("charge", meta, order=2, then="wait")
    wait_for(lambda: len(shop.effects()) == 2)
    again = HttpHost(first.process, first.url.geturl(), version).greet()
    retry = again.begin_call("charge", meta | {"progressToken": 1}, order=1)
    wait_for(lambda: version == NEW or again.progress())
    shop.go()
    first.answer(slow)
    assert "made earlier" in said(again.answer(retry))
    assert shop.effects() == ["charge 1", "charge 2"]


def test_a_server_that_dies_and_leaves_a_process_behind_keeps_no_host_waiting(shop):
    shop.command = ["sh", "-c", '(until [ -e "$4/go" ]; do sleep 0.1; done) & exec "$@"', "sh", *shop.command]
    try:
        assert "the server has exited, with code 3" in shop.host().call("charge", order=1, then="die")
    finally:
        shop.go()


def test_hosts_that_share_a_server_and_an_id_each_get_their_own_answer(shop):
    one = shop.host("http to stdio", NEW)
    other = HttpHost(one.process, one.url.geturl(), NEW).greet()
    asked = [
        host.begin_call("charge", {"progressToken": 1}, order=n, then="wait") for n, host in enumerate((one, other))
    ]
    assert asked[0] == asked[1]
    wait_for(lambda: len(shop.effects()) == 2)
    shop.go()
    assert [said(host.answer(asked[0])) for host in (one, other)] == ['{"id": "ch_0"}', '{"id": "ch_1"}']
    assert len(one.progress()) == len(other.progress()) == 2

    for headers in ({"origin": "https://shop.example"}, {"host": "shop.example"}):
        other.headers = headers
        other.send_raw(b"{}")
        assert other.statuses[-1] == 403


def test_a_host_resumes_a_stream_that_broke(shop):
    host = shop.host("http to stdio", OLD)
    slow = host.begin_call("charge", {"progressToken": 1}, order=1, then="wait")
    wait_for(lambda: len(host.progress()) == 2)
    host.hang_up(slow)
    shop.go()
    host.resume()
    assert (said(host.answer(slow)), len(host.progress())) == ('{"id": "ch_1"}', 2)


def test_a_session_that_its_upstream_has_ended_is_begun_again(shop):
    host = shop.host("stdio to http", OLD)
    host.answer(host.begin_call("charge", order=1, then="die"))
    assert host.call("charge", order=2) == '{"id": "ch_2"}'
    assert [one["id"] for one in host.messages] == [1, 2, 3]
