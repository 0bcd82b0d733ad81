from contextlib import suppress

import pytest

from afterlog_client import Refused, Stopped

SOMETHING = {"type": "array", "minItems": 1}


def test_a_budget_lowered_inside_a_group_halts_only_at_its_end(log, ledger):
    written = []

    @log.tool(estimate={"tokens": 100})
    def write(name):
        written.append(name)

    def turn():
        with log.run("r", budget={"tokens": 1000}) as run:
            with run.group("unit"):
                run.plan(map(write.step, "abc"))
            write("a")
            run.budget(tokens=10)
            for name in "bcd":
                write(name)

    with pytest.raises(Stopped, match="budget"):
        turn()
    assert written == ["a", "b", "c"]
    assert (ledger.run()["reason"], ledger.run()["groups"]) == ("halted", {"unit": "whole"})


def test_a_retried_batch_repeats_only_the_calls_that_did_not_stand(log, ledger):
    made, answers = [], [[], ["row"]]

    @log.tool
    def write(name):
        made.append(name)

    @log.tool(effect="read", expect=SOMETHING)
    def fetch():
        return answers.pop(0)

    with log.run("r") as run:
        calls = [fetch.step(), write.step("a"), write.step("b")]
        with run.group("unit"):
            run.plan(calls)
            with pytest.raises(Stopped, match="group_failed"):
                run.parallel(calls)
            assert run.parallel(calls) == [["row"], None, None]
    assert (sorted(made), run.status, len(ledger.steps())) == (["a", "b"], "completed", 3)


@pytest.mark.parametrize("first", [[], Refused()], ids=["empty", "raises"])
@pytest.mark.parametrize("resumed", [False, True], ids=["at once", "after a resume"])
def test_repeating_an_unplanned_read_mends_its_group_and_then_reads_afresh(log, ledger, first, resumed):
    answers = [first, [1], [2]]

    @log.tool(effect="read", expect=SOMETHING, group="lookups")
    def fetch():
        if isinstance(answer := answers.pop(0), Exception):
            raise answer
        return answer

    if resumed:
        with log.run("r"), suppress(Refused):
            fetch()
        ledger.approve("resume")
    with log.run("r") as run:
        if not resumed:
            with suppress(Refused):
                fetch()
        assert [fetch(), fetch()] == [[1], [2]]
    assert (run.status, [step["try"] for step in ledger.steps()]) == ("completed", [2, 1])
