"""Revokes keys that every web process has just taken, and notes what each then answers."""

from dataclasses import dataclass

from tests.chaos.script import UNANSWERED
from tests.support.caller import Caller

PROJECT = "keys"  # Its own, so that no other change can make a process look at the key again.
INTENT = {"type": "intent", "attempt": 1, "tool": "post"}
# Each gets a key of its own, as a refusal makes a process forget the key. Only a write with an `id` is guessed at.
REQUESTS = {
    "a write": lambda run: INTENT | {"run": run, "step": "late", "id": "late"},
    "an invalid write": lambda run: INTENT | {"run": run, "step": "late", "id": "late", "effect": "none of them"},
    "a body that is not JSON": lambda run: b"{",
}


@dataclass(frozen=True)
class Use:
    """Of a key, on the web process at `port`."""

    what: str
    port: int
    is_revoked: bool
    status: int


def revoke_keys(webs, name, wait):
    """`name` is new each time."""
    cli, uses = webs[0].quick_cli, []

    def use(web, what, request, is_revoked):
        status = wait(lambda: _status(Caller(web.anonymous.base, key), request), f"an answer to {what}")
        uses.append(Use(what, web.port, is_revoked, status))

    for number, (what, request) in enumerate(REQUESTS.items()):
        key = cli("key", "create", "--project", PROJECT, "--role", "agent")
        runs = {web: f"{name}.{number}.{web.port}" for web in webs}
        for web, run in runs.items():
            use(web, "a start", {"type": "start", "run": run, "id": "start", "lease": 3600}, False)
        for step in ("first", "second"):
            for web, run in runs.items():
                use(web, "a write", INTENT | {"run": run, "step": step, "id": step}, False)
        cli("key", "revoke", key)
        for web, run in runs.items():
            use(web, what, request(run), True)
    return uses


def _status(caller, request):
    """None while the last fault is still felt."""
    try:
        status = caller.post("/events", request).status
    except UNANSWERED:
        return None
    return None if status == 503 else status
