import pytest

from ingest.readers import fields

NINE = 1_772_355_600


@pytest.mark.parametrize(
    "spelled",
    ["2026-03-01T09:00:00.000Z", "2026-03-01 09:00:00", "2026-03-01T14:30:00+0530", NINE, NINE * 1000, str(NINE)],
)
def test_a_time_is_the_same_however_it_is_spelled(spelled):
    assert fields.moment(spelled) == NINE


def test_a_time_that_makes_no_sense_is_absent():
    assert {fields.moment(odd) for odd in (None, "", "soon", -1, float("nan"), {})} == {None}


def test_a_count_may_be_text_or_have_a_point():
    assert [fields.count(given) for given in (12, 12.0, "12", None, float("nan"), -3)] == [12, 12, 12, 0, 0, 0]
