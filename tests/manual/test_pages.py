"""The pages agree with each other, and with the code."""

import re

from ledger.core.enums import State, Status
from tests.support import manual
from tests.support.manual import ROOT

PAGES = [*ROOT.glob("*.md"), *ROOT.glob("client/*.md"), *ROOT.glob("docs/**/*.md")]
SOURCE = ("afterlog", "benchmarks", "client", "dashboard", "ingest", "ledger", "scripts", "templates", "tests")


def prose(page):
    return manual.FENCE.sub("", page.read_text())


def links(page):
    """Each relative link, as the file that it leads to and its anchor."""
    for target in re.findall(r"\]\((?!https?:|mailto:)([^)\s]+)\)", re.sub(r"`[^`\n]*`", "", prose(page))):
        path, _, anchor = target.partition("#")
        yield (page.parent / path).resolve() if path else page, anchor


def anchors(page):
    """As GitHub makes them from the headings."""
    headings = re.findall(r"^#+ (.+)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_every_link_leads_to_a_file_and_a_heading_that_exist():
    broken = [
        f"{page.relative_to(ROOT)} links to {file.name}#{anchor}"
        for page in PAGES
        for file, anchor in links(page)
        if not file.exists() or (anchor and anchor not in anchors(file))
    ]
    assert broken == []


def test_the_index_lists_every_page():
    index = ROOT / "docs/README.md"
    assert set(ROOT.glob("docs/**/*.md")) - {file for file, _ in links(index)} == {index}


def test_every_page_that_the_source_names_exists():
    files = [path for folder in SOURCE for kind in ("py", "html", "md") for path in ROOT.glob(f"{folder}/**/*.{kind}")]
    files += [*ROOT.glob("*.toml"), *ROOT.glob("*.yaml"), ROOT / "Makefile", ROOT / "Dockerfile"]
    named = {name for file in files for name in re.findall(r"\bdocs/[\w/-]+\.md", file.read_text())}
    assert [name for name in named if not (ROOT / name).exists()] == []


def test_every_file_that_contributors_are_sent_to_exists():
    named = re.findall(rf"`((?:{'|'.join(SOURCE)}|docs|static)/[\w/.-]*)`", manual.page("CONTRIBUTING.md"))
    assert len(named) > 50
    assert [name for name in named if not (ROOT / name).exists()] == []


def test_the_diagrams_show_every_state_and_no_other():
    for name, states in (("docs/concepts/steps.md", State), ("docs/concepts/runs.md", Status)):
        arrows = re.findall(r"(\S+) --> (\w+)", "".join(manual.fenced(manual.page(name), "mermaid")))
        assert {state for arrow in arrows for state in arrow} == {"[*]", *states}


def test_every_setting_is_listed_once():
    read = set(re.findall(r'environment\.\w+\("(\w+)"', manual.page("afterlog/settings.py")))
    pages = manual.page("docs/reference/settings.md") + manual.page("docs/reference/limits.md")
    provider = {f"AFTERLOG_OIDC_{part}" for part in ("ISSUER", "CLIENT_ID", "CLIENT_SECRET", "NAME")}
    listed = re.findall(r"^\| `([A-Z_]+)`", pages, re.MULTILINE)
    assert sorted(listed) == sorted(read - {"AFTERLOG_OIDC"} | provider | {"AFTERLOG_HOME"})


def test_every_command_is_listed():
    commands = {path.stem for path in ROOT.glob("afterlog/management/commands/[a-z]*.py")}
    assert commands <= set(re.findall(r"^\| `(\w+)", manual.page("docs/reference/commands.md"), re.MULTILINE))
