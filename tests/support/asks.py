"""Intents that name no step, for the runs of a `Desk`."""

from tests.support.desk import said


def ask(run, tool, args=None, **fields):
    return run.send("intent", tool=tool, args=args or {}, **fields)


def do(run, tool, args=None, outcome="ok", **fields):
    """A call that must be granted. Gives its step."""
    grant = ask(run, tool, args, **fields)
    assert said(grant) == "go", grant
    run.tell(grant["step"], outcome, grant["try"], result=f"of {tool}")
    return grant["step"]


def crash(run, **start):
    run.finish("failed")
    run.resume(**start)
