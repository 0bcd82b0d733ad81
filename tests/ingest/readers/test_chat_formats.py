"""Chats other than those of Chat Completions and Anthropic, read through to the steps that they make."""

import pytest

from ledger.models import Event, Run
from tests.support.chats import ASKED, answers, calls
from tests.support.logs import lines, states, steps


def shown(run):
    return [(step["tool"], step["state"]) for step in steps(run)]


def function(name):
    return {"type": "function_call", "call_id": name, "name": "refund", "arguments": "{}"}


def returned(name, **fields):
    return {"type": "function_call_output", "call_id": name, "output": "sent", **fields}


def shell(name, *outcomes):
    made = {"type": "shell_call", "call_id": name, "status": "completed", "action": {"commands": ["make"]}}
    answer = {"type": "shell_call_output", "call_id": name, "output": [{"outcome": one} for one in outcomes]}
    return [made, answer] if outcomes else [made]


def response(name, *output, **fields):
    usage = {"input_tokens": 8, "output_tokens": 2}
    return {"object": "response", "id": name, "created_at": 1.7e9, "output": list(output), "usage": usage, **fields}


MCP = {"server_label": "pay", "name": "refund", "arguments": '{"order": 7}'}
REQUEST = {"type": "mcp_approval_request", "id": "ask", **MCP}
BUILT_IN = [
    ASKED,
    {"type": "mcp_list_tools", "id": "l", "tools": []},
    {"type": "web_search_call", "id": "search", "status": "completed"},
    {"type": "code_interpreter_call", "id": "code", "status": "incomplete", "code": "1"},
    {"type": "mcp_call", "id": "paid", "output": "sent", **MCP},
    {"type": "mcp_call", "id": "refused", "status": "failed", "error": "No such order", **MCP},
    *shell("built", {"type": "exit", "exit_code": 0}),
    *shell("broke", {"type": "exit", "exit_code": 0}, {"type": "exit", "exit_code": 2}),
    *shell("hung", {"type": "exit", "exit_code": 2}, {"type": "timeout"}),
    {"type": "apply_patch_call", "call_id": "patch", "status": "completed", "operation": {"path": "a"}},
    {"type": "apply_patch_call_output", "call_id": "patch", "status": "failed"},
    *(function("cut"), returned("cut", status="incomplete")),
    *shell("open"),
]


def test_the_built_in_calls_of_the_responses_api_have_their_own_outcomes(run_import):
    outcome = run_import({"model": "m", "input": BUILT_IN})

    assert (outcome.failed, outcome.unread_calls) == (False, 0)
    assert states(outcome.runs[0]) == {
        **dict.fromkeys(("search", "paid", "built"), "committed"),
        **dict.fromkeys(("refused", "broke", "patch"), "failed"),
        **dict.fromkeys(("code", "hung", "cut", "open"), "orphaned"),
    }
    stored = Event.objects.count()
    assert (run_import({"model": "m", "input": BUILT_IN}), Event.objects.count()) == (outcome, stored)


def approval(approve):
    return {"type": "mcp_approval_response", "approval_request_id": "ask", "approve": approve}


def test_a_call_is_planned_while_it_waits_and_one_step_once_it_has_run(run_import):
    chat = [ASKED, REQUEST, approval(True), {"type": "mcp_call", "id": "m", "approval_request_id": "ask", "output": ""}]
    chat[-1] |= MCP

    seen = [states(run_import(chat[:length]).runs[0]) for length in (2, 3, 2, 4, 3, 2)]

    assert seen == [{"ask": state} for state in ("planned", "orphaned", "orphaned", *["committed"] * 3)]


def test_an_earlier_copy_does_not_take_back_a_refusal_or_a_doubt(run_import):
    for title, approve, state in (("No.", False, "failed"), ("Yes.", True, "orphaned")):
        chat = [ASKED | {"content": title}, REQUEST, approval(approve)]
        assert states(run_import(chat, chat[:2]).runs[0]) == {"ask": state}


