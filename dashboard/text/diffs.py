"""What a step does to a file, as a diff of bounded size and cost."""

from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher
from itertools import count
from typing import Any, NamedTuple

from dashboard.text import masking, values

CONTEXT = 2
MAX_ROWS = 200
MAX_WIDTH = 300
LEAD = 60  # Characters shown before a change that lies too far into its line.
MAX_COMPARED = 1_000  # Lines from the first difference on. Matching them takes quadratic time at worst.
# The arguments that hold a replacement: those of `afterlog_client.files`, and those in coding agents' logs.
_REPLACEMENTS = (("old", "new"), ("old_string", "new_string"), ("old_str", "new_str"))


@dataclass(frozen=True)
class Row:
    kind: str  # "same", "removed", "added" or "gap"
    number: int | None = None
    text: str = ""
    remark: str = ""  # What changed, where the text cannot show it.

    @property
    def sign(self) -> str:
        return {"removed": "-", "added": "+"}.get(self.kind, " ")


@dataclass(frozen=True)
class Diff:
    path: str
    note: str
    rows: tuple[Row, ...] = ()
    added: int = 0
    removed: int = 0
    cut: bool = False  # There is more than the rows show, and the counts may be short.


class _Line(NamedTuple):
    number: int
    real: str
    masked: str


def path_of(declared: dict[str, Any]) -> str:
    """The file that a step's declaration names, or ""."""
    args = _object(declared.get("args"))
    path = args.get("path", args.get("file_path", _saved(declared).get("path")))
    return path if isinstance(path, str) else ""


def of(declared: dict[str, Any]) -> Diff | None:
    """None unless the step edits a file. The file's earlier text is in the arguments of its undo."""
    if not (path := values.line(path_of(declared), 300)):
        return None
    args, saved = _object(declared.get("args")), _saved(declared)
    before, content = saved.get("before"), saved.get("after", args.get("content"))
    if isinstance(content, str) and isinstance(before, str):
        return _compare(path, before, content)
    if isinstance(content, str) and "before" in saved and before is None and "before_base64" not in saved:
        return _compare(path, "", content, "A new file.")
    for old, new in ((args.get(one), args.get(other)) for one, other in _REPLACEMENTS):
        if isinstance(old, str) and isinstance(new, str):
            if isinstance(before, str) and old and old in before and _fits(before, old, new):
                return _compare(path, before, before.replace(old, new, 1 if args.get("every") is False else -1))
            return _compare(path, old, new, "Only the text to be replaced is shown.", numbered=False)
    if "before_base64" in saved or "content_base64" in args:
        return Diff(path, "The file is not text, so there are no lines to compare.")
    if isinstance(before, str) and _object(saved.get("sha256_after")).get(path_of(declared), "") is None:
        return _compare(path, before, "", "The whole file is deleted.")
    return None


def _saved(declared: dict[str, Any]) -> dict[str, Any]:
    return _object(_object(declared.get("undo")).get("args"))


def _object(value: object) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def _fits(before: str, old: str, new: str) -> bool:
    """A long replacement for a common letter would make gigabytes."""
    return before.count(old) * len(new) <= 2_000_000


def _compare(path: str, before: str, after: str, note: str = "", *, numbered: bool = True) -> Diff:
    if before == after:
        return Diff(path, note or "The file stays as it is.")
    # The real lines are compared and the masked ones shown, so that a changed secret is still a changed line.
    old, new = _lines(before), _lines(after)
    first = max(0, _in_common(old, new) - CONTEXT)
    tail = max(0, _in_common(old[first:][::-1], new[first:][::-1]) - 2 * CONTEXT)
    old, new = old[first : len(old) - tail], new[first : len(new) - tail]
    too_long = max(len(old), len(new)) > MAX_COMPARED
    hunks = list(SequenceMatcher(None, old[:MAX_COMPARED], new[:MAX_COMPARED]).get_grouped_opcodes(CONTEXT))
    if too_long and len(hunks) > 1:
        hunks.pop()  # Where the two were cut, they differ for that reason alone.
    removed_lines, added_lines = (
        [_Line(*line) for line in zip(count(first + 1), real[:MAX_COMPARED], _lines(masking.text(whole))[first:])]
        for real, whole in ((old, before), (new, after))
    )
    places = [place for hunk in hunks for place in (("gap", None, None), *_places(hunk, removed_lines, added_lines))][
        1:
    ]
    rows = tuple(_row(*place, numbered=numbered) for place in places[:MAX_ROWS])
    if not note and before.splitlines() == after.splitlines():
        note = "Only line endings differ."
    added, removed = (sum(kind == wanted for kind, *_ in places) for wanted in ("added", "removed"))
    return Diff(path, note, rows, added, removed, too_long or len(places) > MAX_ROWS)


def _in_common(old: Sequence[str], new: Sequence[str]) -> int:
    """How many lines, or characters, the two begin with."""
    pairs = enumerate(zip(old, new, strict=False))
    return next((index for index, (one, other) in pairs if one != other), min(len(old), len(new)))


def _lines(text: str) -> list[str]:
    """With their ends. `splitlines` would also break at form feeds and the like, which an editor does not."""
    *whole, last = text.split("\n")
    return [line + "\n" for line in whole] + ([last] if last else [])


def _places(hunk: list[Any], old: list[_Line], new: list[_Line]) -> Iterator[tuple[str, _Line, _Line | None]]:
    """Each line with its kind, and with the line on the other side that it would be taken for."""
    for tag, old_start, old_end, new_start, new_end in hunk:
        removed, added = old[old_start:old_end], new[new_start:new_end]
        if tag == "equal":
            yield from (("same", line, None) for line in added)
        else:
            yield from (("removed", *pair) for pair in _with_twins(removed, added))
            yield from (("added", *pair) for pair in _with_twins(added, removed))


def _with_twins(lines: list[_Line], others: list[_Line]) -> Iterator[tuple[_Line, _Line | None]]:
    def beginning(line: _Line) -> str:
        return line.masked[: MAX_WIDTH - LEAD].rstrip()

    alike: dict[str, deque[_Line]] = defaultdict(deque)
    for other in others:
        alike[beginning(other)].append(other)
    for line in lines:
        twins = alike[beginning(line)]
        yield line, twins.popleft() if twins else None


def _row(kind: str, line: _Line | None, twin: _Line | None, *, numbered: bool) -> Row:
    if line is None:
        return Row(kind)
    text, (column, remark) = line.masked.rstrip("\r\n"), _change(line, twin) if twin else (0, "")
    start = 0 if column < MAX_WIDTH - LEAD or len(text) <= MAX_WIDTH else column - LEAD
    shown = (
        "…" * bool(start) + values.printable(text[start : start + MAX_WIDTH]) + "…" * bool(text[start + MAX_WIDTH :])
    )
    if start:
        remark = ", ".join(filter(None, (f"from column {start + 1:,}", remark)))
    return Row(kind, line.number if numbered else None, shown, remark)


def _change(line: _Line, twin: _Line) -> tuple[int, str]:
    """The column of the masked line at which the two first differ, and what differs if that cannot be seen."""
    if line.real == twin.real:
        return 0, ""
    if line.masked.rstrip() != twin.masked.rstrip():
        return _in_common(line.masked, twin.masked), ""
    if line.real.rstrip() == twin.real.rstrip():
        return 0, "the white space at its end differs"
    hidden_from = len(masking.text(line.real[: _in_common(line.real, twin.real)]))
    return min(hidden_from, len(line.masked.rstrip())), "the masked value differs"
