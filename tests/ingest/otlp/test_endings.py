import json

import pytest
from django.test import Client

from ledger.accounts import api_keys
from ledger.models import Event, Run, Step
from tests.support.logs import steps
from tests.support.pages import Site
from tests.support.spans import TRACE, export, span

GENAI = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": "charge"}
ARGS, RESULT, ID = "gen_ai.tool.call.arguments", "gen_ai.tool.call.result", "gen_ai.tool.call.id"
DEFERRAL = "pydantic_ai.tool.deferral.name"
OPEN = {"openinference.span.kind": "TOOL", "tool.name": "charge", "input.value": '{"cents": 5}', "session.id": "t"}
ADK = GENAI | {"gcp.vertex.agent.event_id": "e", ID: "adk-0f6bfd26-1766-43d7-84a8-df1d2b14aac7"}
ADK_RESPONSE = "gcp.vertex.agent.tool_response"
VERCEL = {"ai.toolCall.name": "charge", "ai.toolCall.id": "c1", "ai.toolCall.args": '{"cents": 5}'}
TRACELOOP = {"traceloop.span.kind": "tool", "traceloop.entity.name": "charge"}
OK = {"status": {"code": 1}}
LATER = "cd" * 16


def raised(kind, message="", code=2):
    event = {"name": "exception", "attributes": span(1, 0, {"exception.type": kind})["attributes"]}
    return {"status": {"code": code, "message": message}, "events": [event]}


def message(status, content="no"):
    return {"content": content, "type": "tool", "tool_call_id": "c1", "status": status}


def made_by(scope, *spans):
    request = export(*spans)
    request["resourceSpans"][0]["scopeSpans"][0]["scope"] = {"name": scope}
    return request


ENDINGS = {
    "committed": [
        (GENAI | {RESULT: ""}, {}),
        (GENAI | {RESULT: "null"}, raised("TimeoutError", code=0)),
        (GENAI | {RESULT: '{"error": null, "id": 7}'}, {}),
        (GENAI | {"gen_ai.tool.status": "success"}, {}),
        (GENAI | {"gen_ai.execute_tool.duration": 1}, {}),
        (ADK | {ADK_RESPONSE: '{"result": null}'}, {}),
        ({"gen_ai.tool.name": "charge", "logfire.msg": "running tool: charge", "tool_response": "1"}, {}),
    ],
    "planned": [
        (GENAI | {DEFERRAL: "ApprovalRequired"}, {}),
        (GENAI, raised("pydantic_ai.exceptions.ApprovalRequired")),
        (OPEN, raised("langgraph.errors.GraphInterrupt", code=1)),
        (TRACELOOP | {"error.type": "GraphInterrupt", "gen_ai.task.status": "failure"}, {"status": {"code": 2}}),
        (ADK | {RESULT: '{"error": "This tool call requires confirmation, please approve or reject."}'}, {}),
        (OPEN | {"output.value": '{"name": "c", "response": {"error": "This tool call requires confirmation."}}'}, OK),
    ],
    "orphaned": [
        (GENAI | {ARGS: "{}"}, {}),
        (OPEN, OK),
        (OPEN | {"output.value": "__REDACTED__"}, OK),
        (GENAI | {"gen_ai.task.status": "success"}, {}),
        (GENAI, raised("pydantic_ai.exceptions.ToolRetryError")),
        (VERCEL, raised("Error", "MCP error -32000: Connection closed")),
        (GENAI | {RESULT: '{"error": "The request timed out."}'}, {}),
        (OPEN | {"output.value": json.dumps(message("error", "Error: TimeoutError()"))}, OK),
        (VERCEL, {}),
        (ADK, {}),
        (ADK | {ADK_RESPONSE: "{}"}, {}),
        (ADK | {ADK_RESPONSE: '{"result": "<not specified>"}'}, {}),
        (ADK | {RESULT: '{"status": "pending"}', "gen_ai.tool.type": "LongRunningFunctionTool"}, {}),
        (GENAI | {DEFERRAL: "CallDeferred"}, {}),
        (GENAI | {RESULT: '{"stdout": "", "exit_code": 137}'}, OK),
        (GENAI | {RESULT: '{"success": false, "error": "The request timed out."}'}, OK),
        (OPEN | {"output.value": "Tool 'charge' timed out after 5 seconds."}, OK),
        (GENAI, raised("httpx.ReadTimeout")),
        (GENAI, raised("asyncio.exceptions.CancelledError")),
        (VERCEL, raised("AbortError")),
        (GENAI, raised("pydantic_ai.exceptions.ToolRetryError", "Timed out after 5 seconds.")),
    ],
    "failed": [
        (GENAI, raised("ValueError", "The order timed out last week")),
        (GENAI, raised("OrderCancelledError")),
        (GENAI | {RESULT: '{"success": false, "reason": "No such card"}'}, OK),
        (OPEN | {"output.value": "Tool execution was not approved."}, OK),
        (GENAI, raised("pydantic_ai.exceptions.ToolRetryError", "No such card.")),
        (GENAI | {"error.type": "tool_error"}, {}),
        (GENAI | {"gen_ai.tool.status": "error"}, OK),
        (GENAI | {RESULT: '{"content": [], "isError": true}'}, {}),
        (ADK | {ADK_RESPONSE: '{"error": "This tool call is rejected."}'}, {}),
        (ADK | {ADK_RESPONSE: '{"error": "No such card", "code": 4}'}, {}),
        (OPEN | {"output.value": json.dumps({"type": "tool", "data": message("error")})}, OK),
    ],
}


