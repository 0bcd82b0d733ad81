from hypothesis import given, settings
from hypothesis import strategies as st

from dashboard.run_page.timescale import WIDTH, Scale

seconds = st.floats(0, 1e7)


@settings(derandomize=True, deadline=None)
@given(st.lists(st.tuples(seconds, seconds), min_size=1, max_size=12))
def test_later_is_never_further_left_and_everything_fits(calls):
    spans = [(start, start + length) for start, length in calls]
    scale = Scale(spans)
    places = [scale.x(moment) for moment in sorted(moment for span in spans for moment in span)]
    assert places == sorted(places)
    assert 0 <= places[0] <= places[-1] <= WIDTH
    assert len(scale.marks()) < 13


def test_only_a_silence_that_would_crowd_out_the_work_is_folded():
    assert Scale([(start, start + 1) for start in range(0, 200, 10)]).folds == []
    assert Scale([(0, 1), (2, 3), (183, 184)]).folds == [(3, 183)]


def test_time_inside_a_long_call_is_not_idle():
    assert Scale([(0, 200), (1, 2), (190, 191)]).folds == []


def test_a_label_that_would_touch_its_neighbour_is_left_blank():
    marks = Scale([(0, 0.021), (18, 18.032)]).marks()
    assert [mark.label for mark in marks if mark.label] == ["17 s idle", "0 s", "+32 ms"]
