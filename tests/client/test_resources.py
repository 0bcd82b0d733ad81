"""Runs that read and write one resource."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest

from afterlog_client import Prepared, Stale, Unavailable
from afterlog_client.files import Files
from tests.client.ledger import Ledger
from tests.support.waiting import wait_for


class Counter:
    def __init__(self, log, **options):
        self.log, self.value, self.rivals = log, 0, 0
        self.get = log.tool(name="get", effect="read", resource="counter", repeat="reuse")(lambda: self.value)
        self.set = log.tool(name="set", resource="counter", **options)(lambda value: setattr(self, "value", value))

    def rival_adds(self, amount):
        self.rivals += 1
        with self.log.run(f"rival-{self.rivals}"):
            self.set(self.get() + amount)


def flags(ledger):
    return [step.get("flags") or [] for step in ledger.steps() if step["tool"] == "set"]


@pytest.mark.parametrize(("of_tool", "of_run"), [("stop", None), (None, "stop"), ("stop", "flag")])
def test_a_stale_write_is_stopped_and_goes_through_after_a_fresh_read(log, ledger, of_tool, of_run):
    counter = Counter(log, on_stale=of_tool)
    with log.run("r", on_stale=of_run) as run:
        seen = counter.get()
        counter.rival_adds(10)
        for _ in range(2):
            with pytest.raises(Stale, match="run rival-1 has changed this resource"):
                counter.set(seen + 1)
        counter.set(counter.get() + 1)
    assert (counter.value, run.status, ledger.states(), flags(ledger)) == (11, "completed", ["committed"] * 3, [[]])


@pytest.mark.parametrize(
    ("options", "of_run", "expected"),
    [({}, None, ["stale"]), ({"on_stale": "flag"}, "stop", ["stale"]), ({"commutes": True}, "stop", [])],
)
def test_otherwise_it_is_made_and_flagged_unless_it_commutes(log, ledger, options, of_run, expected):
    counter = Counter(log, **options)
    with log.run("r", on_stale=of_run):
        seen = counter.get()
        counter.rival_adds(10)
        counter.set(seen + 1)
    assert (counter.value, flags(ledger)) == (1, [expected])


@pytest.mark.parametrize(("rival", "states"), [(10, ["skipped", "committed"]), (0, ["committed"])])
def test_the_retry_takes_the_place_of_a_planned_write_that_was_stale(log, ledger, rival, states):
    counter = Counter(log, on_stale="stop")
    with log.run("r") as run:
        run.plan([counter.set.step(counter.get() + 1)])
        counter.rival_adds(rival)
        with pytest.raises(Stale):
            counter.set(1)
        assert ledger.states() == ["committed", "planned"]
        counter.set(counter.get() + 1)
    assert (counter.value, run.status) == (rival + 1, "completed")
    assert [step["state"] for step in ledger.steps() if step["tool"] == "set"] == states


def test_calls_with_no_decorator_take_the_options_in_parallel_and_async(log, ledger):
    counter = Counter(log)

    async def unmade():
        pytest.fail("It was stale.")

    async def work():
        async with log.run("r", on_stale="stop") as run:
            run.call("look", {}, lambda: 0, effect="read", resource="counter")
            counter.rival_adds(10)
            with pytest.raises(Stale):
                await run.call_async("put", {}, unmade, resource="counter")
            with pytest.raises(Stale):
                await run.parallel(counter.set.step(1))
            run.call("add", {}, lambda: None, resource="counter", commutes=True)
            await run.parallel(counter.set.step(counter.get() + 1))
        return run.status

    assert (asyncio.run(work()), counter.value) == ("completed", 11)


def test_a_resumed_attempt_reads_afresh(log, ledger):
    counter = Counter(log, on_stale="stop")
    with suppress(Stale), log.run("r"):
        seen = counter.get()
        counter.rival_adds(10)
        counter.set(seen + 1)
    ledger.approve("resume")
    with log.run("r") as run:
        counter.set(counter.get() + 1)
    assert (counter.value, run.status) == (11, "completed")


def test_a_read_that_the_ledger_did_not_hear_of_does_not_count_as_fresh(relayed_log, relay, log):
    counter, rival = Counter(relayed_log, on_stale="stop"), Counter(log)
    with relayed_log.run("r") as run:
        relay.drops_requests = True
        counter.get()
        with pytest.raises(Unavailable):
            counter.set(1)
        with log.run("rival"):
            rival.set(10)
        relay.drops_requests = False
        with pytest.raises(Stale, match="while the ledger was down"):
            counter.set(1)
        counter.get()
        counter.set(11)
    assert (counter.value, run.status) == (11, "completed")


@pytest.mark.extended
def test_twelve_threads_that_read_and_write_lose_no_update(log):
    counter, all_have_read, stops = Counter(log, on_stale="stop"), threading.Barrier(12), []

    def add_two(number):
        with log.run(f"adder-{number}") as run:
            seen = counter.get()
            all_have_read.wait(60)
            added = 0
            while added < 2:
                try:
                    counter.set(seen + 1)
                    added += 1
                except Stale:
                    stops.append(number)
                seen = counter.get()
        return run.status

    with ThreadPoolExecutor(12) as pool:
        assert set(pool.map(add_two, range(12))) == {"completed"}
    assert counter.value == 24
    assert len(set(stops)) >= 11


def test_a_write_waits_for_an_undo_of_its_resource_and_saves_what_that_left(log, project, ledger, serve):
    found, undoing, may_end = [], threading.Event(), threading.Event()

    def note(args):
        found.append(counter.value)
        return Prepared({"value": counter.value}, {})

    counter = Counter(log, prepare=note)

    @counter.set.undo
    def restore(step):
        undoing.set()
        may_end.wait(60)
        counter.value = step.handler_args["value"]

    def write():
        with log.run("r"):
            counter.set(5)

    counter.rival_adds(10)
    Ledger(project, "rival-1").approve("compensate")
    serve(log)
    assert undoing.wait(60)
    with ThreadPoolExecutor() as pool:
        writing = pool.submit(write)
        wait_for(lambda: found.count(10) >= 2)
        assert counter.value == 10
        may_end.set()
        writing.result()
    assert (counter.value, ledger.steps()[0]["undo"]["args"]) == (5, {"value": 0})


def test_a_file_that_another_run_wrote_since_it_was_read_is_not_overwritten(log, tmp_path):
    files = Files(log, tmp_path)
    (tmp_path / "list").write_text("a")
    with log.run("r", on_stale="stop"):
        seen = files.read("./list")
        with log.run("rival"):
            files.write("list", "ab")
        with pytest.raises(Stale):
            files.write("list", seen + "c")
        files.write("list", files.read(tmp_path / "list") + "c")
    assert (tmp_path / "list").read_text() == "abc"


def test_an_on_stale_that_could_do_nothing_is_refused(log):
    with pytest.raises(ValueError, match="'flag' or 'stop'"):
        log.run("r", on_stale="retry")
    for options in (
        {"on_stale": "retry"},
        {"on_stale": "stop"},
        {"on_stale": "stop", "effect": "read", "resource": "a"},
    ):
        with pytest.raises(ValueError, match="on_stale"):
            log.tool(**options)(lambda: None)
