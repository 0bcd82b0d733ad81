import pytest
from opentelemetry.sdk.trace import TracerProvider

from afterlog_client.calls import messages
from ledger.core.protocol import context


def contexts(ledger):
    return [step["context"] for step in ledger.steps()]


def test_a_block_gives_its_calls_their_messages_and_an_inner_one_keeps_the_users(log, ledger):
    @log.tool
    def book(seat):
        return seat

    with log.run("r") as run:
        with run.context(user_message="Two seats."):
            with run.context(model_message="Side by side."):
                run.parallel(book.step("4A"), book.step("4B"))
            book("5A")
        book("6A")
        with pytest.raises(TypeError, match="user_message takes the text of a message, not a list"):
            run.context(user_message=[{"role": "user"}])
    both = {"user_message": "Two seats.", "model_message": "Side by side."}
    assert contexts(ledger) == [both, both, {"user_message": "Two seats."}, None]


def test_a_message_larger_than_any_request_is_cut_as_the_ledger_would_cut_it(log, ledger):
    long = "é" * 9_000_000
    with log.run("r") as run, run.context(user_message=long):
        assert run.call("book", {}, lambda: "done") == "done"
    assert contexts(ledger) == [{"user_message": context.cut(long)}]
    assert messages.cut(long) == context.cut(long)


def test_what_any_earlier_call_redacted_is_cut_out_of_the_messages(log, ledger):
    with log.run("r") as run, run.context(user_message='Pay with 4242-4242.\nPIN: 12\nThanks. {"pin": "34", "a": 1}'):
        run.call("pay", {"card": "4242-4242"}, lambda: {"token": "tok_99"}, redact=["card", "pin", "token"])
        with run.context(model_message="I got tok_99."):
            run.call("mail", {}, lambda: None)
    asked = 'Pay with [redacted].\nPIN: [redacted]\nThanks. {"pin": [redacted], "a": 1}'
    assert contexts(ledger) == [{"user_message": asked}, {"user_message": asked, "model_message": "I got [redacted]."}]


def test_a_run_and_a_call_have_the_ids_of_the_spans_that_they_are_in(log, ledger):
    tracer = TracerProvider(shutdown_on_exit=False).get_tracer("test")
    with tracer.start_as_current_span("turn") as outer, log.run("r") as run, tracer.start_as_current_span("a") as inner:
        run.call("book", {}, lambda: None)
    trace = f"{outer.get_span_context().trace_id:032x}"
    assert (ledger.run()["trace_id"], ledger.run()["span_id"]) == (trace, f"{outer.get_span_context().span_id:016x}")
    assert contexts(ledger) == [{"trace_id": trace, "span_id": f"{inner.get_span_context().span_id:016x}"}]


def test_the_client_does_not_load_opentelemetry(spawn):
    source = """
        import sys
        from afterlog_client import Afterlog

        with Afterlog().run("r") as run:
            run.call("book", {}, lambda: None)
        print("opentelemetry" in sys.modules)
    """
    assert spawn(source).communicate(timeout=60)[0] == "False\n"


def test_a_call_with_more_secrets_than_are_remembered_loses_none_of_its_own(log, ledger):
    cards = [f"card-{number:04}" for number in range(messages.MOST_SECRETS + 50)]
    with log.run("r") as run, run.context(user_message="".join(cards)):
        run.call("pay", {"cards": cards}, lambda: None, redact=["cards"])
    assert "card-" not in contexts(ledger)[0]["user_message"]
