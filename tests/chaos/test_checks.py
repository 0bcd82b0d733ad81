"""A trial that passes means something only if each of its checks can fail."""

import json
from dataclasses import replace
from subprocess import CompletedProcess

import pytest

from tests.chaos.checks import CHECKS, History, Record, violations
from tests.chaos.operators import Standstill
from tests.chaos.plots import GATED, LIMITED, PRICE, STOPPED, Call
from tests.chaos.proxies import Exchange
from tests.chaos.revocation import Use
from tests.chaos.witness import Promise, Witness
from tests.chaos.world import Deed, World

LOST, DOUBLED, REPEATED, CONTRADICTED, UNENDED, GATES, STOPS, ROLLBACKS, KEYS, ANSWERS, STALLS, AUDITS = CHECKS


def event(seq, kind, /, content=None, step=None, **facts):
    return {"seq": seq, "type": kind, "content": content or {}, "facts": facts, "step": step}


def step(name, state, *flags):
    return {"step": name, "state": state, "flags": [*flags], "effect": "write", "args": {"name": "charge"}}


def run(status):
    return {"status": status, "needs_attention": False, "counts": {}}


@pytest.fixture
def history():
    """Run a charges and is undone. Run b charges after a resume, and run c is answered from b's key."""
    start = event(1, "start", decision="go")
    preview = {"preview": {"steps": [{"step": "s", "action": "undo"}]}}
    undone = [
        start,
        event(2, "receipt", {"id": "r1", "outcome": "ok"}),
        event(3, "recovery", preview, kind="compensate"),
        event(4, "action", step="s", kind="compensate", action="undo-1", outcome="ok"),
    ]
    resumed = [start, event(2, "recovery", kind="resume"), event(3, "start", decision="go")]
    undo = {"action": "undo-1", "type": "compensate", "status": "succeeded"}
    return History(
        ledger={
            "a": Record(run("compensated"), undone, [step("s", "compensated")], [undo]),
            "b": Record(run("completed"), resumed, [step("s", "committed")], []),
            "c": Record(run("completed"), [start], [step("s", "committed", "reused")], []),
        },
        promises=[Promise("a", 2, "receipt", {"id": "r1", "outcome": "ok"})],
        outcomes={"undo-1": "ok"},
        unexpected=[],
        deeds=[Deed("charge", "a", "s", 1), Deed("charge", "a", "s", -1), Deed("charge", "b", "s", 1)],
        wanted={"a": ["charge"], "b": ["charge"], "c": ["charge"]},
        audits={"verify": CompletedProcess([], 0, "", "")},
        stalls=[],
        calls={"charge": Call("charge", "charge")},
        consents=[],
        verdicts={},
        standstills=[],
        rollbacks={},
        uses=[],
    )


@pytest.fixture
def governed(history):
    """Run d is woken to pay, pays again after an undo, sends two texts, and is granted a call on each side of a stop.

    Its two prices are rolled back.
    """
    tools = {"pay": GATED, "t1": LIMITED, "t2": LIMITED, "t3": LIMITED, "p1": PRICE, "p2": PRICE}
    deeds = ("pay", "-pay", "pay", "t1", "-t1", "t2", "p1", "p2", "-p2", "-p1")
    intent, waking = {"tool": STOPPED}, {"act": {"type": "resume", "status": "pending"}}
    events = [
        event(1, "start", decision="go"),
        event(2, "verdict", approval="ap", approved=True, actions=waking),
        event(3, "start", decision="go"),
        event(4, "intent", intent, decision="go") | {"recorded_at": "1970-01-01T00:00:09Z"},
        event(5, "intent", intent, decision="stop") | {"recorded_at": "1970-01-01T00:00:12Z"},
        event(6, "intent", intent, decision="go") | {"recorded_at": "1970-01-01T00:00:19Z"},
    ]
    steps = [step(name, "committed") | {"args": {"name": name}} for name in ("pay", "t2")]
    steps += [step(name, "compensated") for name in ("t1", "p1", "p2")]
    return replace(
        history,
        ledger={"d": Record(run("completed"), events, steps, [])},
        promises=[Promise("d", seq, "intent", intent, at) for seq, at in ((4, 11), (5, 13), (6, 21))],
        outcomes={},
        deeds=[Deed(name.lstrip("-"), "d", name.lstrip("-"), -1 if name[0] == "-" else 1) for name in deeds],
        wanted={"d": ["pay"]},
        calls={name: Call(tool, name, target="x") for name, tool in tools.items()},
        consents=[("pay", 0), ("pay", 2)],
        verdicts={"ap": True},
        standstills=[Standstill(10, 20)],
        rollbacks={"rb": "done"},
        uses=[Use("a write", 1, False, 200), Use("a write", 1, True, 401)],
    )


