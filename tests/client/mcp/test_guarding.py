"""What the ledger makes of a host's calls."""

import json

import pytest

from tests.client.mcp.hosts import NEW, OLD, said
from tests.support.waiting import wait_for

pytestmark = pytest.mark.extended

CHARGED = '{"id": "ch_1"}'
EARLIER = f"{CHARGED} This call was made earlier"


def killed_in_a_charge(shop, *options, then="wait"):
    host = shop.host("stdio to stdio", NEW, *options)
    host.begin_call("charge", order=1, then=then)
    shop.reaches("running")
    wait_for(lambda: shop.effects() or then == "stall")
    host.kill()
    shop.go()


def test_a_call_that_is_asked_for_again_after_its_answer_is_made_again(shop):
    first = shop.host()
    assert [first.call("charge", order=1) for _ in range(2)] == [CHARGED] * 2
    assert first.close() == 0
    assert shop.host().call("charge", order=1) == CHARGED
    assert shop.effects() == ["charge 1"] * 3
    assert shop.runs()[0].run()["status"] == "idle"


def test_after_a_kill_a_new_session_is_refused_until_a_person_says_what_happened(shop):
    killed_in_a_charge(shop)
    host = shop.host()
    assert host.call("charge", order=1, then="wait").startswith("error: Not executed (orphaned).")
    assert shop.host().call("charge", order=1, then="wait").startswith("error: Not executed (orphaned).")
    died = shop.runs()[0]
    died.decide("repairs", step=died.steps()[0]["step"], verdict="applied")
    assert host.call("charge", order=1, then="wait").startswith("It succeeded. Its result was not kept.")
    assert shop.effects() == ["charge 1"]


def test_after_a_kill_a_probe_finds_the_result_and_an_undo_uses_it(shop):
    shop.configure(probe=True)
    killed_in_a_charge(shop)
    host = shop.host()
    shop.reaches("committed")
    assert "ch_1" in host.call("charge", order=1, then="wait")
    shop.runs()[0].approve("compensate")
    shop.runs()[0].reaches("compensated")
    assert shop.effects() == ["charge 1", "refund ch_1"]


def test_a_probe_that_finds_nothing_is_believed_once_the_call_cannot_land(shop):
    shop.configure("timeout = 4\n", probe=True)
    killed_in_a_charge(shop, then="stall")
    shop.host()
    shop.reaches("failed")


def test_a_named_run_is_replayed_by_the_next_session(shop):
    first = shop.host("stdio to stdio", OLD, "--run", "task-1")
    first.call("charge", order=1)
    first.call("charge", order=2)
    shop.reaches("committed", "committed")
    first.kill()
    second = shop.host("stdio to stdio", OLD, "--run", "task-1")
    assert second.call("charge", order=1).startswith(EARLIER)
    assert second.call("charge", order=3).startswith("error: Not executed (similar).")
    assert second.call("charge", order=3) == '{"id": "ch_3"}'
    assert (shop.effects(), [run.name for run in shop.runs()]) == (["charge 1", "charge 2", "charge 3"], ["task-1"])


def test_a_request_names_its_run_and_another_servers_calls_go_to_a_child_of_that(shop):
    meta = {"afterlog/run": "order-1", "traceparent": f"00-{'a' * 32}-{'b' * 16}-01"}
    shop.host().call("charge", meta, order=1)
    other = shop.host("stdio to stdio", OLD, "--agent", "mail")
    other.call("charge", meta, order=2)
    assert [(run.name, run.run().get("parent")) for run in shop.runs()] == [
        ("order-1", None),
        ("order-1.mail", "order-1"),
    ]
    assert shop.runs()[0].steps()[0]["context"]["trace_id"] == "a" * 32
    assert other.call("charge", {"afterlog/run": "a/b"}, order=3).startswith("error: Not executed (rejected).")


def test_a_session_goes_on_after_a_pause_and_its_run_stays_open_while_it_has_an_orphan(shop, relay):
    shop.config.write_text(shop.config.read_text().replace("lease = 2", "lease = 1.5"))
    host = shop.host(AFTERLOG_URL=relay.url)
    host.call("charge", order=1)
    (run,) = shop.runs()
    run.reaches("idle")
    assert host.call("charge", order=1) == CHARGED
    assert host.ask("tools/call", name="charge", arguments={"order": 2, "then": "crash"})["error"]["code"] == -32603
    relay.sent.clear()
    wait_for(lambda: f"GET /api/v1/runs/{run.name} ".encode() in relay.sent)
    assert host.call("charge", order=2, note="in other words").startswith("error: Not executed (orphaned).")
    assert (run.states(), run.run()["status"]) == (["committed", "committed", "orphaned"], "active")


