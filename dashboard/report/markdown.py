"""A report as GitHub Flavored Markdown, in which no text can become a link, an image, HTML or a table's cell."""

import re
from collections.abc import Iterator
from itertools import groupby

from dashboard.report.document import Block, Commands, Document, Facts, Paragraph, Style, Subheading, Table, Text
from dashboard.text.values import printable

# Renderers link addresses, mentions and issue numbers after they have undone escapes. Only a code span stops them.
_LINKABLE = re.compile(r"@|//|[^\s.]\.[^\W\d]|www\.|\d\.\d+\.\d|#\d|(?:mailto|xmpp):", re.IGNORECASE)
_WORD = re.compile(r"[^\s“”]+")
# An underscore between letters or digits cannot open emphasis (CommonMark 6.2), and names are full of them.
_MARKUP = re.compile(r"[\\`*\[\]<>&|~$#]|(?<![^\W_])_|_(?![^\W_])")
_OPENS_A_BLOCK = re.compile(r"^(\d*)([-+=.)])")


def render(document: Document) -> str:
    parts = [f"# {_inline(document.title)}", *map(_block, document.opening)]
    for section in document.sections:
        parts += [f"## {section.title}", *map(_block, section.blocks)]
    return "\n\n".join(parts) + "\n"


def _block(block: Block) -> str:
    match block:
        case Paragraph():
            return _OPENS_A_BLOCK.sub(r"\1\\\2", _inline(block.text))
        case Subheading():
            return f"### {_inline(block.text)}"
        case Facts():
            return "\n".join(f"- **{label}:** {_inline(value)}" for label, value in block.rows)
        case Table():
            rows = [block.head, ["---"] * len(block.head), *([_inline(c, cell=True) for c in r] for r in block.rows)]
            return "\n".join(f"| {' | '.join(row)} |" for row in rows)
        case Commands():
            fence = _fence("".join(block.lines), 3)
            return "\n".join([f"{fence}sh", *block.lines, fence])


def _inline(text: Text, *, cell: bool = False) -> str:
    parts = []
    for bold, fragments in groupby(text, lambda fragment: fragment.style is Style.STRONG):
        pieces = [piece for fragment in fragments for piece in _pieces(fragment.words, fragment.style is Style.CODE)]
        # Two code spans that touched would be read as one with backticks inside, so neighbours are joined first.
        joined = [(is_code, "".join(words for _, words in alike)) for is_code, alike in groupby(pieces, lambda p: p[0])]
        words = "".join(_code(one, cell) if is_code else _MARKUP.sub(r"\\\g<0>", one) for is_code, one in joined)
        parts.append(f"**{words}**" if bold else words)
    return "".join(parts).strip()


def _pieces(words: str, is_code: bool) -> Iterator[tuple[bool, str]]:
    """Each with whether it must be a code span. None is empty."""
    words = re.sub(r"\s+", " ", printable(words))
    done = 0
    for word in () if is_code else _WORD.finditer(words):
        if _LINKABLE.search(word[0]):
            if word.start() > done:
                yield False, words[done : word.start()]
            bare = word[0].rstrip(".,;:")
            yield True, bare
            done = word.start() + len(bare)
    if words[done:]:
        yield is_code, words[done:]


def _code(words: str, cell: bool) -> str:
    if cell:
        # A pipe ends a cell even inside a code span. Renderers disagree about one that follows a backslash.
        words = words.replace("\\|", "\\\\u007c").replace("|", "\\|")
    fence, pad = _fence(words, 1), " " if "`" in words else ""
    return f"{fence}{pad}{words}{pad}{fence}"


def _fence(words: str, least: int) -> str:
    return "`" * max([least, *(len(ticks) + 1 for ticks in re.findall("`+", words))])
