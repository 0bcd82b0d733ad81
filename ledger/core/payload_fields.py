"""The parts of the state that come from payloads, and so go when those are erased."""

import json
import re
from typing import Any

from ledger.core import long_values
from ledger.core.json_text import Json, dumps, line
from ledger.core.long_values import ELSEWHERE
from ledger.core.protocol.events import Declaration
from ledger.core.secret_names import is_secret
from ledger.core.state import Attempt, Run, Step

MOST_LABELS = 200  # Of a run. Each of its events writes them all again.

_DECLARED = frozenset(Declaration.model_fields) - {"step"}
_HINT = re.compile(r"pass|secret|token|key|auth|cookie|credential|card|cvv|ssn")

# What an erasure leaves.
ERASED_RUN: Json = {"title": "", "labels": "{}"}
ERASED_ATTEMPT: Json = {"policy": "", "turn": "", "cause": "", "said": ""}
ERASED_STEP: Json = {"title": "", "key_text": "", "resource_text": ""} | long_values.NO_DECLARATION


def of_run(run: Run, kind: str, content: Json, findings: Json) -> tuple[str, str]:
    """The run's title and labels, once this event has had its say."""
    title = content.get("title") if kind == "start" else None
    if title is None:
        title = content.get("run_title")
    labels = run.labels
    if given := content.get("labels"):
        refused = findings.get("refused_labels", ())
        labels = dumps(json.loads(labels) | {name: line(one) for name, one in given.items() if name not in refused})
    return run.title if title is None else line(title), labels


def surplus_labels(run: Run, content: Json) -> list[str]:
    """The new names that the run has no room for."""
    if not (given := content.get("labels")):
        return []
    held = json.loads(run.labels)
    return [name for name in given if name not in held][max(MOST_LABELS - len(held), 0) :]


def of_attempt(attempt: Attempt, earlier: Attempt | None, facts: Json, content: Json) -> None:
    if earlier:
        attempt.policy = _given(content, "policy") or earlier.policy
        attempt.turn = _given(content, "turn") or earlier.turn
    if "cause_seq" in facts:
        attempt.cause = _given(content, "cause")
    if "said_seq" in facts:
        attempt.said = _given(content, "reason", 500)


def declared(step: Step) -> Json:
    assert not long_values.is_abridged(step.declaration), "Its long values have not been read from their payloads."
    return at_hand(step)


def at_hand(step: Step) -> Json:
    """The declaration as the step's row has it: see `long_values`."""
    fields: Json = {} if step.declaration == "{}" else json.loads(step.declaration)
    return fields


def expectation(step: Step) -> Any:
    return at_hand(step).get("expect") if '"expect":' in step.declaration else None


def is_whole(args: Any) -> bool:
    """False of arguments that were never reported, were erased, or were cut to their head by an import."""
    return args is not None and not (isinstance(args, dict) and args.keys() == {"truncated", "bytes"})


def declare(step: Step, given: Json, findings: Json, seq: int, *, afresh: bool, changed: bool) -> None:
    """An intent adds to what was declared before. A revised plan replaces it."""
    fields = {} if afresh else at_hand(step)
    places, untitled = fields.get(ELSEWHERE, ()), "" if fields.get("title") else step.title
    new = {name: given[name] for name in filter(_DECLARED.__contains__, given) if given[name] is not None}
    if changed and "args" in fields:
        fields["planned_args"] = fields["args"]
        if "args" in places:
            places["planned_args"] = places["args"]
        elif "planned_args" in places:
            del places["planned_args"]
    fields |= new
    step.title = line(fields.get("title", ""))
    if not step.title and "args" in fields:
        # It is kept with the event, so that a replay gives the same title after `_summary` has been improved.
        summary = _format_1_summary if findings.get("replayed") else _summary
        title = untitled if fields["args"] is None else summary(fields["args"])
        step.title = findings.setdefault("titles", {}).setdefault(step.name, title)
    step.key_text = line(fields["key"], 500) if "key" in fields else ""
    step.resource_text = line(fields["resource"], 500) if "resource" in fields else ""
    step.declaration = long_values.declaration(fields, new, 0 if afresh else seq)


def replace_undo(step: Step, event: Json, seq: int) -> None:
    fields, new = at_hand(step), {"undo": event["undo"]} if event.get("undo") else {}
    fields.pop("undo", None)
    step.declaration = long_values.declaration(fields | new, new, seq)


def _given(content: Json, field: str, most: int = 200) -> str:
    return "" if content.get(field) is None else line(content[field], most)


def _summary(args: Any) -> str:
    if isinstance(args, dict) and any(map(is_secret, args)):
        args = {name: value for name, value in args.items() if not is_secret(name)}
    return _format_1_summary(args)


def _format_1_summary(args: Any) -> str:
    """The first few plain arguments, but none whose name hints at a secret. Format 1 is replayed by it: never edit."""
    if not isinstance(args, dict):
        return line(args, 120) if isinstance(args, str) else ""
    shown = []
    for name, value in args.items():
        if type(value) in (str, int, float) and value != "" and not _HINT.search(name.lower()):
            shown.append(line(value, 80) if isinstance(value, str) else line(f"{name} {value}", 80))
            if len(shown) == 3:
                break
    return line(", ".join(shown), 120)
