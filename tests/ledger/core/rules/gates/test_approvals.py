import pytest

from ledger.audit import erase
from ledger.core.errors import Refused
from ledger.gates import verdicts
from tests.support.desk import UNDO, said

LARGE = {"tool": "refund", "args": {"amount": 500, "memo": "Sorry"}, "match": ["amount"]}


@pytest.fixture
def asked(desk, run):
    desk.gate("large", tool="refund", when="args.amount > 100", then="approve", expires=1000)
    answer = run.ask("refund", **LARGE)
    assert said(answer) == "wait approval"
    return answer


def park(run, asked):
    run.send("hold", approval=asked["approval"])


def test_a_request_is_stored_once_without_the_intents_id(run, asked):
    assert {run.ask("refund", id="same", **LARGE)["approval"] for _ in range(3)} == {asked["approval"]}
    (request,) = [record for record in run.records if record.get("step") == "refund"]
    assert (request["type"], "id" in request, run.state("refund")) == ("request", False, "planned")
    assert asked["url"].endswith(asked["approval"])


def test_agents_ask_less_often_the_more_of_them_wait_but_not_so_that_an_approval_expires(desk, run, asked):
    desk.gate("brief", tool="wire", then="approve", expires=2)
    others = [desk.managed(f"other-{number}") for number in range(15)]
    requests = [other.ask("refund", **LARGE) for other in others]

    assert (asked["retry_after"], run.ask("refund", **LARGE)["retry_after"]) == (0.5, 2)
    assert run.ask("wire", tool="wire")["retry_after"] == 1
    for other, request in zip(others, requests, strict=True):
        park(other, request)
    assert run.ask("refund", **LARGE)["retry_after"] == 0.5


def test_a_verdict_wakes_the_parked_run_and_no_agent_can(desk, run, asked):
    park(run, asked)
    for fields in ({}, {"ready": False}):
        run.send("release", **fields)
    run.tell("refund", "skipped")
    assert (run.status, run.start()["approval"]) == ("held", asked["approval"])

    desk.decide(asked)

    assert desk.claim()["type"] == "resume"
    assert [one["args"] for one in run.start()["brief"]["approved"]] == [LARGE["args"]]
    run.do("refund", **LARGE), run.finish()
    assert run.status == "completed"


def test_a_verdict_that_came_just_before_the_hold_releases_it(desk, run, asked):
    desk.decide(asked)
    park(run, asked)
    assert run.status == "resuming"


def test_parking_never_counts_as_barren(desk, run, asked):
    for amount in range(501, 506):
        park(run, asked)
        desk.decide(asked, approved=False)
        assert said(run.start()) == "go"
        asked = run.ask(f"s{amount}", tool="refund", args={"amount": amount})


@pytest.mark.parametrize("change", [{"args": {"amount": 500, "memo": "Other"}}, {"key": "k"}, {"hidden": "ab12"}])
def test_any_other_call_needs_a_new_approval_and_voids_the_old(desk, run, asked, change):
    desk.decide(asked)
    other = run.ask("refund", **LARGE | change)
    assert (said(other), desk.request_state(asked)) == ("wait approval", "void")
    assert run.ask("refund", **LARGE)["approval"] != asked["approval"]


def test_an_approval_carries_over_a_certain_failure_but_not_over_an_undo(desk, run, asked):
    desk.decide(asked)
    run.do("refund", "error", **LARGE)
    run.do("refund", undo=UNDO, **LARGE)
    run.finish("failed"), run.approve(), desk.undo_all(), run.resume()
    assert said(run.ask("refund", **LARGE)) == "wait approval"


def test_a_repeat_of_an_approved_call_is_asked_about_again(desk, run):
    desk.gate(then="approve")
    call = {"tool": "click", "args": {}, "repeat": "execute"}
    desk.decide(run.send("intent", **call))
    run.tell(run.send("intent", **call)["step"])
    assert said(run.send("intent", **call)) == "wait approval"


def test_what_holds_when_the_agent_comes_back_still_applies(desk, run, asked):
    desk.decide(asked)
    desk.gate("none", then="limit", max=0, per=1)
    assert said(run.ask("refund", **LARGE)) == "stop limit"
    desk.stop()
    assert said(run.ask("refund", **LARGE)) == "stop stopped"


def test_a_denial_has_the_persons_reason_and_holds_for_alike_calls_of_the_turn(desk, run, asked):
    desk.decide(asked, approved=False)
    answers = [run.ask(name, **LARGE | {"args": {"amount": 500, "memo": name}}) for name in ("refund", "again")]
    assert {(said(one), one["detail"].endswith("They said: I checked")) for one in answers} == {("stop denied", True)}
    assert run.state("refund") == "skipped"
    run.finish("idle"), run.start(turn="2")
    assert said(run.ask("later", **LARGE)) == "wait approval"


def test_the_first_verdict_stands_and_one_for_another_digest_is_refused(desk, asked):
    with pytest.raises(Refused, match="not that of this request"):
        verdicts.give(desk.project, "lead", "Fine", asked["approval"], "0", approved=True)
    desk.decide(asked, approved=False, actor="lead")
    with pytest.raises(Refused, match="lead denied"):
        desk.decide(asked)


def test_an_expiry_wakes_nothing_and_a_resume_asks_again(desk, run, asked):
    park(run, asked)
    desk.wait(1001)
    assert (run.status, desk.claim(), desk.request_state(asked)) == ("interrupted hold_expired", None, "expired")
    with pytest.raises(Refused, match="expired"):
        desk.decide(asked)
    run.resume()
    assert run.ask("refund", **LARGE)["approval"] != asked["approval"]


def test_an_approval_that_nobody_comes_for_runs_out(desk, run, asked):
    park(run, asked), desk.decide(asked), desk.wait(1001), run.start()
    assert said(run.ask("refund", **LARGE)) == "wait approval"


@pytest.mark.parametrize(("is_blocked", "status"), [(False, "held"), (True, "interrupted lease_expired")])
def test_a_run_that_dies_while_it_waits_is_parked_unless_a_step_is_in_doubt(desk, run, asked, is_blocked, status):
    if is_blocked:
        run.ask("charge")
    desk.wait(61)
    assert run.status == status


ENDS = {
    "finished": lambda run: run.finish(),
    "closed": lambda run: (run.pause(), run.finish("halted"), run.close()),
    "undone": lambda run: (run.do("made", undo=UNDO), run.finish("failed"), run.approve()),
    "erased": lambda run: erase.erase_run(run.row, "admin", "Asked to"),
}


@pytest.mark.parametrize("end", ENDS)
def test_a_request_is_void_once_its_run_will_not_come_back_for_it(desk, run, asked, end):
    ENDS[end](run)
    assert (desk.request_state(asked), run.state("refund")) == ("void", "skipped")


def test_a_plan_warns_of_a_groups_member_that_will_need_approval(run, asked):
    answer = run.plan(hold={"group": "g", "undo": UNDO}, pay=LARGE | {"group": "g", "undo": UNDO})
    assert ["step pay (refund) will need a person's approval" in one for one in answer["warnings"]] == [True]


def test_a_models_reworded_call_voids_the_approval_that_it_did_not_come_for(desk, run):
    desk.gate(then="approve")
    first = run.send("intent", tool="refund", args={"memo": "Sorry"}, by_model=True)
    park(run, first), desk.decide(first), run.start()
    second = run.send("intent", tool="refund", args={"memo": "So sorry"}, by_model=True)
    park(run, second), desk.decide(second)
    assert [one["args"] for one in run.start()["brief"]["approved"]] == [{"memo": "So sorry"}]