def test_a_sound_history_passes_every_check(history, governed):
    assert not any(violations(history).values())
    assert not any(violations(governed).values())


DOCTORED = [
    (LOST, "where there is nothing", lambda h: h.ledger["a"].events.pop(1)),
    (LOST, "at seq 3, where there is another recovery", lambda h: h.promises.append(replace(h.promises[0], seq=3))),
    (LOST, "another receipt", lambda h: h.ledger["a"].events[1]["content"].update(outcome="error")),
    (LOST, "undo-2 was acknowledged", lambda h: h.outcomes.update({"undo-2": "ok"})),
    (DOUBLED, "r1 is stored 2 times", lambda h: h.ledger["a"].events.append(event(5, "receipt", {"id": "r1"}))),
    (REPEATED, "b: effect charge was repeated", lambda h: h.deeds.append(h.deeds[-1])),
    (REPEATED, "c: effect charge was repeated", lambda h: h.deeds.append(Deed("charge", "c", "s", 1))),
    (REPEATED, "b: effect charge was repeated", lambda h: h.deeds.append(h.deeds.pop(1))),  # undone only afterwards
    (REPEATED, "undone when it did not stand", lambda h: h.deeds.insert(1, h.deeds[1])),
    (CONTRADICTED, "is compensated; the world counts 1", lambda h: h.deeds.pop(1)),
    (CONTRADICTED, "is committed; the world counts 0", lambda h: h.deeds.pop()),
    (CONTRADICTED, "is committed, reused; the world counts 0", lambda h: h.deeds.pop()),
    (CONTRADICTED, "is failed; the world counts 1", lambda h: h.ledger["b"].steps[0].update(state="failed")),
    (CONTRADICTED, "acted, and is not in the ledger", lambda h: h.ledger["b"].steps.clear()),
    (CONTRADICTED, "effect mail does not stand", lambda h: h.wanted["b"].append("mail")),
    (UNENDED, "c is not in the ledger", lambda h: h.ledger.pop("c")),
    (UNENDED, "left compensating", lambda h: h.ledger["a"].run.update(status="compensating")),
    (UNENDED, "left completed", lambda h: h.ledger["b"].run.update(needs_attention=True)),
    (UNENDED, "still leased", lambda h: h.ledger["a"].actions[0].update(status="leased")),
    (UNENDED, "undo of step s never ended", lambda h: h.ledger["a"].events.pop()),
    (UNENDED, "a resume led to no start", lambda h: h.ledger["b"].events.pop()),
    (UNENDED, "started without a resume", lambda h: h.ledger["b"].events.pop(1)),
    (ANSWERS, "500", lambda h: h.unexpected.append("/events was answered 500")),
    (STALLS, "supervisor", lambda h: h.stalls.append("A supervisor exited.")),
    (AUDITS, "exited with 1: run a", lambda h: h.audits.update(verify=CompletedProcess([], 1, "run a, seq 2", ""))),
]


@pytest.mark.parametrize(("check", "sentence", "doctor"), DOCTORED, ids=[sentence for _, sentence, _ in DOCTORED])
def test_a_doctored_history_fails_its_check(history, check, sentence, doctor):
    doctor(history)
    assert sentence in "\n".join(violations(history)[check])


