"""Runs in known states, made through the API as an agent would make them."""


def send(caller, *events):
    answer = caller.post("/events", list(events))
    assert answer.status == 200, answer.text
    return answer.json["results"]


def call(run, step, tool="charge", outcome="ok", result=None, **fields):
    """An intent and its receipt."""
    attempt = {"attempt": fields.pop("attempt")} if "attempt" in fields else {}
    return [
        {"type": "intent", "run": run, "step": step, "tool": tool, **attempt, **fields},
        {"type": "receipt", "run": run, "step": step, "outcome": outcome, "result": result, **attempt},
    ]


def interrupted(caller, run="order", agent="shop"):
    """`reserve` is committed and can be undone, `charge` is orphaned, and `mail` is planned."""
    undo, probe = {"tool": "release", "args": {"sku": 4}}, {"tool": "find_charge", "args": {}}
    steps = [
        {"step": "reserve", "tool": "reserve", "args": {"sku": 4}, "undo": undo, "key": f"reserve:{run}"},
        {"step": "charge", "tool": "charge", "resource": "cus_81", "probe": probe},
        {"step": "mail", "tool": "mail", "effect": "irreversible"},
    ]
    return send(
        caller,
        {"type": "start", "run": run, "agent": agent, "title": "An order"},
        {"type": "plan", "run": run, "attempt": 1, "steps": steps},
        *call(run, "reserve", "reserve", result={"held": 1}, attempt=1),
        *call(run, "charge", outcome="unknown", attempt=1),
        {"type": "finish", "run": run, "attempt": 1, "outcome": "failed", "reason": "The card service hung"},
    )


def recover(caller, run, kind, scope="all"):
    preview = caller.post(f"/runs/{run}/previews", {"kind": kind, "scope": scope})
    assert preview.status == 200, preview.text
    approval = {"kind": kind, "scope": scope, "digest": preview.json["digest"], "reason": "Checked"}
    return caller.post(f"/runs/{run}/recoveries", approval)


def overrule(caller, run="order", step="charge", verdict="applied"):
    """Repairs a step that has been settled."""
    answer = repair(caller, run, step, verdict, seen=steps_of(caller, run)[step]["version"])
    assert answer.status == 200, answer.text


def repair(caller, run="order", step="charge", verdict="not_applied", **fields):
    return caller.post(f"/runs/{run}/repairs", {"step": step, "verdict": verdict, "reason": "Asked the bank", **fields})


def steps_of(caller, run):
    return {step["step"]: step for step in caller.get(f"/runs/{run}/steps", limit=1000).json["items"]}


def assert_problem(answer, status, code=None, naming=""):
    assert answer.status == status, answer.text
    assert answer.headers["Content-Type"] == "application/problem+json"
    assert answer.json["status"] == status
    assert answer.json["code"] == (code or answer.json["code"]) != ""
    assert naming in answer.json["detail"] != ""
