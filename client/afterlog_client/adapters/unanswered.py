"""What the ledger can say of a call that a crash left without an answer in a saved conversation."""

from collections.abc import Callable, Sequence

from afterlog_client.adapters import history
from afterlog_client.adapters.policy import Asked, Policy
from afterlog_client.adapters.tool_call import Reply, stored_reply
from afterlog_client.context import SCOPE
from afterlog_client.run import current_run

NO_RECORD = "This call was interrupted, and this run has no record of it. Check before you make it again."
NOT_DONE = "This call was interrupted and did not happen. Make it again if it is still needed."
ANOTHERS = "This call was interrupted, and had no effect of its own. Only the equal call that has a result was made."
UNDONE = "This call was carried out, and has since been undone."
UNKNOWN = "This call was interrupted, and whether it happened is unknown. Do not assume either way."


def answer(policy: Policy, asked: Asked, results: Callable[[], Sequence[history.Result]]) -> Reply:
    """The conversation is not changed, so this is asked before each of the model's messages."""
    notes = history.memory().notes
    if ("reply", asked.mention) not in notes:
        history.recall(policy, results)
        notes["reply", asked.mention] = _look_up(policy, asked, [result.asked() for result in results()])
    reply: Reply = notes["reply", asked.mention]
    return reply


def _look_up(policy: Policy, asked: Asked, answered: Sequence[Asked]) -> Reply:
    attempt, notes = current_run().open_attempt(), history.memory().notes
    others = [history.entry(policy, one, by_likeness=False) for one in answered if one.tool == asked.tool]
    sought = history.entry(policy, asked, by_likeness=True) | {"by_model": True}
    found = attempt.send("recall", {"find": [sought], "seen": others})
    name = found["steps"][0]
    if name is None:
        return Reply(NO_RECORD, is_error=True)
    step = attempt.step_fields(name)
    if "disputed" in step["flags"]:
        return Reply(UNKNOWN, is_error=True)
    if step["state"] != "committed":
        told = {"planned": NOT_DONE, "failed": NOT_DONE, "skipped": NOT_DONE, "compensated": UNDONE}
        return Reply(told.get(step["state"], UNKNOWN), is_error=True)
    if found.get("taken") or notes.setdefault(("told of", name), asked.mention) != asked.mention:
        return Reply(ANOTHERS, is_error=True)
    attempt.recall([{"step": name, "scope": list(SCOPE.get())}])
    return stored_reply(step["result"], step.get("result_form"))
