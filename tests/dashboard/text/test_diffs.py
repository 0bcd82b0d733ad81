import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dashboard.text import diffs
from ledger.core.secret_names import MASK
from tests.support.messes import edit
from tests.support.pages import words

texts = st.lists(st.sampled_from(["a\n", "b\n", "c\r\n", "\n", "d"]), max_size=30).map("".join)


def changed(diff):
    return [(row.sign, row.number, row.text) for row in diff.rows if row.kind in ("added", "removed")]


@settings(derandomize=True, deadline=None)
@given(texts, texts)
def test_what_a_diff_leaves_alone_is_the_same_before_and_after(before, after):
    rows = changed(diffs.of(edit("a.txt", before, content=after)))

    def kept(text, sign):
        gone = {number for mark, number, _ in rows if mark == sign}
        return [line for number, line in enumerate(text.splitlines(keepends=True), 1) if number not in gone]

    assert kept(before, "-") == kept(after, "+")


def test_a_new_file_is_all_additions_but_an_unknown_past_is_not_a_new_file():
    assert changed(diffs.of(edit("a.txt", None, content="x\n"))) == [("+", 1, "x")]
    assert diffs.of({"args": {"path": "a.txt", "content": "x"}, "undo": {"args": {"path": "a.txt"}}}) is None


def test_a_deleted_file_is_all_removals():
    step = edit("a.txt", "x\n")
    step["undo"]["args"]["sha256_after"] = {"a.txt": None}
    assert changed(diffs.of(step)) == [("-", 1, "x")]


def test_an_edit_without_the_file_shows_the_replacement_alone():
    diff = diffs.of({"args": {"file_path": "a.py", "old_string": "x", "new_string": "y"}})
    assert changed(diff) == [("-", None, "x"), ("+", None, "y")]


def test_a_binary_file_has_no_lines():
    diff = diffs.of({"args": {"path": "a.png", "content": "x"}, "undo": {"args": {"before_base64": "AA=="}}})
    assert (diff.rows, "not text" in diff.note) == ((), True)


def test_one_edit_deep_in_a_large_file_is_found_and_a_rewrite_is_cut():
    before = "".join(f"line {n}\n" for n in range(1, 50_001))
    small = diffs.of(edit("a.txt", before, old="line 40000\n", new="other\n"))
    assert (changed(small), small.cut) == ([("-", 40_000, "line 40000"), ("+", 40_000, "other")], False)
    large = diffs.of(edit("a.txt", before, content=before.upper()))
    assert (len(large.rows), large.cut) == (diffs.MAX_ROWS, True)


def test_a_changed_secret_is_still_a_changed_line():
    diff = diffs.of(edit(".env", "DB_PASSWORD=first\n", content="DB_PASSWORD=second\n"))
    assert changed(diff) == [("-", 1, f"DB_PASSWORD={MASK}"), ("+", 1, f"DB_PASSWORD={MASK}")]
    assert {row.remark for row in diff.rows} == {"the masked value differs"}


@pytest.mark.parametrize("column", [0, 239, 240, 299, 300, 5_000])
def test_a_change_is_in_view_however_far_into_its_line(column):
    before, after = (f"{'x' * column}{price}{'y' * 400}\n" for price in ("184", "500"))
    removed, inserted, added = diffs.of(edit("a.json", before, content="new line\n" + after)).rows
    assert ("184" in removed.text, inserted.text, "500" in added.text) == (True, "new line", True)
    assert max(len(removed.text), len(added.text)) <= diffs.MAX_WIDTH + 2


@settings(derandomize=True, deadline=None)
@given(
    *[st.lists(st.sampled_from(["x" * 170, "a", " ", "\r", " token=one ", " token=two "]), max_size=6).map("".join)] * 2
)
def test_no_changed_line_looks_like_the_one_that_it_replaces_without_a_remark(before, after):
    rows = diffs.of(edit("a.txt", before + "\n", content=after + "\n")).rows
    if before != after:
        removed, added = rows
        assert removed.text.rstrip() != added.text.rstrip() or "differs" in added.remark
        assert "one" not in removed.text


def test_the_page_marks_a_masked_change_far_into_a_line(site, operator):
    before, after = (f"{'x ' * 400}token={secret} end\n" for secret in ("first", "second"))
    site.send({"type": "intent", "run": "order", **edit(".env", before, content=after)})
    shown = words(operator.get("/p/shop/runs/order?step=.env"), 'class="diff-rows', "</section>")
    assert shown.count(f"token={MASK} end ← from column 747, the masked value differs") == 2


@pytest.mark.parametrize("args", [None, "text", [1], {"path": 4}, {"path": "a", "old": 1, "new": None}])
def test_other_arguments_make_no_diff(args):
    assert diffs.of({"args": args, "undo": {"args": args}}) is None
