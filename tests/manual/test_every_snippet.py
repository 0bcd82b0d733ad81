"""No snippet is passed over: a test runs it, or it is named here with the reason why none can."""

import hashlib
import re
from pathlib import Path

from tests.support import manual

INDEX = "installs from a package index, which only `make packages` may use; that makes the same install"
DOCKER = "needs Docker; tests/test_containers.py holds the two files to the real commands and settings"
PROMETHEUS = "is configuration for Prometheus; test_metrics.py checks the names of the metrics"
BENCHMARK = "is a benchmark, which takes minutes and needs an idle machine"

# By how the snippet begins.
NOT_RUN = {
    "$ make demo ": "would start this suite again; tests/afterlog/demo runs the demo",
    "$ python3 -m venv .venv": INDEX,
    "$ pip install --constraint": "installs from a package index; `make test-all` runs on those extras and versions",
    "python -m venv /tmp/alone": INDEX,
    "$ . .venv/bin/activate": "only opens the terminal that the tutorial's test is given",
    "[Unit]": "is a systemd unit",
    "$ touch .env": DOCKER,
    "$ docker build": DOCKER,
    "scrape_configs:": PROMETHEUS,
    "groups:": PROMETHEUS,
    "Project shop FAILED verification.": "is printed output, for a ledger that has been tampered with",
    "stateDiagram-v2": "is a diagram; test_pages.py checks its states",
    "flowchart TD": "is a diagram; import-linter holds the code to it",
    "make bench": BENCHMARK,
    "make differential": "takes an hour; tests/differential runs its short form",
    "make chaos": "takes ten minutes; tests/chaos runs its short form",
    "python scripts/bench_": BENCHMARK,
}
RELEASED_SHA256 = "a3822088a8d6e9a93668170dd70804b51d165896c804deb7efa241d6b3a3f700"


def snippets_that_tests_run():
    """The files and languages that tests ask `manual.runs` or `manual.editions` for."""
    for test in manual.ROOT.glob("tests/**/test_*.py"):
        for arguments in re.findall(r'manual\.(?:runs|editions)\(\s*("[^)]+)\)', test.read_text()):
            name, *languages = re.findall(r'"([^"]+)"', arguments)
            for file in (manual.ROOT / name, manual.released_file(name)):
                yield from ((file, language) for language in languages)


def untested():
    pages = [manual.ROOT / "README.md", manual.ROOT / "client/README.md", *manual.ROOT.glob("docs/**/*.md")]
    covered = set(snippets_that_tests_run())
    return [
        (file.relative_to(manual.ROOT), body)
        for file in (*pages, *manual.RELEASED.iterdir())
        for language, body in manual.FENCE.findall(file.read_text())
        if (file, language) not in covered
    ]


def test_every_snippet_is_run_or_has_a_reason_not_to_be():
    assert [(file, body) for file, body in untested() if not body.startswith(tuple(NOT_RUN))] == []


def test_every_reason_is_still_needed():
    bodies = [body for _, body in untested()]
    assert [start for start in NOT_RUN if not any(body.startswith(start) for body in bodies)] == []


def test_the_make_targets_in_snippets_that_are_not_run_exist():
    named = {target for _, body in untested() for target in re.findall(r"\bmake ([\w-]+)", body)}
    assert named <= set(re.findall(r"^([\w-]+):", manual.page("Makefile"), re.MULTILINE))


def test_the_benchmarks_in_snippets_that_are_not_run_exist():
    named = {name for _, body in untested() for name in re.findall(r"scripts/bench_\w+\.py", body)}
    assert named == {f"scripts/{path.name}" for path in manual.ROOT.glob("scripts/bench_*.py")}


def test_the_released_snippets_have_not_been_edited():
    content = b"".join(map(Path.read_bytes, sorted(manual.RELEASED.iterdir())))
    assert hashlib.sha256(content).hexdigest() == RELEASED_SHA256
