import io
import json

import pytest

from afterlog_client.outcomes import Ending
from ingest.readers.chats import conversations as chats
from ingest.readers.log import Call, Result, Usage
from ledger.jsonio.files import Source
from tests.support.chats import ASKED, answers, calls

CHAT = [ASKED, calls(("c1", "refund", {"order": 7})), answers("c1", '{"cents": 1200}')]


def source(content):
    return Source(io.BytesIO(content if isinstance(content, bytes) else json.dumps(content).encode()))


def lines(items):
    return "\r\n".join(map(json.dumps, items)).encode()


@pytest.mark.parametrize(
    "content",
    [
        CHAT,
        [CHAT],
        {"traj": CHAT, "reward": 1},
        [{"messages": CHAT}],
        lines(CHAT),
        json.dumps(CHAT, indent=2).encode("utf-16"),
        json.dumps(CHAT).encode("utf-8-sig"),
    ],
    ids=["bare", "nested", "traj", "messages", "lines", "utf-16", "marked"],
)
def test_every_layout_gives_the_same_log(content):
    [expected] = chats.read(source(CHAT))

    assert chats.detect(source(content))
    assert list(chats.read(source(content))) == [expected]
    assert expected.entries == [Call("c1", "refund", {"order": 7}), Result("c1", {"cents": 1200})]
    assert expected.title == "Please refund order 7."


@pytest.mark.parametrize("content", [{"name": "package"}, [1, 2], []])
def test_other_json_is_not_detected(content):
    assert not chats.detect(source(content))


@pytest.mark.parametrize(
    ("message", "value", "error"),
    [
        (answers("c", ""), "", False),
        (answers("c", "[]"), [], False),
        (answers("c", "0012"), "0012", False),
        (answers("c", "{cut off"), "{cut off", False),
        (answers("c", None), None, False),
        (answers("c", [{"type": "text", "text": "[1]"}]), [1], False),
        (answers("c", [{"id": 1}]), [{"id": 1}], False),
        (answers("c", "Errors: 0"), "Errors: 0", False),
        (answers("c", '{"error": null}'), {"error": None}, False),
        (answers("c", "Error: no seats"), "Error: no seats", True),
        (answers("c", '{"error": "no seats"}'), {"error": "no seats"}, True),
        (answers("c", "No seats", status="error"), "No seats", True),
    ],
)
def test_a_result_is_parsed_and_judged(message, value, error):
    [log] = chats.read(source([message]))

    assert log.entries == [Result("c", value, Ending.ERROR if error else Ending.SUCCEEDED)]


def test_older_and_looser_calls_are_read():
    chat = [
        {"role": "assistant", "function_call": {"name": "a", "arguments": '{"n": '}, "usage": {"total_tokens": 9}},
        {"role": "function", "name": "a", "content": "ok"},
        {"role": "assistant", "tool_calls": [{"function": {"name": "b", "arguments": {"n": 1}}}]},
        {"role": "assistant", "tool_calls": [{"id": 4, "custom": {"name": "c", "input": "print(1)"}}]},
    ]

    [log] = chats.read(source(chat))

    assert log.entries == [
        Usage(9),
        Call("", "a", '{"n": '),
        Result("", "ok", tool="a"),
        Call("", "b", {"n": 1}),
        Call("4", "c", "print(1)"),
    ]


def test_trials_that_open_alike_are_told_apart_by_their_labels():
    first, second = chats.read(source(lines({"traj": CHAT, "trial": trial, "model": "m"} for trial in (0, 1))))

    assert first.run != second.run
    assert (second.labels, second.agent) == ({"trial": "1", "source": "openai-chat"}, "m")


def test_a_copy_with_respelled_roles_and_numbers_is_the_same_log():
    respelled = [message | {"role": message["role"].title()} for message in CHAT]

    first, second = chats.read(source([{"traj": CHAT, "trial": 1}, {"traj": respelled, "trial": 1.0}]))

    assert first == second


def test_a_bad_conversation_is_located_and_spares_the_next():
    nameless = {"role": "assistant", "tool_calls": [{"id": "c"}]}

    problem, log = chats.read(source([[ASKED, nameless], CHAT]))

    assert problem.detail == "Conversation 1: Message 2: A tool call has no `function.name`."
    assert len(log.entries) == 2


def test_anthropic_and_openai_conversations_can_share_a_file():
    uses = [{"type": "tool_use", "id": name, "name": "refund", "input": {"order": name}} for name in "ab"]
    results = [
        {"type": "tool_result", "tool_use_id": "b", "content": "Declined", "is_error": True},
        {"type": "tool_result", "tool_use_id": "a", "content": [{"type": "text", "text": "Error: none"}]},
    ]
    chat = [
        ASKED,
        {"role": "assistant", "content": uses, "timestamp": "1970-01-01T00:01:00Z"},
        {"role": "user", "content": results},
        {"role": "assistant", "content": "Done.", "usage": {"input_tokens": 5, "output_tokens": 2}},
    ]

    first, second = chats.read(source(lines([{"messages": CHAT}, {"system": "Be brief.", "messages": chat}])))

    assert (first.agent, second.agent) == ("openai-chat", "anthropic-chat")
    assert second.entries == [
        Call("a", "refund", {"order": "a"}, "message-2", at=60),
        Call("b", "refund", {"order": "b"}, "message-2", at=60),
        Result("b", "Declined", Ending.ERROR),
        Result("a", "Error: none"),
        Usage(7, 2),
    ]


def test_items_of_the_responses_api_are_read():
    items = [
        ASKED,
        {"type": "reasoning", "summary": []},
        {"type": "function_call", "call_id": "c", "name": "refund", "arguments": '{"order": 7}'},
        {"type": "function_call_output", "call_id": "c", "output": "sent"},
    ]

    [log] = chats.read(source(items))

    assert log.entries == [Call("c", "refund", {"order": 7}), Result("c", "sent")]


def test_a_bad_message_costs_no_other():
    problem, log = chats.read(source(lines([*CHAT[:2], {"note": 1}, CHAT[2]])))

    assert problem.detail.startswith("Line 3: It has no `role`.")
    assert len(log.entries) == 2