FIRST, SECOND = response("r1", function("a")), response("r2", function("b"))
LOGS_OF_CALLS = {
    "chained": [
        {"request": {"model": "m", "input": "Refund it."}, "response": FIRST},
        {"request": {"previous_response_id": "r1", "input": [returned("a")]}, "response": SECOND},
    ],
    "whole each time, line by line": [
        *({"model": "m", "input": "Refund it."}, FIRST),
        *({"input": [{"role": "user", "content": "Refund it."}, function("a"), returned("a")]}, SECOND),
    ],
    "chat completions": [
        {
            "request": {"messages": [{"role": "user", "content": "Refund it."}, *earlier]},
            "response": {"id": name, "created": 1.7e9, "choices": [{"message": said}], "usage": {"total_tokens": 10}},
        }
        for name, earlier, said in (
            ("r1", [], calls(("a", "refund"))),
            ("r2", [calls(("a", "refund")), answers("a")], calls(("b", "refund"))),
        )
    ],
}


@pytest.mark.parametrize("log", LOGS_OF_CALLS)
def test_the_requests_and_responses_of_one_conversation_are_one_run(run_import, log):
    [run] = run_import(lines(LOGS_OF_CALLS[log])).runs
    stored = Event.objects.count()
    run_import(lines(LOGS_OF_CALLS[log]))

    assert (states(run), run["title"]) == ({"a": "committed", "b": "orphaned"}, "Refund it.")
    assert (run["usage"]["tokens"], Run.objects.get(name=run["run"]).started_at) == (20, 1.7e9)
    assert Event.objects.count() == stored


def test_a_response_is_read_by_itself(run_import):
    assert states(run_import(FIRST).runs[0]) == {"a": "orphaned"}


def gemini_call(name):
    return {"functionCall": {"name": name, "args": {"order": 7}}}


def gemini_answer(name, **response):
    return {"function_response": {"name": name, "response": response}, "function_call": None}


def vercel(kind, name, **fields):
    return {"type": kind, "toolCallId": name, "toolName": name, **fields}


def shown_in_ui(name, state, **fields):
    return {"type": f"tool-{name}", "toolCallId": name, "state": state, "input": {"order": 7}, **fields}


TEXT = {"type": "text", "text": "At once."}
USES = [{"toolUse": {"toolUseId": name, "name": name, "input": {"order": 7}}} for name in "abcd"]
ASKS = [vercel("tool-call", name, input={"order": 7}) for name in "abcd"]
# In each, `a` succeeds, `b` reports an error, `c` times out, and `d` is not answered.
CHATS = {
    "gemini-chat": {
        "contents": [
            {"parts": [{"text": "Please refund\norder 7."}], "role": "user"},
            {"role": "model", "parts": [{"text": "Hm.", "thought": True}, TEXT, *map(gemini_call, "abcd")]},
            {
                "role": "user",
                "parts": [
                    gemini_answer("c", error="Deadline exceeded"),
                    gemini_answer("b", error="No"),
                    gemini_answer("a", output="sent"),
                ],
            },
        ]
    },
    "bedrock-chat": [
        ASKED,
        {"role": "assistant", "content": [{"text": "At once."}, *USES]},
        {
            "role": "user",
            "content": [
                {"toolResult": {"toolUseId": "a", "content": [{"text": "sent"}]}},
                {"toolResult": {"toolUseId": "b", "content": [{"json": {"why": "No"}}], "status": "error"}},
                {"toolResult": {"toolUseId": "c", "content": [{"text": "It timed out"}], "status": "error"}},
            ],
        },
    ],
    "vercel-chat": [
        ASKED,
        {"role": "assistant", "content": [TEXT, *ASKS]},
        {
            "role": "tool",
            "content": [
                vercel("tool-result", "a", output={"type": "text", "value": "sent"}),
                vercel("tool-result", "b", result="No", isError=True),
                vercel("tool-result", "c", output={"type": "error-text", "value": "It timed out"}),
            ],
        },
    ],
    "vercel-chat in the interface": [
        {"role": "user", "parts": [{"type": "text", "text": "Please refund\norder 7."}]},
        {
            "role": "assistant",
            "parts": [
                TEXT,
                shown_in_ui("a", "output-available", output="sent"),
                shown_in_ui("b", "output-denied", approval={"approved": False}),
                shown_in_ui("c", "output-error", errorText="It timed out"),
                {"type": "tool-invocation", "toolInvocation": {"state": "call", "toolCallId": "d", "toolName": "d"}},
            ],
        },
    ],
    "openai-chat of Inspect": {
        "eval": {},
        "samples": [
            {
                "id": 1,
                "epoch": 1,
                "messages": [
                    ASKED,
                    {
                        "role": "assistant",
                        "content": "At once.",
                        "tool_calls": [{"id": name, "function": name, "arguments": {"order": 7}} for name in "abcd"],
                    },
                    answers("a", "sent", function="a"),
                    {"role": "user", "content": [{"type": "image"}], "tool_call_id": ["a"]},
                    answers("b", "", error={"type": "approval", "message": "No"}),
                    answers("c", "", error={"type": "timeout", "message": "Too slow"}),
                ],
            }
        ],
    },
    "openai-chat of SWE-agent": {
        "history": [
            calls(("shown", "as_an_example")) | {"is_demo": True},
            ASKED,
            calls(*((name, name, {"order": 7}) for name in "abcd")) | {"content": "At once.", "action": "a"},
            *(
                {"role": "tool", "tool_call_ids": [name], "content": said}
                for name, said in (
                    ("a", "sent"),
                    ("b", "Your bash command contained syntax errors and was NOT executed."),
                    ("c", "The command 'c' was cancelled because it took more than 30 seconds."),
                )
            ),
        ]
    },
}


