"""What is made of a server's answer."""

import json

import pytest

from afterlog_client.mcp import results
from afterlog_client.mcp.messages import Message


def text(words, **more):
    return {"content": [{"type": "text", "text": words}], **more}


@pytest.mark.parametrize(
    "result",
    [
        text('{"token": "s3cret"}', structuredContent={"result": '{"token": "s3cret"}'}),
        text("Your token is s3cret.", structuredContent={"token": "s3cret"}),
        text('{"inner": [{"token": "s3cret"}]}'),
        text("The password hunter2 is wrong."),
        '{"error": "expired", "token": "s3cret"}',
    ],
)
def test_a_redacted_value_is_nowhere_in_what_is_stored(result):
    stored = json.dumps(results.public(result, ["token", "password"], {"password": "hunter2"}))
    assert ("s3cret" in stored, "hunter2" in stored, "[redacted]" in stored) == (False, False, True)


@pytest.mark.parametrize(
    ("answer", "outcome"),
    [
        ({"result": text("Output validation error: it is only quoted")}, "ok"),
        ({"result": text("MCP error -32602: Input validation error: no order", isError=True)}, "error"),
        ({"result": text("MCP error -32602: Output validation error: no id", isError=True)}, "unknown"),
        ({"error": {"code": -32602, "message": "Invalid structured content for tool charge"}}, "unknown"),
        ({"error": {"code": -32001, "message": "Request timed out"}}, "unknown"),
        ({"error": "no object"}, "unknown"),
        ({"result": None}, "unknown"),
        ({"result": {"resultType": "of a later revision"}}, "unknown"),
    ],
)
def test_only_a_result_or_a_refusal_proves_anything(answer, outcome):
    assert results.ending(Message.of(id=1, **answer)).outcome == outcome
