"""The pages under docs/, and the snippets in them."""

import re
from pathlib import Path

DOCS = Path(__file__).parents[2] / "docs"


def page(name):
    return (DOCS / name).read_text()


def fenced(markdown, language):
    return re.findall(rf"```{language}\n(.*?)```", markdown, re.DOTALL)


def snippets(name, language):
    found = fenced(page(name), language)
    assert found, f"{name} has no {language} snippet"
    return found


def script(name, language):
    """All of a page's snippets in that language, to be run as one."""
    return "\n".join(snippets(name, language))