def test_a_success_that_must_be_told_as_an_error_is_not_repeated_by_a_host_that_retries_errors(shop):
    host = shop.host()
    host.ask("tools/call", name="charge", arguments={"order": 1, "then": "crash"})
    shop.reaches("orphaned")
    shop.runs()[0].decide("repairs", step=shop.runs()[0].steps()[0]["step"], verdict="applied")
    for _ in range(3):
        answer = host.ask("tools/call", name="charge", arguments={"order": 1, "then": "crash"}, task={})
        assert answer["error"]["message"].startswith("It succeeded.")
    assert shop.effects() == ["charge 1"]


def test_a_probe_that_finds_nothing_is_not_believed_while_the_server_has_the_call(shop):
    shop.configure("timeout = 1\n", probe=True)
    shop.host().call("charge", order=1, then="stall")
    wait_for(lambda: "still has the call" in json.dumps(shop.runs()[0].actions()))
    assert shop.states() == ["orphaned"]


def test_a_session_whose_run_a_person_has_paused_and_undone_is_told_so(shop):
    host = shop.host()
    host.call("charge", order=1)
    shop.reaches("committed")
    (run,) = shop.runs()
    run.decide("pause")
    assert host.call("charge", order=2).startswith("error: Not executed (needs_approval).")
    assert json.loads(host.call("find", order=1))["found"]
    run.approve("compensate")
    run.reaches("compensated")
    assert host.call("charge", order=2).startswith("error: Not executed (run_ended).")
    assert host.call("charge", order=2) == '{"id": "ch_2"}'
    assert shop.effects() == ["charge 1", "refund ch_1", "charge 2"]


@pytest.mark.parametrize("dies", ["server", "proxy"])
def test_an_undo_that_may_have_happened_is_not_sent_again(shop, dies):
    host = shop.host()
    host.call("charge", order=1)
    host.close()
    (shop.folder / f"kill the {dies}").touch()
    dying = shop.host()
    shop.runs()[0].approve("compensate")
    dying.process.wait(60)
    shop.host()
    wait_for(lambda: shop.runs()[0].steps()[0].get("reason") == "undo_unknown")
    assert shop.effects() == ["charge 1", "refund ch_1"]


def test_a_cancellation_that_crosses_its_answer_makes_that_answer_lost(shop):
    host = shop.host()
    for order in range(10):
        host.answer(first := host.begin_call("charge", order=order))
        host.cancel(first)
        if "(orphaned)" not in (again := host.call("charge", order=order)):  # If it overtook the receipt.
            assert "This call was made earlier" in again
        wait_for(lambda: set(shop.states()) == {"committed"})
        if "(orphaned)" in again:
            assert "This call was made earlier" in host.call("charge", order=order)
    assert shop.effects() == [f"charge {order}" for order in range(10)]


def test_a_stored_result_that_is_lost_on_its_way_from_the_ledger_is_given_again(shop, relay):
    host = shop.host(AFTERLOG_URL=relay.url)
    host.answer(first := host.begin_call("charge", order=1))
    shop.reaches("committed")
    host.cancel(first)
    wait_for(lambda: "recall" in [event["type"] for event in shop.runs()[0].events()])
    relay.drops_answers = True
    assert host.call("charge", order=1).startswith("error: Not executed (unavailable).")
    relay.drops_answers = False
    assert host.call("charge", order=1).startswith(EARLIER)
    assert shop.effects() == ["charge 1"]


def test_the_answer_to_a_later_request_with_a_calls_id_is_not_about_the_call(shop):
    host = shop.host("stdio to stdio", NEW)
    host.answer(asked := host.begin_call("charge", order=1, then="confirm"))
    host.messages.clear()
    host.send({"jsonrpc": "2.0", "id": asked, "method": "ping"})
    host.answer(asked)
    host.close()
    assert shop.states() == ["planned"]


