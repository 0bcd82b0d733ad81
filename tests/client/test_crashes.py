import signal

import pytest

from tests.support.waiting import wait_for

KILLED = """
    import os, signal, sys
    from afterlog_client import Afterlog, boundaries

    log = Afterlog()

    @log.tool
    def charge():
        with open("charges", "a") as charges:
            charges.write("$")

    boundaries.watch(lambda boundary, call: boundary in sys.argv and os.kill(os.getpid(), signal.SIGKILL))
    with log.run("r", lease=1):
        charge()
"""

SYNC = """
    import signal, time
    from afterlog_client import Afterlog

    def charge():
        signal.raise_signal(signal.SIGTERM)
        return "ch_1"

    with Afterlog().run("r") as run:
        run.call("charge", {}, charge)
        run.call("mail", {}, print)
"""

ASYNC = """
    import asyncio, signal
    from afterlog_client import Afterlog

    async def charge():
        signal.raise_signal(signal.SIGTERM)
        await asyncio.sleep(0.1)
        return "ch_1"

    async def main():
        async with Afterlog().run("r") as run:
            await run.call_async("charge", {}, charge)
            await run.call_async("mail", {}, charge)

    asyncio.run(main())
"""

THINKING = """
    import time
    from afterlog_client import Afterlog

    with Afterlog().run("r"):
        print("thinking", flush=True)
        time.sleep(600)
"""


@pytest.mark.parametrize(
    ("boundary", "states", "verdict"),
    [
        ("before_intent", [], None),
        ("before_effect", ["orphaned"], "not_applied"),
        ("after_effect", ["orphaned"], "applied"),
        ("after_receipt", ["committed"], None),
    ],
)
def test_a_kill_at_any_boundary_ends_with_one_charge(spawn, log, ledger, tmp_path, boundary, states, verdict):
    assert spawn(KILLED, boundary).wait() == -signal.SIGKILL
    ledger.reaches("interrupted")
    log.flush()
    assert (ledger.states(), ledger.run()["status"]) == (states, "interrupted")

    if verdict:
        ledger.decide("repairs", step=ledger.steps()[0]["step"], verdict=verdict)
    ledger.approve("resume")
    assert spawn(KILLED).wait() == 0
    assert ((tmp_path / "charges").read_text(), ledger.run()["status"]) == ("$", "completed")


def test_the_next_process_on_the_disk_delivers_a_dead_ones_receipt_first(spawn, log, ledger, tmp_path):
    spawn(KILLED, "after_receipt").wait()
    wait_for(lambda: ledger.states() == ["orphaned"])
    with log.run("another"):
        assert ledger.states() == ["committed"]
    assert not list(tmp_path.glob("spool/*/*.json"))


@pytest.mark.parametrize("source", [SYNC, ASYNC], ids=["sync", "async"])
def test_sigterm_lets_the_write_in_flight_finish_and_hands_the_run_off(spawn, ledger, source):
    assert spawn(source).wait() == 128 + signal.SIGTERM
    assert [(step["state"], step["result"]) for step in ledger.steps()] == [("committed", "ch_1")]
    assert ledger.run()["status"] == "resuming"


def test_sigterm_between_calls_hands_the_run_off_at_once(spawn, ledger):
    agent = spawn(THINKING)
    agent.stdout.readline()
    agent.terminate()
    assert (agent.wait(), ledger.run()["status"]) == (128 + signal.SIGTERM, "resuming")


FORKING = """
    import multiprocessing, os, signal
    from afterlog_client import Afterlog

    log, fork = Afterlog(), multiprocessing.get_context("fork")

    def end_of(target):
        (child := fork.Process(target=target)).start()
        if target is signal.pause:
            child.terminate()
        child.join(60)
        child.kill()
        return child.exitcode

    @log.tool
    def fork_and_terminate():
        return end_of(signal.pause)

    @log.tool(not_applied=KeyError)
    def charge(fails):
        os.kill(os.getpid(), signal.SIGTERM)
        return {False: "ch_1"}[fails]

    def work_on(fails):
        try:
            charge(fails)
        except BaseException:
            pass

    with log.run("r"):
        print(*{end_of(signal.pause) for _ in range(20)}, fork_and_terminate())
        print(end_of(lambda: work_on(False)), end_of(lambda: work_on(True)))
"""


def test_sigterm_always_ends_a_forked_child_though_not_before_its_write_has_a_receipt(spawn, ledger):
    """Or leaving the block of a `multiprocessing.Pool` could wait for ever."""
    assert spawn(FORKING).communicate()[0].split() == [str(-signal.SIGTERM.value)] * 4
    assert (ledger.states(), ledger.run()["status"]) == (["committed", "committed", "failed"], "completed")
