"""A short form of `make differential`."""

import os
import subprocess
import sys

import pytest

from tests.differential import trials
from tests.differential.ledgers import OverHttp
from tests.support.manual import ROOT

extended = pytest.mark.extended


def try_seeds(kind, seeds, ledger=None):
    with trials.kit(ledger) as kit:
        endings = [ending for seed in seeds for _, _, ending in trials.try_seed(seed, kit, kind).elements()]
    assert "as bare" in endings  # Refusing everything would keep both promises.


@pytest.mark.parametrize(
    ("kind", "seeds"),
    [
        ("plain", range(10)),
        pytest.param("nodes", [12, 36], marks=extended),
        ("langchain", [10, 16, 37]),
        pytest.param("openai", [35, 100], marks=extended),
        pytest.param("plain", range(10, 150), marks=extended),
        pytest.param("nodes", [97, 337, 634, 1297], marks=extended),  # Retries and fallbacks in a node that runs again.
        pytest.param("langchain", [2675], marks=extended),  # A call that a crash left unanswered, and then a pause.
        *(pytest.param(kind, range(10), marks=extended) for kind in ("nodes", "langchain", "openai", "pydantic")),
    ],
    ids=str,
)
def test_guarded_and_crashed_programs_do_what_bare_ones_do(kind, seeds):
    try_seeds(kind, seeds)


@extended
@pytest.mark.parametrize("kind", trials.KINDS)
def test_the_same_holds_against_a_real_server(kind, server):
    try_seeds(kind, [1, 2], OverHttp(server.new_project()))


def test_it_finds_the_faults_of_the_first_releases_rule():
    command = [sys.executable, "-m", "tests.differential", "10", "--kind", "plain"]
    env = os.environ | {"PYTHONPATH": str(ROOT / "tests/released/client-1.zip")}
    done = subprocess.run(command, cwd=ROOT, env=env, capture_output=True, text=True, check=False)
    assert "The run completed, with other effects or results than bare" in done.stdout
    assert "seeds went wrong" in done.stderr
