import json

import pytest

from ingest.otlp import batches, spans
from ledger.audit import erase, retention
from ledger.models import Event, SpanLink, SpanMessage
from tests.support import stored
from tests.support.logs import steps
from tests.support.pages import Site
from tests.support.spans import TRACE, export, span, tool

ASKED, SAID, SEAT = "Book me a window seat.", "4C is free.", {"seat": "4C"}


def gen_ai(said=SAID, args=SEAT, call=None):
    def message(role, *parts):
        return {"role": role, "parts": [{"type": "text", "content": one} if one != part else one for one in parts]}

    part = {"type": "tool_call", "name": "book", "id": call, "arguments": args}
    sent = [message("system", "Be kind."), message("user", "Hello."), message("user", ASKED)]
    answered = [message("assistant", said, part)]
    return {"gen_ai.input.messages": json.dumps(sent), "gen_ai.output.messages": json.dumps(answered)}


CONVENTIONS = {
    "GenAI": gen_ai(),
    "older GenAI": {
        "gen_ai.prompt.0.role": "user",
        "gen_ai.prompt.0.content": ASKED,
        "gen_ai.completion.0.content": SAID,
        "gen_ai.completion.0.tool_calls.0.name": "book",
        "gen_ai.completion.0.tool_calls.0.arguments": json.dumps(SEAT),
    },
    "OpenInference": {
        "llm.input_messages.10.message.role": "user",
        "llm.input_messages.10.message.contents.0.message_content.text": ASKED,
        "llm.input_messages.2.message.role": "user",
        "llm.input_messages.2.message.content": "Hello.",
        "llm.output_messages.0.message.content": SAID,
        "llm.output_messages.0.message.tool_calls.0.tool_call.id": "c1",
        "llm.output_messages.0.message.tool_calls.0.tool_call.function.name": "book",
        "llm.output_messages.0.message.tool_calls.0.tool_call.function.arguments": json.dumps(SEAT),
    },
    "ADK": {
        "gcp.vertex.agent.llm_request": json.dumps(
            {"contents": [{"role": "user", "parts": [{"text": ASKED}]}, {"role": "user", "parts": [{"response": 1}]}]}
        ),
        "gcp.vertex.agent.llm_response": json.dumps(
            {"content": {"role": "model", "parts": [{"text": SAID}, {"function_call": {"name": "book", "args": SEAT}}]}}
        ),
    },
}


@pytest.fixture
def site(db):
    return Site()


def send(site, *batch):
    assert batches.record(site.project, "agent", list(spans.read(export(*batch)))) == []


def said():
    return [step["context"].get("model_message") for step in steps({"run": TRACE})]


@pytest.mark.parametrize("attributes", CONVENTIONS.values(), ids=list(CONVENTIONS))
@pytest.mark.parametrize("order", ["together", "model first", "model last"])
def test_a_step_gets_its_models_messages_whichever_span_comes_first(site, attributes, order):
    model, rest = [span(2, 1, attributes)], [tool(3, 1), span(1)]
    for batch in {"together": [model + rest], "model first": [model, rest], "model last": [rest, model]}[order]:
        send(site, *batch)
    [step] = steps({"run": TRACE})
    assert step["context"] == {"user_message": ASKED, "model_message": SAID, "trace_id": TRACE, "span_id": f"{3:016x}"}
    assert (site.run(TRACE).status, site.run(TRACE).trace_id) == ("idle", TRACE)
    before = Event.objects.count()
    send(site, *model, *rest)
    assert Event.objects.count() == before


def test_a_call_never_gets_the_words_that_led_to_another(site):
    other_seat = span(3, 1, gen_ai("Or 9A.", {"seat": "9A"}))
    send(site, span(2, 1, gen_ai()), other_seat, tool(4, 1), tool(6, 1), tool(7, 1, name="pay"))
    assert said() == [SAID, None, None]
    send(site, span(5, 1, gen_ai("Once more.")))
    assert said() == [SAID, "Once more.", None]
    assert len(stored.payloads_with(ASKED)) == SpanMessage.objects.filter(text__contains=ASKED).count() == 1


def test_ids_decide_where_both_spans_have_one(site):
    def made(number, call):
        return span(
            number,
            1,
            {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": "book", "gen_ai.tool.call.id": call},
        )

    send(
        site, span(2, 1, gen_ai("First.", {}, "a")), span(3, 1, gen_ai("Second.", {}, "b")), made(4, "c"), made(5, "a")
    )
    assert said() == [None, "First."]


def test_an_erasure_takes_the_messages_that_wait_and_no_later_span_brings_them_back(site):
    batch = span(2, 1, gen_ai()), tool(3, 1), span(4, 1, gen_ai("Again."))
    send(site, *batch)
    erase.erase_run(site.run(TRACE), "oncall", "Asked for")
    send(site, *batch, span(6, 1, gen_ai()), tool(5, 1))
    assert said() == [None, None]
    assert not SpanMessage.objects.exists()
    assert set(SpanLink.objects.values_list("calls", "user_message")) == {("", "")}


def test_messages_of_a_trace_that_made_no_run_go_after_a_day(site):
    send(site, span(2, 1, gen_ai()))
    retention.apply()
    assert SpanMessage.objects.update(received_at=0) == 2
    retention.apply()
    assert not SpanMessage.objects.exists()


def test_a_file_of_traces_gives_them_too(run_import):
    run_import([export(tool(3, 1)), export(span(2, 1, gen_ai()))])
    assert said() == [SAID]
