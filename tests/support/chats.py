"""Messages in the OpenAI chat format."""

import json

ASKED = {"role": "user", "content": "Please refund\norder 7."}


def calls(*made):
    """Each of `made` is (id, tool) or (id, tool, arguments)."""
    return {
        "role": "assistant",
        "content": None,
        "tool_calls": [
            {"id": call, "type": "function", "function": {"name": tool, "arguments": json.dumps(dict(*arguments))}}
            for call, tool, *arguments in made
        ],
    }


def answers(call, content="done", **fields):
    return {"role": "tool", "tool_call_id": call, "content": content, **fields}
