"""The manual's pages, and the snippets in them: today's, and those of the first release, which must go on running.

A page is named by its path in the repository. The release's snippets are in tests/released/manual-1, a file for each
page. Never edit those: if one fails, mend the code.
"""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
RELEASED = ROOT / "tests/released/manual-1"
# Any other page has the same file name as it had in the release.
RELEASED_AS = {"client/README.md": "client-README", "docs/how-to/guard-tools.md": "client"}
FENCE = re.compile(r"^```(\w*)\n(.*?)^```$", re.DOTALL | re.MULTILINE)


def page(name):
    return (ROOT / name).read_text()


def fenced(markdown, language):
    return [body for kind, body in FENCE.findall(markdown) if kind == language]


def released_file(name):
    return RELEASED / f"{RELEASED_AS.get(name, Path(name).stem)}.txt"


def editions(name, *languages):
    """The page's snippets by language: today's, and the release's too if they differ."""
    today = {language: fenced(page(name), language) for language in languages}
    assert all(today.values()), f"{name} lacks a snippet in one of {languages}"
    found = {"today": today}
    if released_file(name).exists():
        released = {language: fenced(released_file(name).read_text(), language) for language in languages}
        if released != today and any(released.values()):
            found["released"] = released
    return found


def runs(name, *languages):
    """Decorates a test that takes `snippets`, and runs it for each of the page's editions."""
    found = editions(name, *languages)
    return pytest.mark.parametrize("snippets", found.values(), ids=list(found))
