"""What the ledger can say of a call that a crash left without an answer in a saved conversation."""

from collections.abc import Sequence
from typing import Any

from afterlog_client.adapters.policy import Asked, Policy
from afterlog_client.adapters.tool_call import RESULT_NOT_KEPT, Reply
from afterlog_client.calls.declarations import Call
from afterlog_client.run import current_run
from afterlog_client.steps import Step

NO_RECORD = "This call was interrupted, and this run has no record of it. Check before you make it again."
NOT_DONE = "This call was interrupted and did not happen. Make it again if it is still needed."
UNDONE = "This call was carried out, and has since been undone."
UNKNOWN = "This call was interrupted, and whether it happened is unknown. Do not assume either way."


def answer(policy: Policy, asked: Asked, answered: Sequence[Asked]) -> Reply:
    """`answered` are the calls that succeeded earlier in the conversation."""
    run, call = current_run(), policy.foresee(asked)
    if call is None:
        return Reply(NO_RECORD, is_error=True)
    brief = run.brief
    for steps, text in ((brief.unknown, UNKNOWN), (brief.remaining, NOT_DONE)):
        if any(_is_step_of(call, step) for step in steps):
            return Reply(text, is_error=True)
    done = [step for step in brief.done if _is_step_of(call, step)]
    earlier = [policy.foresee(other) for other in answered if other.tool == asked.tool]
    repeats = sum(run.ids.identity(other) == run.ids.identity(call) for other in earlier if other)
    # Without a key, the steps of the same call earlier in the conversation say nothing of this one.
    if len(done) > (0 if call.declaration.key else repeats):
        result = run.step(done[-1].id).result
        return Reply(RESULT_NOT_KEPT if result is None else result)
    is_undone = any(_is_step_of(call, step) for step in brief.undone)
    return Reply(UNDONE if is_undone else NO_RECORD, is_error=True)


def _is_step_of(call: Call, step: Step) -> bool:
    run = current_run()
    if step.id.startswith(run.ids.identity(call)):
        return True
    # An id depends on the turn, and the message that follows a crash often opens a new one.
    if call.declaration.key or step.tool != call.tool:
        return False
    args: dict[str, Any] = call.public(call.args)
    recorded = (run.step(step.id) if step.omitted else step).args
    names = args if call.declaration.match is None else call.declaration.match
    return not set(names) & set(call.declaration.redact) and all(args.get(n) == recorded.get(n) for n in names)
