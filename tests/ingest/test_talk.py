"""What imports keep of the messages before each call."""

import pytest

from ledger.models import Event
from tests.ingest.readers.test_codex import META, call, line, output
from tests.support import stored
from tests.support.logs import claude, lines, returns, steps, uses

REMINDER = "<system-reminder>\nKeep the list of tasks current.\n</system-reminder>"


def talk(run):
    """By step, what the model was asked and what it said."""
    found = {step["step"]: step["context"] or {} for step in steps(run)}
    return {name: (one.get("user_message"), one.get("model_message")) for name, one in found.items()}


def text(words):
    return {"type": "text", "text": words}


def queued(prompt, **fields):
    return {
        "type": "attachment",
        "sessionId": "s1",
        "attachment": {"type": "queued_command", "prompt": prompt, **fields},
    }


def says(message, block, **fields):
    return claude("assistant", [block], message={"id": message}, **fields)


def test_claude_code_gives_the_words_of_the_calls_own_message(run_import):
    transcript = [
        claude("user", [text(REMINDER), text("<ide_opened_file>a.py</ide_opened_file>"), text("<b>Fix</b> it.")]),
        says("m1", {"type": "thinking", "thinking": "Where is it?"}),
        says("m1", text("I will read both.")),
        uses("m1", "a", "Read"),
        returns("a"),
        uses("m1", "b", "Read"),
        returns("b"),
        uses("m2", "silent", "Edit"),
        says("m2", text("Said afterwards.")),
        queued([text("And the tests.")]),
        says("m3", {"type": "thinking", "thinking": "Tests next."}),
        uses("m3", "thought", "Edit"),
        claude("user", "<command-message>ship…</command-message>\n<command-name>/ship</command-name>"),
        uses("m4", "command", "Bash"),
    ]
    [run] = run_import(lines(transcript)).runs
    assert talk(run) == {
        "a": ("<b>Fix</b> it.", "I will read both."),
        "b": ("<b>Fix</b> it.", "I will read both."),
        "silent": ("<b>Fix</b> it.", None),
        "thought": ("And the tests.", "Tests next."),
        "command": ("/ship", None),
    }


@pytest.mark.parametrize(
    "noise",
    [
        claude("user", REMINDER),
        claude("user", "A command's own prompt.", isMeta=True),
        claude("user", "This session is being continued.", isCompactSummary=True),
        claude("user", "A task has ended.", origin={"kind": "task-notification"}),
        claude("user", "<local-command-stdout>Set the model.</local-command-stdout>"),
        claude("user", [text("[Request interrupted by user for tool use]")]),
        queued("Done.", commandMode="task-notification"),
    ],
)
def test_what_claude_code_says_in_the_users_name_is_not_their_message(run_import, noise):
    [run] = run_import(lines([claude("user", "Fix it."), noise, uses("m1", "a", "Edit")])).runs
    assert talk(run) == {"a": ("Fix it.", None)}


def test_parallel_subagents_and_a_rewind_each_keep_their_own_message(run_import):
    transcript = [
        claude("user", "Survey it.", uuid="u1"),
        claude("user", "Look at A.", uuid="a1", isSidechain=True),
        claude("user", "Look at B.", uuid="b1", isSidechain=True),
        {"type": "progress", "uuid": "a2", "parentUuid": "a1"},
        uses("m1", "a", "Read", parentUuid="a2", isSidechain=True),
        uses("m2", "b", "Read", parentUuid="b1", isSidechain=True),
        claude("user", "Taken back.", uuid="u2", parentUuid="u1"),
        uses("m3", "main", "Edit", parentUuid="u1"),
    ]
    [run] = run_import(lines(transcript)).runs
    assert talk(run) == {"a": ("Look at A.", None), "b": ("Look at B.", None), "main": ("Survey it.", None)}


def test_codex_gives_each_message_once_and_without_its_own_notes(run_import):
    def message(role, words):
        return line("response_item", type="message", role=role, content=[{"type": "input_text", "text": words}])

    asked = "# Context from my IDE setup:\n\n## Active file: a.py\n\n## My request for Codex:\nBuild it."
    rollout = [
        META,
        message("user", asked),
        line("event_msg", type="user_message", message=asked),
        message("user", "# AGENTS.md instructions for /srv"),
        message("user", "<environment_context>/srv</environment_context>"),
        message("developer", "Be careful."),
        line("event_msg", type="agent_message", message="Running make."),
        message("assistant", "Running make."),
        call("a"),
        output("a"),
        line("response_item", type="reasoning", summary=[{"type": "summary_text", "text": "It failed."}]),
        call("b"),
        output("b"),
        call("c"),
    ]
    [run] = run_import(lines(rollout)).runs
    assert talk(run) == {
        "a": ("Build it.", "Running make."),
        "b": ("Build it.", "It failed."),
        "c": ("Build it.", None),
    }


def openai(said, *names):
    calls = [{"id": name, "function": {"name": "refund", "arguments": "{}"}} for name in names]
    return {"role": "assistant", "content": said, "tool_calls": calls}


def use(name):
    return {"type": "tool_use", "id": name, "name": "refund", "input": {}}


OPENING = [{"role": "system", "content": "Be kind."}, {"role": "user", "content": "Hello."}]
OPENING += [{"role": "assistant", "content": "How can I help?"}, {"role": "user", "content": [text("Refund me.")]}]
CHATS = {
    "completions": [openai("At once.", "a"), {"role": "tool", "tool_call_id": "a", "content": "ok"}, openai(None, "b")],
    "responses": [
        {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "At once."}]},
        {"type": "function_call", "call_id": "a", "name": "refund", "arguments": "{}"},
        {"type": "function_call_output", "call_id": "a", "output": "ok"},
        {"type": "function_call", "call_id": "b", "name": "refund", "arguments": "{}"},
    ],
    "anthropic": [
        {"role": "assistant", "content": [text("At once."), use("a"), text("Said afterwards.")]},
        {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "a", "content": "ok"}, text(REMINDER)]},
        {"role": "assistant", "content": [use("b")]},
    ],
}


@pytest.mark.parametrize("chat", CHATS.values(), ids=list(CHATS))
def test_a_chat_gives_the_latest_message_and_the_words_since_the_last_result(run_import, chat):
    [run] = run_import([*OPENING, *chat]).runs
    assert talk(run) == {"a": ("Refund me.", "At once."), "b": ("Refund me.", None)}


def test_a_chat_has_the_ids_that_it_had_when_no_messages_were_kept(run_import):
    [run] = run_import([*OPENING, *CHATS["completions"]]).runs
    ids = Event.objects.filter(type="intent").order_by("seq").values_list("request", flat=True)
    assert [run["run"], *ids] == ["chat-976bc05caabed891", "import:1:dca678aef15e1555", "import:3:a282fac97675e342"]


def test_a_long_message_before_many_calls_is_stored_once(run_import):
    calls = [openai(None, f"c{number}") for number in range(200)]
    [run] = run_import([{"role": "user", "content": "a " * 100 + "needle " * 9_000}, *calls]).runs
    assert talk(run)["c199"][0].endswith("… [cut]")
    assert len(stored.payloads_with("needle")) == 1


def test_every_call_in_the_real_traces_and_rollouts_has_its_users_message(run_import, shared_logs):
    runs = run_import(shared_logs / "otlp", shared_logs / "codex").runs
    asked = [message for run in runs for message, _ in talk(run).values()]
    assert len(asked) > 20
    assert [message for message in asked if not message or message.startswith(("<", "#"))] == []
