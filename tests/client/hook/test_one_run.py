"""A session that is both hooked and imported."""

import subprocess

import pytest

from tests.client.hook.laptop import PROGRAM
from tests.client.ledger import Ledger
from tests.support.logs import lines, returns, uses
from tests.support.waiting import wait_for

TRANSCRIPT = [
    *(uses("m1", "push", "Bash", session="r"), returns("push", "Pushed", session="r")),
    *(uses("m2", "make", "Bash", session="r"), returns("make", "Exit code 2", error=True, session="r")),
]


@pytest.fixture
def take(server, project, tmp_path):
    def take():
        (tmp_path / "r.jsonl").write_bytes(lines(TRANSCRIPT))
        server.quick_cli("import", "--project", project.name, str(tmp_path / "r.jsonl"))

    return take


def runs(project):
    return sorted(run["run"] for run in project.viewer.get("/runs").json["items"])


@pytest.mark.extended
@pytest.mark.parametrize("order", ["hook first", "import first"])
def test_each_call_is_one_step_of_one_run(claude, project, ledger, take, order):
    def hook():
        claude.fire("PostToolUse", **claude.begin("push", "Bash", command="git push"), tool_response={"stdout": ""})
        claude.fire("PostToolUseFailure", **claude.begin("make", "Bash", command="make"), error="Exit code 2")
        claude.fire("Stop")
        wait_for(lambda: not claude.waiting())

    for record in (hook, take) if order == "hook first" else (take, hook):
        record()

    assert runs(project) == ["claude-r"]
    assert [(step["state"], step["try"], step["flags"]) for step in ledger.steps()] == [
        ("committed", 1, []),
        ("failed", 1, []),
    ]
    assert (ledger.run()["status"], ledger.run()["usage"]["tokens"]) == ("idle", 220)
    assert claude.run("flush").stdout == "No event is waiting.\n"


@pytest.mark.extended
def test_an_imported_session_that_goes_on_under_the_hook_can_be_undone(claude, ledger, take):
    take()
    claude.edit("a", "Write", claude.work / "a", b"a", content="a")
    claude.fire("Stop")
    wait_for(lambda: not claude.waiting())
    with subprocess.Popen([PROGRAM, "serve"], env=claude.env) as executor:
        try:
            ledger.approve("compensate")
            wait_for(lambda: ledger.states() == ["committed", "failed", "compensated"])
        finally:
            executor.terminate()
    assert not (claude.work / "a").exists()


@pytest.mark.extended
def test_a_bound_key_goes_on_beside_an_imported_run(laptop, server, project, take):
    take()
    laptop.install(server.url, project.bound("laptop").key, "--agent", "laptop")
    laptop.fire("PostToolUse", **laptop.begin("later", "Bash", command="ls"), tool_response={})
    wait_for(lambda: not laptop.waiting())
    assert (runs(project), Ledger(project, "r").states()) == (["claude-r", "r"], ["committed"])
