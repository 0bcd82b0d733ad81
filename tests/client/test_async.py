import asyncio
import gc
from contextlib import suppress

import pytest

from afterlog_client import Afterlog, Stopped, current_step


def test_concurrent_async_tools_each_see_their_own_step(log, ledger):
    @log.tool
    async def send(to):
        await asyncio.sleep(0)
        return current_step().args["to"]

    look = log.tool(name="look", effect="read")(lambda: "seen")

    async def agent():
        async with log.run("r") as run:
            return await asyncio.gather(send("a"), send("b")), await run.parallel(send.step("c"), look.step())

    assert asyncio.run(agent()) == (["a", "b"], ["c", "seen"])
    assert (ledger.states(), ledger.run()["status"]) == (["committed"] * 4, "completed")


@pytest.mark.parametrize(("leave", "status"), [(lambda run: None, "completed"), (lambda run: run.hold("x"), "held")])
def test_a_granted_write_outlives_cancellation_and_the_run_waits_for_its_receipt(log, ledger, leave, status):
    started, proceed = asyncio.Event(), asyncio.Event()

    @log.tool
    async def charge():
        started.set()
        await proceed.wait()
        return "ch_1"

    async def agent():
        async with log.run("r") as run:
            call = asyncio.create_task(charge())
            await started.wait()
            call.cancel()
            with pytest.raises(asyncio.CancelledError):
                await call
            asyncio.get_running_loop().call_later(0.1, proceed.set)
            leave(run)

    asyncio.run(agent())
    assert [(step["state"], step["flags"], step["result"]) for step in ledger.steps()] == [("committed", [], "ch_1")]
    assert ledger.run()["status"] == status


def test_the_failure_of_a_write_whose_caller_has_gone_is_logged_at_once_and_redacted(log, caplog):
    started, proceed = asyncio.Event(), asyncio.Event()

    @log.tool(redact=["card"])
    async def charge(card):
        started.set()
        await proceed.wait()
        raise ValueError(f"{card} was declined")

    async def agent():
        async with log.run("r"):
            call = asyncio.create_task(charge("4242-4242-4242"))
            await started.wait()
            call.cancel()
            with pytest.raises(asyncio.CancelledError):
                await call
            proceed.set()

    with suppress(Stopped):
        asyncio.run(agent())
    gc.collect()
    assert "charge failed after its caller had gone: ValueError" in caplog.text
    assert "4242-4242" not in caplog.text


def test_a_write_cancelled_before_its_grant_is_not_executed(log, ledger):
    @log.tool
    async def charge():
        pytest.fail("executed")

    async def agent():
        async with log.run("r"):
            call = asyncio.create_task(charge())
            await asyncio.sleep(0)
            call.cancel()

    asyncio.run(agent())
    assert (ledger.states() in ([], ["failed"]), ledger.run()["status"]) == (True, "completed")


def test_a_halt_inside_a_task_group_leaves_the_block_as_stopped(log, ledger):
    @log.tool
    async def send():
        pytest.fail("executed")

    async def agent():
        async with log.run("r"), asyncio.TaskGroup() as tasks:
            ledger.decide("pause")
            tasks.create_task(send())

    with pytest.raises(Stopped, match="fenced"):
        asyncio.run(agent())


@pytest.mark.parametrize("timeout", [None, 0.1])
def test_a_write_that_hangs_is_orphaned_after_the_grace(agent_env, ledger, timeout):
    log = Afterlog(grace=0.2, **{name[9:].lower(): value for name, value in agent_env.items()})

    async def main():
        async with asyncio.timeout(None) as limit, log.run("r") as run:

            async def hang():
                if timeout is None:
                    limit.reschedule(0)
                await asyncio.Event().wait()

            await run.call_async("charge", {}, hang, timeout=timeout)

    with pytest.raises(TimeoutError):
        asyncio.run(main())
    assert (ledger.states(), ledger.run()["status"]) == (["orphaned"], "interrupted")


def test_a_task_that_is_cancelled_as_it_enters_does_not_hand_the_run_off(log, ledger):
    async def agent():
        async with log.run("r"):
            pytest.fail("It entered.")

    async def main():
        task = asyncio.create_task(agent())
        await asyncio.sleep(0)
        task.cancel()
        await asyncio.wait([task])

    asyncio.run(main())
    assert (ledger.run()["status"], ledger.run()["reason"]) == ("interrupted", "failed")
