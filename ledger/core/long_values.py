"""A long value is stored once, in its event's payload. Its step says where, and keeps the little that lists show.

In a `declaration` such a value is null, and a first member, "@", has the event's `seq`, the value's length and its
outline. A long `evidence` is cut, and ends in its length. What a plan declares is copied, as its payload is that of
all its steps.
"""

import json
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable
from typing import Any, TypeVar

from ledger.core.json_text import Json, dumps
from ledger.core.state import Step

LONGEST = 600  # Characters of JSON. Up to here, a copy in the step saves every reader a look-up.
ELSEWHERE = "@"

_MOVABLE = ("args", "undo", "probe")
_ABRIDGED = f'{{"{ELSEWHERE}":'
_PATHS, _LONGEST_PATH = ("path", "file_path"), 1_000
_EVIDENCE = frozenset(
    field + part for field in ("result", "error", "observed") for part in ("", "_missing", "_head", "_sha256")
) | {"result_form"}

# What an erasure leaves. An undo or a probe whose call is gone is as good as none.
NO_EVIDENCE = dumps({"result_missing": True})
NO_DECLARATION: Json = {"declaration": "{}", "has_undo": False, "has_probe": False}

Owner = TypeVar("Owner")  # A run's name, or its id.


def is_abridged(declaration: str) -> bool:
    return declaration.startswith(_ABRIDGED)


def is_cut(evidence: str) -> bool:
    return not evidence.endswith("}")


def has_any(step: Step) -> bool:
    return step.declaration.startswith(_ABRIDGED) or not step.evidence.endswith("}")


def declaration(fields: Json, given: Json, seq: int) -> str:
    """`given` is the part of `fields` that the payload at `seq` has. With 0, it is copied."""
    if places := fields.pop(ELSEWHERE, {}):
        places = {name: place for name, place in places.items() if name in fields and name not in given}
    if not places and (len(text := dumps(fields)) <= LONGEST or not seq):
        return text
    for name in _MOVABLE:
        if seq and name in given and (length := len(dumps(given[name]))) > LONGEST:
            places[name], fields[name] = [seq, length, _outline(name, given[name])], None
    return dumps({ELSEWHERE: dict(sorted(places.items()))} | fields if places else fields)


def evidence(content: Json, findings: Json) -> str:
    if len(text := _whole_evidence(content, findings)) <= LONGEST:
        return text
    why = {"mismatch": findings["mismatch"]} if "mismatch" in findings else {}
    if not why and "error" in content and not text.startswith('{"error":'):
        why = {"error": content["error"]}
    head = f"{dumps(why)[:-1]},{text[1:LONGEST]}" if why else text
    return f"{head[:LONGEST]} {len(text)}"


def outlined(fields: Json) -> Json:
    """A declaration in which a long value has only the name of its tool and that of its file."""
    return fields | {name: place[2] for name, place in fields.get(ELSEWHERE, {}).items() if len(place) > 2}


def length(step: Step, column: str) -> int:
    """Of the "declaration" or the "evidence", were it whole."""
    text: str = getattr(step, column)
    if column == "evidence":
        return int(text.rpartition(" ")[2]) if is_cut(text) else len(text)
    if not is_abridged(text):
        return len(text)
    fields = json.loads(text)
    places = fields.pop(ELSEWHERE)
    return len(dumps(fields)) + sum(int(place[1]) - len("null") for place in places.values())


def restore(
    steps: Iterable[tuple[Owner, Step]],
    read: Callable[[Collection[tuple[Owner, int]]], Iterable[tuple[Owner, int, Json]]],
    *,
    with_evidence: bool,
) -> None:
    """Makes their texts whole, so they must not be saved. `read` gives the payloads at these runs and `seq`s.

    A payload that is gone has been erased since its step was read, so the step becomes as that has left it.
    """
    values: dict[tuple[Owner, int], list[tuple[Json, str]]] = defaultdict(list)
    reports: dict[tuple[Owner, int], list[Step]] = defaultdict(list)
    abridged = []
    for owner, step in steps:
        if is_abridged(step.declaration):
            abridged.append((step, fields := json.loads(step.declaration)))
            for name, place in fields[ELSEWHERE].items():
                values[owner, place[0]].append((fields, name))
        if with_evidence and is_cut(step.evidence):
            step.evidence = NO_EVIDENCE
            reports[owner, step.evidence_seq].append(step)
    for owner, seq, payload in read(values.keys() | reports.keys()) if values or reports else ():
        for fields, name in values[owner, seq]:
            fields[name] = payload["content"][name.removeprefix("planned_")]
            del fields[ELSEWHERE][name]
        for step in reports[owner, seq]:
            step.evidence = _whole_evidence(payload["content"], payload["findings"])
    for step, fields in abridged:
        for name, value in (NO_DECLARATION if fields.pop(ELSEWHERE) else {"declaration": dumps(fields)}).items():
            setattr(step, name, value)


def _whole_evidence(content: Json, findings: Json) -> str:
    if not content:
        return NO_EVIDENCE
    found = {name: content[name] for name in filter(_EVIDENCE.__contains__, content)}
    return dumps(found | {"mismatch": findings["mismatch"]} if "mismatch" in findings else found)


def _outline(name: str, value: Any) -> Json:
    if not isinstance(value, dict):
        return {}
    if name != "args":
        return {"tool": value.get("tool"), "args": _outline("args", value.get("args"))}
    return {one: value[one] for one in _PATHS if isinstance(value.get(one), str) and len(value[one]) <= _LONGEST_PATH}
