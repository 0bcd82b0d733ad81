"""What a step does to a file, as a diff of bounded size and cost."""

from collections.abc import Iterator
from dataclasses import dataclass
from difflib import SequenceMatcher
from typing import Any

from dashboard.text import masking, values

CONTEXT = 2
MAX_ROWS = 200
MAX_WIDTH = 300
MAX_COMPARED = 1_000  # Lines from the first difference on. Matching them takes quadratic time at worst.
# The arguments that hold a replacement: those of `afterlog_client.files`, and those in coding agents' logs.
_REPLACEMENTS = (("old", "new"), ("old_string", "new_string"), ("old_str", "new_str"))


@dataclass(frozen=True)
class Row:
    kind: str  # "same", "removed", "added" or "gap"
    number: int | None = None
    text: str = ""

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
    shown = {"removed": _lines(masking.text(before))[first:], "added": _lines(masking.text(after))[first:]}
    shown["same"] = shown["added"]
    places = [place for hunk in hunks for place in (("gap", 0), *_places(hunk))][1:]
    rows = tuple(
        Row(kind) if kind == "gap" else Row(kind, first + index + 1 if numbered else None, _fitted(shown[kind][index]))
        for kind, index in places[:MAX_ROWS]
    )
    if not note and before.splitlines() == after.splitlines():
        note = "Only line endings differ."
    added, removed = (sum(kind == wanted for kind, _ in places) for wanted in ("added", "removed"))
    return Diff(path, note, rows, added, removed, too_long or len(places) > MAX_ROWS)


def _in_common(old: list[str], new: list[str]) -> int:
    """How many lines the two begin with."""
    pairs = enumerate(zip(old, new, strict=False))
    return next((index for index, (one, other) in pairs if one != other), min(len(old), len(new)))


def _lines(text: str) -> list[str]:
    """With their ends. `splitlines` would also break at form feeds and the like, which an editor does not."""
    *whole, last = text.split("\n")
    return [line + "\n" for line in whole] + ([last] if last else [])


def _places(hunk: list[Any]) -> Iterator[tuple[str, int]]:
    for tag, old_start, old_end, new_start, new_end in hunk:
        if tag != "equal":
            yield from (("removed", index) for index in range(old_start, old_end))
        yield from (("same" if tag == "equal" else "added", index) for index in range(new_start, new_end))


def _fitted(line: str) -> str:
    line = line.rstrip("\r\n")
    return values.printable(line[:MAX_WIDTH]) + ("…" if len(line) > MAX_WIDTH else "")