UNGOVERNED = [
    (LOST, "verdict on ap was acknowledged", lambda h: h.verdicts.update(ap=False)),
    (UNENDED, "started without a resume", lambda h: h.ledger["d"].events[1]["facts"].pop("actions")),
    (GATES, "made 1 times on 0 approvals", lambda h: h.consents.clear()),
    (GATES, "1 times on 0", lambda h: vars(h).update(consents=[("pay", 1), ("pay", 2)])),  # approved only afterwards
    (GATES, "made 2 times on 1 approvals", lambda h: h.consents.pop()),
    (GATES, "x got 3 texts", lambda h: h.deeds.append(Deed("t3", "d", "t3", 1))),
    (STOPS, "seq 4 was granted", lambda h: h.standstills.append(Standstill(8, 12))),
    (STOPS, "seq 5 was granted", lambda h: h.ledger["d"].events[4]["facts"].update(decision="go")),
    (STOPS, "seq 6 was granted", lambda h: h.standstills.append(Standstill(18))),
    (ROLLBACKS, "p1 was undone under p2", lambda h: h.deeds.append(h.deeds.pop(-2))),
    (ROLLBACKS, "x was left at p1", lambda h: h.deeds.pop()),
    (ROLLBACKS, "rb is running", lambda h: h.rollbacks.update(rb="running")),
    (ROLLBACKS, "rb is lost", lambda h: h.rollbacks.update(rb=None)),
    (KEYS, "200 to a write with a revoked key", lambda h: h.uses.append(Use("a write", 2, True, 200))),
    (KEYS, "422 to an invalid write", lambda h: h.uses.append(Use("an invalid write", 2, True, 422))),
    (KEYS, "401 to a write with a good key", lambda h: h.uses.append(Use("a write", 2, False, 401))),
]


@pytest.mark.parametrize(("check", "sentence", "doctor"), UNGOVERNED, ids=[sentence for _, sentence, _ in UNGOVERNED])
def test_a_doctored_history_of_gates_stops_rollbacks_and_keys_fails_its_check(governed, check, sentence, doctor):
    doctor(governed)
    assert sentence in "\n".join(violations(governed)[check])


def test_every_check_has_been_seen_to_fail():
    assert {check for check, _, _ in DOCTORED + UNGOVERNED} == CHECKS.keys()


def test_the_witness_notes_what_was_acknowledged_and_what_no_server_should_answer():
    witness = Witness()

    def answered(path, sent, status, answer):
        witness.observe(Exchange(f"/api/v1{path}", json.dumps(sent).encode(), status, json.dumps(answer).encode()))

    receipt, intent = ({"type": kind, "run": "a", "step": "s"} for kind in ("receipt", "intent"))
    results = [{"status": "recorded", "run": "a", "seq": 7}, {"status": "deferred", "seq": None}]
    answered("/events", [receipt, intent], 200, {"results": results})
    answered("/runs/a/recoveries", {"reason": "why"}, 202, {"run": "a", "seq": 8})
    answered("/actions/x/result", {"outcome": "ok"}, 200, {"action": "x", "status": "succeeded", "outcome": "ok"})
    answered("/events", [intent], 503, {})
    answered("/events", [intent], 500, {})

    assert witness.promises == [Promise("a", 7, "receipt", receipt), Promise("a", 8, "recovery", {"reason": "why"})]
    assert witness.outcomes == {"x": "ok"}
    assert witness.unexpected == ["/events was answered 500: {}"]


def test_the_world_repeats_an_effect_but_not_an_undo_under_the_same_key(tmp_path):
    world = World(tmp_path)
    world.create()
    world.apply("charge", "a", "s")
    world.apply("charge", "a", "s")
    for key in ("first", "first", "second"):
        world.undo("charge", "a", "s", key)
    assert [deed.change for deed in world.deeds()] == [1, 1, -1, -1]
    assert world.repeated_undos() == 1
    world.close()
