"""A plain program meets gates and stops, with no code for them."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

import pytest

from afterlog_client import Afterlog, NeedsApproval, Stopped
from tests.support.waiting import wait_for


@pytest.fixture
def made(project):
    project.set_gate("large", tool="refund", when="args.amount > 100", then="approve")
    return []


@pytest.fixture
def log(server, project, tmp_path):
    return Afterlog("tester", url=server.url, key=project.bound("tester").key, spool=tmp_path / "spool")


@pytest.fixture
def refund(log, made):
    @log.tool
    def refund(amount):
        made.append(amount)

    return refund


def test_a_verdict_that_comes_in_time_lets_the_call_go_on_in_the_same_attempt(log, project, refund, made):
    with ThreadPoolExecutor() as pool, log.run("r") as run:
        pool.submit(lambda: project.decide(wait_for(project.pending)[0]))
        refund(500)
    assert (made, run.attempt, run.status) == ([500], 1, "completed")


@pytest.mark.parametrize(("verdict", "expected"), [("approve", [20, 500]), ("deny", [20, "Too much"])])
def test_a_parked_run_is_woken_by_the_verdict(log, project, ledger, serve, refund, made, verdict, expected):
    @log.resume
    def work(run_id, brief=None):
        with log.run(run_id, approval_wait=0):
            refund(20)
            try:
                refund(500)
            except Exception as stop:  # noqa: BLE001 Parking gets past it.
                made.append(stop.detail.rpartition(": ")[2])

    for _ in range(2):  # A program that is merely started again is told the same.
        with pytest.raises(NeedsApproval) as parked:
            work("r")
        (request,) = project.pending()
        assert (parked.value.url, ledger.run()["approval"]) == (request["url"], request["approval"])
    serve(log)
    project.decide(request, verdict, "Too much")

    ledger.reaches("completed")
    assert made == expected


def test_parking_lets_the_calls_beside_it_end(log, project, ledger, made):
    @log.tool
    async def refund(amount):
        await asyncio.to_thread(wait_for, project.pending)
        made.append(amount)

    async def work():
        async with log.run("r", approval_wait=0.3):
            await asyncio.gather(refund(20), refund(500))

    with pytest.raises(NeedsApproval):
        asyncio.run(work())
    assert (made, sorted(ledger.states()), ledger.run()["status"]) == ([20], ["committed", "planned"], "held")


def test_a_limit_can_be_caught_and_a_stop_cannot(log, project, ledger, refund, made):
    project.set_gate("one", then="limit", max=1, per=3600)

    with pytest.raises(Stopped, match="Enough") as stopped, log.run("r"):  # noqa: PT012
        for amount in range(10):
            try:
                refund(amount)
            except Stopped as stop:
                made.append((stop.reason, 0 < stop.retry_after <= 3600))
                project.operator.post("/stops", {"reason": "Enough"})

    assert (made, stopped.value.reason, ledger.run()["reason"]) == ([0, ("limit", True)], "stopped", "stopped")
