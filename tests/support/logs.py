"""Writes JSON Lines, and reads back the runs that an import made of them."""

import json

from ledger.models import Step
from ledger.reads import serializers


def lines(records):
    return "".join(f"{json.dumps(record, ensure_ascii=False)}\n" for record in records).encode()


def steps(run):
    return serializers.steps_with_context(list(Step.objects.filter(run__name=run["run"]).order_by("position")))


def states(run):
    return {step["step"]: step["state"] for step in steps(run)}


def at(second):
    return f"2026-03-01T09:00:{second:06.3f}Z"


def claude(kind, content, second=0, session="s1", message=(), **fields):
    said = {"role": kind, "content": content, **dict(message)}
    return {"type": kind, "sessionId": session, "timestamp": at(second), "message": said, **fields}


def uses(message, call, tool, second=0, output=10, **fields):
    block = {"type": "tool_use", "id": call, "name": tool, "input": {"file_path": "café.txt"}}
    usage = {"input_tokens": 3, "cache_read_input_tokens": 97, "output_tokens": output}
    return claude("assistant", [block], second, message={"id": message, "usage": usage}, **fields)


def returns(call, content="done", second=0, error=False, **fields):
    block = {"type": "tool_result", "tool_use_id": call, "content": content, "is_error": error}
    return claude("user", [block], second, **fields)


TRANSCRIPT = [
    claude("user", "Rename the café.", cwd="/srv/menu"),
    uses("m1", "t1", "Read", 1, output=2),
    returns("t1", "old name", 2),
    uses("m1", "t2", "Edit", 3, output=30),
    {"type": "progress", "sessionId": "s1", "data": {}},
    returns("t2", "Permission was refused", 5, error=True),
    uses("m2", "t3", "Write", 6),
    returns("t3", "written", 9),
]
