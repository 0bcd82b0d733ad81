import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ingest.body import events
from ledger.core.errors import Invalid
from ledger.web.responses import HttpProblem

GOOD = b'{"run": "r"}'
JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3),
    max_leaves=6,
)
FLAWED = {
    "nested past the limit": (b'{"args": ' + b"[" * 101 + b"]" * 101 + b"}", "`args` nests"),
    "nested past the parser": (b'{"args": ' + b'{"]\\"": ' * 9000 + b"1" + b"}" * 9000 + b"}", "`args` nests"),
    "an endless integer": (b'{"result": [' + b"9" * 5000 + b"]}", "`result` holds an integer"),
    "a repeated field": (b'{"outcome": "ok", "outcome": "error"}', "`outcome` is given twice"),
}


@settings(derandomize=True, max_examples=50, deadline=None, database=None)
@given(st.lists(st.fixed_dictionaries({"run": st.text(), "args": JSON}), min_size=1, max_size=3))
def test_every_form_and_encoding_gives_the_same_events(sent):
    forms = [
        json.dumps(sent),
        json.dumps({"events": sent}, indent=1),
        "\r\n\r\n".join(json.dumps(event, ensure_ascii=False) for event in sent),
        "\n".join(json.dumps(event, indent=2) for event in sent),
    ]
    for form in forms:
        for encoding in ("utf-8", "utf-8-sig", "utf-16"):
            assert events(form.encode(encoding)) == sent


@pytest.mark.parametrize(("flawed", "detail"), FLAWED.values(), ids=FLAWED)
@pytest.mark.parametrize("form", [b"[%s, %s, %s]", b'{"events": [%s, %s, %s]}', b"%s\n%s\n%s"])
def test_a_flawed_event_spares_its_neighbours(form, flawed, detail):
    before, bad, after = events(form % (GOOD, flawed, GOOD))

    assert before == after == {"run": "r"}
    assert detail in bad.detail


@pytest.mark.parametrize("line", [b'{"run": "caf\xe9"}', b'{"run": ', b"[" * 9000, b"[INFO] started", b"{"])
@pytest.mark.parametrize("place", [0, 1, 2])
def test_a_broken_line_is_named_by_its_number(line, place):
    lines = [GOOD, GOOD]
    lines.insert(place, line)

    found = events(b"\n".join(lines))

    assert found.pop(place).detail.startswith(f"Line {place + 1} is not JSON")
    assert found == [{"run": "r"}] * 2


def test_no_line_of_a_broken_array_is_taken():
    with pytest.raises(Invalid) as raised:
        events(b"[\n%s,\n%s\n%s\n]" % (GOOD, GOOD, GOOD))

    assert "line 4, column 1" in raised.value.detail


def test_a_name_repeated_inside_a_payload_keeps_its_last_value():
    assert events(b'{"args": {"n": 1, "n": 2}}') == [{"args": {"n": 2}}]


def test_broken_lines_count_towards_the_limit(settings):
    settings.AFTERLOG_MAX_EVENTS = 2

    with pytest.raises(HttpProblem, match="AFTERLOG_MAX_EVENTS"):
        events(GOOD + b"\nx\nx")


def test_only_a_line_feed_ends_a_line():
    first, broken, last = events(b'{"run":\r"r"}\x0c\n{broken\n' + GOOD)
    assert (first, last) == ({"run": "r"}, {"run": "r"})
    assert broken.detail.startswith("Line 2 ")
