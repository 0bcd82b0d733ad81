"""A plain program meets gates and stops, with no code for them."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

import pytest

from afterlog_client import Afterlog, NeedsApproval, Stopped, Unavailable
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


def test_an_approval_covers_a_redacted_argument_that_is_not_matched(log, project, made):
    @log.tool(match=["amount"], redact=["iban"])
    def refund(amount, iban):
        made.append(iban)

    for iban in ("the right one", "another"):
        with pytest.raises(NeedsApproval), log.run("r", approval_wait=0):
            refund(500, iban)
        project.decide(*project.pending())
    with log.run("r"):
        refund(500, "another")
    assert made == ["another"]


def test_alike_calls_that_are_made_together_do_not_void_each_others_requests(log, project, made):
    @log.tool(key="refund")
    async def refund(amount, memo):
        made.append(memo)

    async def work():
        async with log.run("r", approval_wait=2):
            await asyncio.gather(refund(500, "a"), refund(500, "b"))

    with pytest.raises(NeedsApproval):
        asyncio.run(work())
    assert len(project.pending()) == 1
    assert len(project.viewer.get("/approvals").json["items"]) <= 3


def test_a_read_that_a_gate_names_is_not_made_while_the_ledger_is_down(relayed_log, relay, project, made):
    project.set_gate("no-exports", tool="export*", then="deny")
    look, export = (relayed_log.tool(name=name, effect="read")(made.append) for name in ("look", "export_all"))

    with relayed_log.run("r"):
        relay.drops_requests = True
        look("looked")
        with pytest.raises(Unavailable):
            export("exported")
        relay.drops_requests = False
    assert made == ["looked"]


@pytest.mark.parametrize(("effect", "status"), [("write", "interrupted"), ("read", "resuming")])
def test_parking_inside_a_write_leaves_that_in_doubt(log, project, ledger, refund, effect, status):
    with pytest.raises(NeedsApproval), log.run("r", approval_wait=0):
        log.tool(name="outer", effect=effect)(lambda: refund(500))()
    project.decide(*project.pending())
    assert ledger.run()["status"] == status
