import json

import pytest

from ingest.readers import openai_chat
from ingest.readers.log import Call, Result, Source, Usage
from tests.support.chats import ASKED, answers, calls

CHAT = [ASKED, calls(("c1", "refund", {"order": 7})), answers("c1", '{"cents": 1200}')]


@pytest.fixture
def source(tmp_path):
    def write(content):
        path = tmp_path / "log.txt"
        path.write_bytes(content if isinstance(content, bytes) else json.dumps(content).encode())
        return Source(path)

    return write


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
def test_every_layout_gives_the_same_log(source, content):
    [expected] = openai_chat.read(source(CHAT))

    assert openai_chat.detect(source(content))
    assert list(openai_chat.read(source(content))) == [expected]
    assert expected.entries == [Call("c1", "refund", {"order": 7}), Result("c1", {"cents": 1200})]
    assert expected.title == "Please refund order 7."


@pytest.mark.parametrize(
    "content", [{"name": "package"}, [1, 2], [], [{"role": "assistant", "content": [{"type": "tool_use"}]}]]
)
def test_other_json_is_not_detected(source, content):
    assert not openai_chat.detect(source(content))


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
def test_a_result_is_parsed_and_judged(source, message, value, error):
    [log] = openai_chat.read(source([message]))

    assert log.entries == [Result("c", value, error)]


def test_older_and_looser_calls_are_read(source):
    chat = [
        {"role": "assistant", "function_call": {"name": "a", "arguments": '{"n": '}, "usage": {"total_tokens": 9}},
        {"role": "function", "name": "a", "content": "ok"},
        {"role": "assistant", "tool_calls": [{"function": {"name": "b", "arguments": {"n": 1}}}]},
        {"role": "assistant", "tool_calls": [{"id": 4, "custom": {"name": "c", "input": "print(1)"}}]},
    ]

    [log] = openai_chat.read(source(chat))

    assert log.entries == [
        Usage(9),
        Call("", "a", '{"n": '),
        Result("", "ok", tool="a"),
        Call("", "b", {"n": 1}),
        Call("4", "c", "print(1)"),
    ]


def test_trials_that_open_alike_are_told_apart_by_their_labels(source):
    first, second = openai_chat.read(source(lines({"traj": CHAT, "trial": trial, "model": "m"} for trial in (0, 1))))

    assert first.run != second.run
    assert (second.labels, second.agent) == ({"trial": "1"}, "m")


def test_a_copy_with_respelled_roles_and_numbers_is_the_same_log(source):
    respelled = [message | {"role": message["role"].title()} for message in CHAT]

    first, second = openai_chat.read(source([{"traj": CHAT, "trial": 1}, {"traj": respelled, "trial": 1.0}]))

    assert first == second


def test_a_bad_conversation_is_located_and_spares_the_next(source):
    nameless = {"role": "assistant", "tool_calls": [{"id": "c"}]}

    problem, log = openai_chat.read(source([[ASKED, nameless], CHAT]))

    assert problem.detail == "Conversation 1: Message 2: A tool call has no `function.name`."
    assert len(log.entries) == 2