@pytest.mark.parametrize("name", CHATS)
def test_each_format_gives_the_same_steps(run_import, name):
    outcome = run_import(CHATS[name])
    [run] = outcome.runs

    assert (outcome.failed, run["labels"]["source"], run["title"]) == (False, name.split()[0], "Please refund order 7.")
    assert shown(run) == [("a", "committed"), ("b", "failed"), ("c", "orphaned"), ("d", "orphaned")]
    first = steps(run)[0]
    assert (first["args"], first["result"]) == ({"order": 7}, "sent")
    assert (first["context"]["user_message"], first["context"]["model_message"]) == (ASKED["content"], "At once.")
    stored = Event.objects.count()
    assert (run_import(CHATS[name]), outcome.unread_calls, Event.objects.count()) == (outcome, 0, stored)


def test_a_vercel_call_waits_for_its_approval(run_import):
    asking = {"type": "tool-approval-request", "approvalId": "p", "toolCallId": "a"}
    chat = [
        ASKED,
        {"role": "assistant", "content": [ASKS[0], asking]},
        {"role": "tool", "content": [{"type": "tool-approval-response", "approvalId": "p", "approved": True}]},
        {"role": "tool", "content": [vercel("tool-result", "a", output={"type": "json", "value": {}})]},
    ]

    seen = [states(run_import(chat[:length]).runs[0])["a"] for length in (2, 3, 4)]

    assert seen == ["planned", "orphaned", "committed"]


def test_a_message_of_the_interface_that_changes_in_place_stays_one_run(run_import):
    def saved(*parts):
        return [ASKED, {"role": "assistant", "parts": list(parts)}]

    early = saved(shown_in_ui("a", "approval-requested"), shown_in_ui("b", "input-available"))
    late = saved(*(shown_in_ui(name, "output-available", output="sent") for name in "abc"))

    assert states(run_import(early).runs[0]) == {"a": "planned", "b": "orphaned"}
    [run] = run_import(late, early).runs
    assert (states(run), run["status"]) == (dict.fromkeys("abc", "committed"), "idle")


@pytest.mark.parametrize(
    "message",
    [
        {"role": "assistant", "content": [{"type": "toolCall", "id": "a", "name": "refund"}]},
        {"role": "assistant", "toolCalls": [{"name": "refund"}]},
        {"role": "assistant", "content": 'Here:\n<tool_call>{"name": "refund"}</tool_call>'},
        {"role": "assistant", "content": "Let me look.", "action": "ls"},
        {"role": "model", "parts": [{"functionCall": {"args": {}}}]},
        {"type": "tool_use", "tool_name": "refund"},
        {"type": "tool_call", "id": "a", "status": "completed"},
    ],
)
def test_a_call_in_an_unknown_form_is_counted_and_not_dropped(run_import, message):
    outcome = run_import([ASKED, message])

    assert (outcome.runs, outcome.unread_calls, outcome.failed) == ([], 1, True)
    assert "Message 2: " in outcome.errors


