import pytest

from afterlog_client import Afterlog, Unavailable
from tests.support.waiting import wait_for


def test_steps_share_one_connection_and_need_no_request_for_a_receipt(relayed_log, relay, ledger, monkeypatch):
    monkeypatch.setattr("afterlog_client.connection.outbox.LINGER", 60)
    with relayed_log.run("r") as run:
        for number in range(10):
            run.call("edit", {"number": number}, lambda: None)
    assert ledger.states() == ["committed"] * 10
    assert (relay.connections, relay.sent.count(b"POST /api/v1/")) == (1, len(["start", *range(10), "finish"]))


def test_a_receipt_goes_alone_when_no_request_follows(log, ledger, tmp_path):
    with log.run("r") as run:
        run.call("edit", {}, lambda: None)
        wait_for(lambda: ledger.states() == ["committed"])
        wait_for(lambda: not list(tmp_path.glob("spool/*/*.json")))


def test_while_the_ledger_is_down_reads_go_on_and_writes_do_not(relayed_log, relay, ledger):
    with relayed_log.run("r") as run:
        relay.drops_requests = True
        assert run.call("look", {}, lambda: "seen", effect="read") == "seen"
        run.usage(tokens=7)
        with pytest.raises(Unavailable, match=relay.url):
            run.call("charge", {}, pytest.fail)
        relay.drops_requests = False
    assert [(step["tool"], step["state"], step["result"]) for step in ledger.steps()] == [("look", "committed", "seen")]
    assert (run.status, ledger.run()["usage"]["tokens"]) == ("completed", 7)


def test_a_grant_that_was_never_heard_is_given_back(relayed_log, relay, ledger):
    charges = []
    with relayed_log.run("r") as run:
        relay.drops_answers = True
        with pytest.raises(Unavailable):
            run.call("charge", {}, lambda: charges.append(1))
        assert (ledger.states(), charges) == (["running"], [])
        relay.drops_answers = False
        run.call("charge", {}, lambda: charges.append(1))
    assert (ledger.states(), charges, run.status) == (["committed"], [1], "completed")


def test_a_receipt_is_on_disk_until_the_ledger_is_back(relayed_log, relay, ledger, tmp_path):
    def charge():
        relay.drops_requests = True
        return "ch_1"

    with relayed_log.run("r") as run:
        assert run.call("charge", {}, charge) == "ch_1"
        [receipt] = tmp_path.glob("spool/*/*.json")
        assert ("ch_1" in receipt.read_text(), ledger.states()) == (True, ["running"])
        relay.drops_requests = False
        wait_for(lambda: ledger.states() == ["committed"])


def test_a_damaged_spool_file_is_set_aside(log, tmp_path, caplog):
    with log.run("first"):
        [folder] = tmp_path.glob("spool/*")
    (folder / "torn.json").write_text('{"type": "rec')
    with log.run("r"):
        assert [path.name for path in folder.glob("torn*")] == ["torn.json.rejected"]
    assert "torn.json.rejected" in caplog.text


def test_a_receipt_whose_body_broke_off_is_sent_again(relayed_log, relay, ledger, tmp_path):
    with relayed_log.run("r") as run:
        run.call("charge", {}, lambda: setattr(relay, "cuts_a_body", True) or "ch_1")
    assert not relay.cuts_a_body
    assert ([step["result"] for step in ledger.steps()], list(tmp_path.glob("spool/*/*.rejected"))) == (["ch_1"], [])


def test_any_key_of_the_project_delivers_a_receipt_that_another_left(spawn, server, project, ledger, tmp_path):
    source = """
        import os
        from afterlog_client import Afterlog

        with Afterlog().run("r") as run:
            run.call("charge", {}, lambda: "ch_1")
            os._exit(0)
    """
    spawn(source).wait()
    assert ledger.states() == ["running"]
    Afterlog(url=server.url, key=server.new_project().keys["agent"], spool=tmp_path / "spool").flush()
    assert ledger.states() == ["running"]
    Afterlog(url=server.url, key=project.keys["admin"], spool=tmp_path / "spool").flush()
    assert ledger.states() == ["committed"]
