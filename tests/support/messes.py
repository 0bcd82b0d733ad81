"""The ways in which an agent leaves a mess, as events for a `Site`."""

from tests.support.scenes import call

SOURCE = (
    '"""Start-up."""\n\nimport sys\n\nfrom config import parse_config\n\nRETRIES = 3\nTIMEOUT = 10\n\n\n'
    "def main():\n    settings = parse_config(sys.argv[1])\n    return settings\n"
)
RATES = {"type": "object", "required": ["rates"], "properties": {"rates": {"type": "array", "minItems": 1}}}


def attempt(site, run, *events, number=1):
    return site.send(*({"run": run, "attempt": number} | event for event in events))


def edit(path, before=SOURCE, tool="edit_file", **args):
    undo = {"tool": "restore_file", "args": {"path": path, "before": before}}
    return {"step": path, "tool": tool, "args": {"path": path, **args}, "undo": undo, "resource": path, "title": path}


def rename(site, run="rename", done=3, **start):
    """A group of seven edits, of which the first `done` are committed."""
    edits = [edit(f"{letter}.py", old="parse_config", new="load_config") for letter in "abcdefg"]
    steps = [one | {"group": "rename", "estimate": {"tokens": 500}} for one in edits]
    check = {"step": "tests", "tool": "run_tests", "effect": "read", "after": [one["step"] for one in edits]}
    site.send({"type": "start", "run": run, "agent": "refactorer", "title": "Rename parse_config", **start})
    attempt(site, run, {"type": "plan", "steps": [*steps, check]})
    for one in edits[:done]:
        attempt(site, run, *call(run, one["step"], "edit_file"))


def halt(site, run="small-budget"):
    rename(site, run, done=0, budget={"tokens": 2000})
    attempt(
        site,
        run,
        {"type": "intent", "step": "a.py", "usage": {"tokens": 640}},
        {"type": "checkpoint", "state": {"next": "a.py"}},
        {"type": "finish", "outcome": "halted", "reason": "Too little left for the rename"},
    )


def empty_answer(site, run="rates"):
    """Of three parallel reads one answers with nothing, and the write after them is asked for twice."""
    site.send({"type": "start", "run": run, "agent": "pricer", "title": "Sync three price lists"})
    for region, rates in (("north", [4]), ("south", []), ("west", [5])):
        read = {"effect": "read", "group": "lists", "batch": "b", "expect": RATES, "args": {"region": region}}
        attempt(site, run, *call(run, region, "get_rates", result={"status": 200, "rates": rates}, **read))
    publish = {"type": "intent", "step": "publish", "tool": "publish"}
    attempt(site, run, publish, publish, {"type": "finish", "outcome": "failed"})


def stray(site, run="stray"):
    """Each way of leaving a plan, with a conflict, a lowered budget and a hold."""
    plan = [
        {"step": "charge", "tool": "charge", "args": {"cents": 900, "currency": "usd"}},
        {"step": "wrap", "tool": "gift_wrap"},
    ]
    site.send({"type": "start", "run": run, "agent": "packer", "budget": {"tokens": 9000, "cost": 0.5}})
    attempt(
        site,
        run,
        {"type": "plan", "steps": plan},
        *call(run, "charge", args={"cents": 1400, "currency": "usd"}),
        {"type": "conflict", "cause": "Stock moved", "sources": {"sku:4": 7}, "action": "reread"},
        *call(run, "coupon", "add_coupon"),
        {"type": "receipt", "step": "wrap", "outcome": "skipped"},
        {"type": "budget", "budget": {"tokens": 1000}},
        {"type": "hold", "reason": "The daily quota is used up", "seconds": 600},
    )
