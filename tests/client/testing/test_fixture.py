"""The fixture is tried as a user has it: by another pytest, in a folder of its own."""

import os
import subprocess
import sys

import pytest

from tests.support import manual

MORE = """
import asyncio
import pytest
from afterlog_client import Rejected
from shop import charge, fulfil, log


def test_the_project_is_empty_and_the_environment_is_ignored(ledger):
    with pytest.raises(LookupError, match="0 runs"):
        ledger.status()


@pytest.mark.parametrize(
    ("when", "state"),
    [({"before": "charge"}, "orphaned"), ({"after": "charge", "receipt": True}, "committed")],
)
def test_the_moment_can_be_chosen(ledger, when, state):
    with ledger.crash(**when):
        fulfil("7")
    assert (ledger.states()[-1], ledger.status()) == (("charge", state), "interrupted")


def test_a_crash_that_never_came_fails_the_test(ledger):
    with pytest.raises(AssertionError, match="call 2 of charge"), ledger.crash(after="charge", call=2):
        fulfil("7")


def test_a_step_in_doubt_blocks_the_resume(ledger):
    with ledger.crash(after="charge"):
        fulfil("7")
    with pytest.raises(Rejected, match="blocked"):
        ledger.resume()


def test_an_agent_in_a_task_group_is_crashed_and_does_not_tidy_up(ledger):
    async def agent():
        async with log.run("r"):
            try:
                async with asyncio.TaskGroup() as tasks:
                    tasks.create_task(asyncio.to_thread(charge, "7"))
            finally:
                charge("8")

    with ledger.crash(after="charge"):
        asyncio.run(agent())
    assert ledger.states() == [("charge", "orphaned")]
"""


@manual.runs("docs/how-to/test-an-agent.md", "python", "sh")
@pytest.mark.extended
def test_the_guides_tests_pass_and_so_does_its_agent_with_afterlog_off(snippets, tmp_path):
    for name, source in zip(("shop.py", "test_shop.py", "test_more.py"), (*snippets["python"], MORE), strict=True):
        (tmp_path / name).write_text(source)
    env = {name: value for name, value in os.environ.items() if not name.startswith(("PYTEST", "DJANGO", "AFTERLOG"))}
    env |= {"PATH": f"{sys.prefix}/bin:{env['PATH']}", "DATABASE_URL": "postgresql://127.0.0.1:1/none"}
    env["PYTEST_ADDOPTS"] = "-p no:langsmith_plugin -p no:schemathesis -p no:django -p no:hypothesispytest"

    tested, off = (
        subprocess.run(["sh", "-euc", script], cwd=tmp_path, env=env, capture_output=True, text=True, check=False)
        for script in snippets["sh"]
    )

    assert "8 passed" in tested.stdout, tested.stdout + tested.stderr
    assert (off.stdout, off.stderr.count("AFTERLOG_MODE is off")) == ("['7'] ['7']\n", 1)