def test_a_call_that_times_out_is_an_orphan_until_its_answer_comes(shop):
    shop.configure("timeout = 1\n")
    host = shop.host()
    assert "no answer in 1 s. It may or may not have happened." in host.call("charge", order=1, then="wait")
    shop.reaches("orphaned")
    shop.go()
    shop.reaches("committed")
    assert host.call("charge", order=1, then="wait").startswith(EARLIER)
    assert (shop.effects(), [one["id"] for one in host.messages]) == (["charge 1"], [1, 2, 3])


def test_a_gated_call_keeps_its_host_waiting_and_runs_once(shop):
    shop.project.set_gate("charges", tool="charge", then="approve")
    host = shop.host()
    asked = host.begin_call("charge", {"progressToken": 5}, order=1)
    wait_for(lambda: len(host.progress()) > 1)
    assert (shop.effects(), "approval at http" in host.progress()[0]["message"]) == ([], True)
    shop.project.decide(*shop.project.pending())
    assert said(host.answer(asked)) == CHARGED
    amounts = [one["progress"] for one in host.progress()]
    assert (shop.effects(), amounts) == (["charge 1"], sorted(set(amounts)))


def test_asking_again_picks_up_a_verdict_also_in_a_later_session_of_the_run(shop):
    shop.configure(top="approval_wait = 0\n")
    shop.project.set_gate("charges", tool="charge", then="approve")
    first = shop.host("stdio to stdio", NEW, "--run", "task-1")
    for order in (1, 1, 2):
        assert first.call("charge", order=order, then="confirm").startswith("error: Not executed (approval).")
    first.close()
    one, two = sorted(shop.project.pending(), key=lambda request: request["args"]["order"])
    shop.project.decide(one)
    shop.project.decide(two, "deny", "Too much")

    second = shop.host("stdio to stdio", NEW, "--run", "task-1")
    call = {"name": "charge", "arguments": {"order": 1, "then": "confirm"}}
    assert second.ask("tools/call", **call)["result"]["resultType"] == "input_required"
    shop.reaches("planned", "skipped")
    assert said(second.ask("tools/call", **call, inputResponses={})) == CHARGED
    assert "Too much" in second.call("charge", order=2, then="confirm")
    assert shop.effects() == ["charge 1"]


@pytest.mark.parametrize("version", [OLD, NEW])
def test_a_tasks_handle_is_no_commit(shop, version):
    host = shop.host("stdio to stdio", version)
    for order in (1, 2):
        host.ask("tools/call", name="charge", arguments={"order": order, "then": "task"})
    assert host.ask("tasks/get", taskId="task-1")["result"]["status"] == "working"
    assert shop.states() == ["running", "running"]
    shop.go()
    host.ask("tasks/get" if version == NEW else "tasks/result", taskId="task-1")
    host.close()
    shop.reaches("committed", "orphaned")
    assert shop.runs()[0].steps()[0]["undo"]["args"] == {"charge": "ch_1"}


def test_with_the_ledger_down_reads_pass_and_writes_are_refused(shop, relay):
    host = shop.host(AFTERLOG_URL=relay.url)
    host.call("charge", order=1)
    shop.reaches("committed")
    relay.drops_requests = True
    assert json.loads(host.call("find", order=1))["found"]
    assert host.call("charge", order=2).startswith("error: Not executed (unavailable).")
    assert shop.effects() == ["charge 1"]


def test_a_key_holds_across_sessions_and_secrets_stay_in_the_proxy(shop):
    shop.configure('key = "charge:{order}"\nredact = ["card"]\non_error = "orphaned"\n')
    assert "4242424242" in shop.host().call("charge", order=1, card=4242424242)
    host = shop.host()
    assert host.call("charge", order=1, card=4242424242).startswith("It succeeded. This is known of it:")
    assert host.call("charge", order=None).startswith("error: Not executed (invalid). charge is known by its key")
    assert host.call("charge", order=2, then="decline") == "error: Declined"
    shop.reaches("committed", "committed", "orphaned")
    assert shop.effects() == ["charge 1"]
    assert "4242424242" not in json.dumps([run.events() for run in shop.runs()])


def test_a_misspelt_argument_in_the_configuration_refuses_the_call(shop):
    shop.configure('match = ["oder"]\n')
    assert "names oder, which is none of its arguments" in shop.host().call("charge", order=1)
    assert shop.effects() == []
