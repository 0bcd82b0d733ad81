"""What a caller is told when its call is taken for, or is too like, an earlier one. A model may act on every word."""

import json
from datetime import UTC, datetime

from ledger.core import payload_fields
from ledger.core.json_text import line
from ledger.core.protocol.answers import Similar, Stop
from ledger.core.protocol.events import Ask
from ledger.core.rules.matching.choice import Refusal
from ledger.core.state import Step
from ledger.core.unit_of_work import UnitOfWork

_QUOTED = 1_000  # Characters of arguments or of a result.


def stop(work: UnitOfWork, refusal: Refusal, ask: Ask) -> Stop:
    reason, step = refusal
    if reason == "similar":
        (step,) = work.whole([step])
        args, result = payload_fields.declared(step).get("args"), json.loads(step.evidence).get("result")
        gave = "" if result is None else f", and gave {line(result, _QUOTED)}"
        detail = (
            f"`{step.tool}` was already carried out {_when(step)}, before an interruption. It had the arguments "
            f"{line(args, _QUOTED)}{gave}. If that is what you meant, it is done. If you mean another, ask again."
        )
        return Similar(reason=reason, detail=detail, args=args, result=result)
    if reason == "args_changed":
        detail = (
            f"`{step.tool}` (step {step.name}) was committed earlier, and may be this call, described differently. "
            "Do not make it another way: a person must check."
        )
    elif ask.by_model:
        detail = (
            f"`{step.tool}` was already called with these arguments. It cannot be taken back, so it is not repeated. "
            "If it is really needed twice, tell the user."
        )
    else:
        why = "it is irreversible" if ask.effect == "irreversible" else "this may be a retry loop"
        detail = (
            f"`{step.tool}` was already called with these arguments (step {step.name}), and {why}. "
            'If it should happen again, give the tool repeat="execute", or tell the calls apart with `run.scope`. '
            'If it should not, give the tool repeat="reuse" or a key=.'
        )
    return Stop(reason=reason, detail=detail)


def made_earlier(step: Step, ask: Ask) -> str:
    once = ask.repeat == "reuse" or (ask.effect == "irreversible" and not ask.repeat)
    then = "" if once else " Asking again will repeat it."
    return f"This call was made earlier, {_when(step)}, and was not made again now.{then}"


def outdated(step: Step) -> str:
    return (
        f"This call was carried out {_when(step)}, and its answer was lost. Its resource has been written since. "
        "If this is only a retry, it is done. If you mean it to happen again, ask again."
    )


def _when(step: Step) -> str:
    return f"at {datetime.fromtimestamp(step.granted_at or step.changed_at, UTC):%Y-%m-%d %H:%M:%S} UTC"
