import socket

import pytest

from tests.support.desk import said

ROWS = {"type": "object", "required": ["rows"], "properties": {"rows": {"minItems": 1}}}


@pytest.mark.parametrize(("effect", "state"), [("read", "failed"), ("write", "orphaned unverified")])
def test_an_ok_that_misses_its_expectation_is_not_believed(run, effect, state):
    run.ask("call", effect=effect, expect=ROWS)
    answer = run.tell("call", result={"rows": []})
    assert run.state("call") == state
    assert run.step("call")["mismatch"] == answer["mismatch"]
    assert answer["mismatch"].startswith("/rows")


def test_what_was_observed_is_checked_in_place_of_the_result(run):
    run.plan(good={"expect": ROWS}, bad={"expect": ROWS})
    assert run.tell("good", result="200", observed={"rows": [1]})["state"] == "committed"
    assert run.tell("bad", result={"rows": [1]}, observed={})["state"] == "orphaned"


def test_a_reference_within_the_schema_is_followed(run):
    run.do("call", result=5, expect={"$ref": "#/$defs/id", "$defs": {"id": {"type": "string"}}})
    assert run.state("call") == "orphaned unverified"


def test_a_schema_that_is_not_one_is_rejected(run):
    answer = run.plan(call={"expect": {"type": "row"}})
    assert (said(answer), run.row.steps) == ("invalid_event", 0)
    assert "`steps.0.expect`" in answer["detail"]


def test_a_reference_to_a_file_is_not_followed(run, tmp_path):
    schema = tmp_path / "schema.json"
    schema.write_text("{}")
    assert said(run.ask("call", expect={"$ref": schema.as_uri()})) == "invalid_event"


@pytest.mark.parametrize("keyword", ["$ref", "$schema"])
def test_a_reference_to_an_address_is_not_followed(run, keyword):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setblocking(False)
        answer = run.ask("call", expect={keyword: f"http://127.0.0.1:{listener.getsockname()[1]}/schema"})
        assert said(answer) == "invalid_event"
        with pytest.raises(BlockingIOError):
            listener.accept()
