from ledger.core.rules.recovery import decisions
from ledger.decisions import single


def test_a_brief_sorts_the_steps_and_says_why_the_run_stopped(desk):
    run = desk.managed(turn="t1")
    run.plan(reserve={}, coupon={}, charge={}, ship={}, mail={})
    run.do("reserve", result="r_1")
    run.do("coupon")
    run.do("revoke", undoes="coupon")
    run.do("ship", "error")
    run.ask("charge")
    run.send("checkpoint", state={"page": 3})
    run.finish("halted", reason="Out of tokens")
    single.decide(run.row, decisions.note, "oncall", "The bank is slow today", for_agent=True)
    single.decide(run.row, decisions.note, "oncall", "This customer is a fraudster")

    brief = run.brief
    lists = {name: [step["step"] for step in brief[name]] for name in ("done", "unknown", "undone", "remaining")}
    assert lists == {
        "done": ["reserve", "revoke"],
        "unknown": ["charge"],
        "undone": ["coupon"],
        "remaining": ["ship", "mail"],
    }
    assert (brief["done"][0]["result"], brief["checkpoint"], brief["turn"]) == ("r_1", {"page": 3}, "t1")
    assert [(note["actor"], note["text"]) for note in brief["notes"]] == [("oncall", "The bank is slow today")]
    for words in ("Out of tokens", "do not repeat: reserve", "either way: charge", '"page": 3', "The bank is slow"):
        assert words in brief["text"]
    assert "fraudster" not in str(brief)


def test_a_disputed_step_is_unknown_and_not_done(run):
    run.do("charge")
    run.tell("charge", "error")
    assert run.brief["totals"] == {"done": 0, "unknown": 1, "undone": 0, "remaining": 0}


def test_a_long_runs_brief_is_bounded_and_keeps_its_writes(desk):
    run = desk.observed()
    run.do("charge", result="x" * 10_000)
    read = {"type": "receipt", "run": "order", "tool": "look", "effect": "read", "outcome": "ok"}
    desk.send(*(read | {"step": number} for number in range(250)))
    brief = run.brief
    assert (len(brief["done"]), brief["totals"]["done"]) == (200, 251)
    assert (brief["done"][0]["step"], brief["done"][0]["omitted"]) == ("charge", True)
    assert "charge" in brief["text"]
    assert len(brief["text"]) < 1000