def test_a_call_that_adk_asks_to_confirm_is_planned_and_then_one_step(run_import):
    def message(kind, call, name, **fields):
        return {
            "role": "model" if kind == "Call" else "user",
            "parts": [{f"function{kind}": {"id": call, "name": name, **fields}}],
        }

    chat = [
        message("Call", "a", "refund"),
        message("Response", "a", "refund", response={"error": "This tool call requires confirmation, please."}),
        message("Call", "ask", "adk_request_confirmation", args={"originalFunctionCall": {"id": "a"}}),
        message("Response", "ask", "adk_request_confirmation", response={"confirmed": True}),
        message("Response", "a", "refund", response={"result": "sent"}),
    ]

    seen = [states(run_import(chat[:length]).runs[0]) for length in (2, 3, 4, 5, 3)]

    assert seen == [{"a": state} for state in ("planned", "planned", "orphaned", "committed", "committed")]


def test_results_without_ids_go_to_the_tool_that_they_name(run_import):
    made = {"role": "assistant", "tool_calls": [{"function": {"name": name}} for name in ("charge", "mail")]}
    told = [
        {"role": "tool", "tool_name": name, "content": said} for name, said in (("mail", "sent"), ("charge", "Error"))
    ]

    assert shown(run_import([ASKED, made, *told]).runs[0]) == [("charge", "failed"), ("mail", "committed")]


def test_parts_inside_the_content_are_read(run_import):
    made = {"state": "result", "toolCallId": "a", "toolName": "refund", "result": "sent"}
    content = {"format": 2, "parts": [{"type": "tool-invocation", "toolInvocation": made}]}

    assert states(run_import([ASKED, {"role": "assistant", "content": content}]).runs[0]) == {"a": "committed"}


def test_a_tool_part_of_an_unknown_format_is_counted(run_import):
    outcome = run_import({"messages": [{"parts": [{"type": "tool", "tool": "bash", "callID": "a"}]}]})

    assert (outcome.runs, outcome.unread_calls, outcome.failed) == ([], 1, True)


def test_a_history_of_pydantic_ai_has_the_outcomes_that_its_parts_give(run_import):
    def told(content, outcome="success"):
        return {"part_kind": "tool-return", "content": content, "outcome": outcome}

    expected = {
        "paid": (told("sent"), "committed"),
        "busy": (told("Busy", "retried"), "failed"),
        "denied": (told("Too much", "denied"), "failed"),
        "unneeded": (told("Tool not executed - a final result was already processed.", "skipped"), "failed"),
        "older": ({"part_kind": "retry-prompt", "content": [{"msg": "Field required"}]}, "failed"),
        "slow": (told("Timed out after 5 seconds.", "retried"), "orphaned"),
        "cut": (told("", "interrupted"), "orphaned"),
        "left": (told("Tool call deferred - the run ended.", "skipped"), "orphaned"),
    }
    named = {name: {"tool_call_id": name, "tool_name": "refund"} for name in (*expected, "open")}
    made = [{"part_kind": "tool-call", "args": '{"order": 7}', **one} for one in named.values()]
    usage = {"input_tokens": 8, "output_tokens": 2}
    history = [
        {"kind": "request", "parts": [{"part_kind": "user-prompt", "content": "Refund order 7."}]},
        {"kind": "response", "parts": [{"part_kind": "thinking", "content": "It is due."}, *made], "usage": usage},
        {"kind": "request", "parts": [part | named[name] for name, (part, _) in expected.items()]},
        {"kind": "response", "parts": [{"part_kind": "text", "content": "Done."}], "usage": usage},
    ]

    (run,) = run_import(history).runs

    assert states(run) == {name: state for name, (_, state) in expected.items()} | {"open": "orphaned"}
    assert (run["title"], run["labels"]["source"], run["usage"]["tokens"]) == (
        "Refund order 7.",
        "pydantic-ai-chat",
        20,
    )
    assert (steps(run)[0]["args"], steps(run)[0]["context"]["model_message"]) == ({"order": 7}, "It is due.")
    assert run_import(history).runs == [run]
