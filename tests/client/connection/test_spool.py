"""A delivered receipt's file is used again for the next."""

import json
from pathlib import Path

import pytest

from afterlog_client.connection.spool import Spool
from tests.support.waiting import wait_for


def put(spool, result):
    return spool.put("r", "id", json.dumps({"run": "r", "result": result}).encode())


@pytest.fixture
def spool(tmp_path):
    """With a spare file."""
    spool = Spool(tmp_path, "http://ledger", "key")
    spool.prepare()
    spool.remove_soon(put(spool, "delivered " * 20).name)
    spool.recycle()
    return spool


@pytest.mark.parametrize(("result", "is_reused"), [("short", True), ("x" * 1000, True), ("x" * 5000, False)])
def test_the_next_receipt_is_whole_in_it(spool, tmp_path, result, is_reused):
    (spare,) = (path.stat().st_ino for path in spool.folder.iterdir())
    receipt = put(spool, result)
    assert ((spool.folder / receipt.name).stat().st_ino == spare) == is_reused
    assert list(Spool(tmp_path, "http://ledger", "key").left_behind(())) == [receipt]


def test_another_process_may_tidy_the_spare_away(spool, tmp_path):
    other = Spool(tmp_path, "http://ledger", "key")
    assert (list(other.left_behind(())), list(spool.folder.iterdir())) == ([], [])
    receipt = put(spool, "next")
    assert list(other.left_behind(())) == [receipt]


def test_a_reader_drops_what_it_read_from_a_file_that_has_moved_on(spool, tmp_path, monkeypatch, caplog):
    receipt = put(spool, "first")

    def read_as_it_is_overwritten(path):
        spool.remove_soon(receipt.name)
        spool.recycle()
        return b'{"run": "r", "result": "half of each"}'

    monkeypatch.setattr(Path, "read_bytes", read_as_it_is_overwritten)
    assert (list(Spool(tmp_path, "http://ledger", "key").left_behind(())), caplog.text) == ([], "")


def test_a_forked_child_leaves_the_spare_to_its_parent(spool):
    (spare,) = spool.folder.iterdir()
    spool.after_fork()
    put(spool, "the child's")
    assert "delivered" in spare.read_text()


def test_no_file_is_left_once_calls_pause_or_the_run_ends(log, tmp_path):
    def left():
        return [path.name for path in tmp_path.glob("spool/*/*") if path.name != "project"]

    with log.run("r") as run:
        for number in range(20):
            run.call("edit", {"number": number}, lambda: None)
            if number == 9:
                wait_for(lambda: not left())
    assert left() == []
