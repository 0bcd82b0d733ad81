"""A trial that passes means something only if each of its checks can fail."""

import json
from dataclasses import replace
from subprocess import CompletedProcess

import pytest

from tests.chaos.checks import CHECKS, History, Record, violations
from tests.chaos.proxies import Exchange
from tests.chaos.witness import Promise, Witness
from tests.chaos.world import Deed, World

LOST, DOUBLED, REPEATED, CONTRADICTED, UNENDED, ANSWERS, STALLS, AUDITS = CHECKS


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
    )


def test_a_sound_history_passes_every_check(history):
    assert not any(violations(history).values())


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


def test_every_check_has_been_seen_to_fail():
    assert {check for check, _, _ in DOCTORED} == CHECKS.keys()


def test_the_witness_notes_what_was_acknowledged_and_what_no_server_should_answer():
    witness = Witness()

    def answered(path, sent, status, answer):
        witness.observe(Exchange(f"/api/v1{path}", json.dumps(sent).encode(), status, json.dumps(answer).encode()))

    receipt, intent = ({"type": kind, "run": "a", "step": "s"} for kind in ("receipt", "intent"))
    results = [{"status": "recorded", "seq": 7}, {"status": "deferred", "seq": None}]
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