@pytest.mark.parametrize("state", ENDINGS)
def test_a_step_is_what_its_span_proves(run_import, state):
    spans = [span(n, 0, given, traceId=f"{n:032x}", **more) for n, (given, more) in enumerate(ENDINGS[state], 1)]
    for number, one in enumerate(spans):  # Each is a call of its own.
        request = export(one)
        request["resourceSpans"][0]["resource"]["attributes"][0]["value"]["stringValue"] = f"agent {number}"
        [run] = run_import(request).runs
        assert [step["state"] for step in steps(run)] == [state], ENDINGS[state][number]


def test_pydantic_ai_needs_no_content_to_show_a_success(run_import):
    [run] = run_import(made_by("pydantic-ai", span(1, 0, GENAI), span(2, 1, GENAI | {ARGS: "{}"}))).runs
    assert [step["state"] for step in steps(run)] == ["committed", "orphaned"]


def test_arguments_and_results_come_out_of_their_wrappers(run_import):
    callback = {"input_str": "{'cents': 5}", "tags": [], "metadata": {}, "inputs": None, "kwargs": {}}
    output = {"output": {"lc": 1, "kwargs": message("success", '{"id": 7}')}, "kwargs": {}}
    decorated = {
        "traceloop.entity.input": '{"args": [], "kwargs": {"cents": 5}}',
        "traceloop.entity.output": '{"id": 7}',
    }
    given = [
        VERCEL | {"ai.toolCall.result": '"paid"'},
        TRACELOOP | decorated,
        TRACELOOP | GENAI | {ARGS: json.dumps(callback), RESULT: json.dumps(output)},
    ]
    [run] = run_import(export(*(span(number, 0, one) for number, one in enumerate(given, 1)))).runs
    assert [(step["tool"], step["args"], step["result"]) for step in steps(run)] == [
        ("charge", {"cents": 5}, result) for result in ("paid", {"id": 7}, {"id": 7})
    ]


def test_a_vercel_call_shows_what_led_to_it(run_import):
    asked = {
        "ai.prompt.messages": json.dumps([{"role": "user", "content": [{"type": "text", "text": "Pay."}]}]),
        "ai.response.text": "Charging.",
        "ai.response.toolCalls": json.dumps([{"toolCallId": "c1", "toolName": "charge", "input": "{}"}]),
    }
    [run] = run_import(export(span(1, 0, asked), span(2, 1, VERCEL | {"ai.toolCall.result": "1"}))).runs
    context = steps(run)[0]["context"]
    assert (context["user_message"], context["model_message"]) == ("Pay.", "Charging.")


def test_a_tool_span_that_makes_no_step_is_counted(run_import):
    foreign = span(1, 0, {"mlflow.spanType": '"TOOL"'})
    outcome = run_import(export(foreign, span(2, 1, GENAI, spanId="?"), span(3, 1, spanId="?")))
    assert (outcome.unread_calls, outcome.other_problems) == (2, 1)


def test_a_span_that_was_read_differently_before_is_no_error(run_import, settings):
    request = export(span(1, 0, GENAI | {RESULT: "1"}))
    first = run_import(request)
    settings.AFTERLOG_READ_TOOLS = ["charge"]
    assert vars(run_import(request)) == vars(first)


APPROVALS = {
    "pydantic": (GENAI | {ID: "c1", DEFERRAL: "ApprovalRequired"}, {}, GENAI | {ID: "c1", RESULT: "paid"}),
    "langchain": (OPEN, raised("langgraph.errors.GraphInterrupt", code=1), OPEN | {"output.value": "paid"}),
    "adk": (ADK, {}, ADK | {RESULT: "paid"}),
}


def poster(site, **bound):
    key = api_keys.create_key(site.project, "agent", "test", **bound)
    client = Client(headers={"Authorization": f"Bearer {key}"})
    return lambda *spans: client.post("/v1/traces", export(*spans), "application/json").json()


def outcome():
    return [step.state for step in Step.objects.order_by("name")], {
        run.status for run in Run.objects.exclude(name="/project")
    }


@pytest.mark.parametrize("trace", [TRACE, LATER])
@pytest.mark.parametrize("maker", APPROVALS)
@pytest.mark.parametrize("way", ["file", "live", "live in reverse"])
def test_a_call_that_waited_twice_and_was_made_is_committed_once(run_import, way, maker, trace):
    waits, more, made = APPROVALS[maker]
    spans = [span(1, 0, waits, **more), span(2, 0, waits, traceId=trace, **more), span(3, 0, made, traceId=trace)]
    post = poster(Site())

    def send():
        if way == "file":
            assert not run_import(export(*spans)).failed
        else:
            assert [post(one) for one in spans[:: 1 if way == "live" else -1]] == [{}] * 3
        return Event.objects.count()

    assert send() == send()
    assert outcome() == (["skipped", "skipped", "committed"], {"idle"})


def test_another_call_or_another_agent_leaves_a_waiting_call_alone(db):
    site, (waits, _, made) = Site(), APPROVALS["pydantic"]
    post = poster(site)
    assert (
        post(span(1, 0, waits), span(2, 1, made | {ID: "c2"}), span(3, 1, ADK | {ID: "0"}), span(4, 1, ADK | {ID: "0"}))
        == {}
    )
    assert poster(site, agent="other")(span(5, 0, made, traceId=LATER)) == {}
    assert outcome()[0] == ["planned", "committed", "orphaned", "orphaned", "committed"]
