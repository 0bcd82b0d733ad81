"""The outcome of a call that Pydantic AI had deferred, when the application supplies it."""

from typing import Any

from pydantic_ai import ToolReturn

from afterlog_client.adapters import history
from afterlog_client.adapters.policy import Asked, Policy
from afterlog_client.adapters.pydantic_ai.signals import meaning
from afterlog_client.adapters.tool_call import structured
from afterlog_client.run import current_run


def result_of(answer: Any) -> Any:
    """What the model gets as the tool's answer."""
    return answer.return_value if isinstance(answer, ToolReturn) else answer


def report(policy: Policy, asked: Asked, outcome: Any) -> None:
    """`outcome` is the call's result, or an exception."""
    run = current_run()
    attempt, is_write = run.open_attempt(), policy.is_write(asked)
    if (call := policy.foresee(asked)) is None:
        return  # It cannot have been granted either.
    # A write is found by its name alone, as the outcome of an alike call says nothing of it.
    sought = history.entry(policy, asked, by_likeness=not is_write) | {"by_model": True}
    found = attempt.send("recall", {"find": [sought], "seen": [sought] if is_write else []})
    name, tries = found["steps"][0], None
    if name:
        tries = attempt.step(name).try_number
        if tries > 1 and is_write and not found.get("taken"):
            return  # A replay of an old pause: this is about a try that another has followed.
    guard = run.guard_as_it_is(call)
    guard.meaning = meaning
    outcome = result_of(outcome)
    guard.settle(name or asked.origin or "", tries, outcome if asked.definition else structured(outcome))


def drop(policy: Policy, asked: Asked) -> None:
    """A person has denied the call. It has a step if its tool had begun, or its group was planned."""
    run = current_run()
    sought = history.entry(policy, asked, by_likeness=True) | {"by_model": True}
    if (name := run.open_attempt().find(sought)) and run.step(name).state == "planned":
        run.skip(name)
