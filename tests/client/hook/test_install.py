import json

import pytest

from tests.client.hook.laptop import Laptop
from tests.support import manual

THEIRS = {
    "model": "größer",
    "hooks": {"PreToolUse": [{"matcher": "Bash", "hooks": [{"type": "command", "command": "./guard.sh"}]}]},
}


def test_installing_twice_adds_one_hook_and_uninstalling_leaves_what_was_there(laptop, server, project):
    laptop.settings.parent.mkdir()
    laptop.settings.write_text(json.dumps(THEIRS))
    laptop.install(server.url, project.keys["agent"])
    first = laptop.settings.read_text(), laptop.config.read_text()
    assert laptop.run("install").returncode == 0
    assert (laptop.settings.read_text(), laptop.config.read_text()) == first
    theirs, ours = json.loads(first[0])["hooks"]["PreToolUse"]
    assert theirs == THEIRS["hooks"]["PreToolUse"][0]
    assert ours["hooks"][0]["timeout"] == 10
    assert laptop.run("uninstall").returncode == 0
    assert json.loads(laptop.settings.read_text()) == THEIRS


def test_a_shared_file_gets_nothing_of_one_machine_and_each_has_its_own_agent(tmp_path, server, project):
    laptops = [Laptop(tmp_path / name) for name in "ab"]
    for laptop in laptops:
        laptop.install(server.url, project.keys["agent"], "--scope", "project")
        assert laptop.config.stat().st_mode & 0o777 == 0o600
    (shared,) = {(laptop.work / ".claude" / "settings.json").read_text() for laptop in laptops}
    assert project.keys["agent"] not in shared
    assert "/" not in shared
    assert len({json.loads(laptop.config.read_text())["agent"] for laptop in laptops}) == 2


def test_a_key_that_cannot_write_or_a_broken_file_installs_nothing(laptop, server, project):
    for key in ("wrong", project.keys["viewer"]):
        assert "Nothing was installed" in laptop.run("install", "--url", server.url, "--key", key).stderr
    assert not laptop.settings.exists()
    laptop.settings.parent.mkdir()
    laptop.settings.write_text('{"model": ')
    done = laptop.run("install", "--url", server.url, "--key", project.keys["agent"])
    assert (done.returncode, "is not JSON" in done.stderr) == (1, True)
    assert laptop.settings.read_text() == '{"model": '
    assert not laptop.config.exists()


@pytest.mark.parametrize(
    ("sent", "cause"),
    [
        ("{", "as JSON"),
        ('{"hook_event_name": "PreToolUse", "session_id": "r"}', "`tool_name`"),
        ('{"hook_event_name": "Stop", "session_id": "r"}', "afterlog-hook install"),
    ],
)
def test_an_event_that_cannot_be_recorded_says_why_and_does_not_block_the_call(laptop, sent, cause):
    done = laptop.run(stdin=sent)
    assert (done.returncode, done.stdout) == (1, "")
    assert cause in done.stderr


@manual.runs("docs/how-to/claude-code.md", "sh")
def test_the_manuals_snippet_works_as_pasted(snippets, laptop, server, project, ledger):
    laptop.env |= {"AFTERLOG_URL": server.url, "AFTERLOG_KEY": project.keys["agent"]}
    done = laptop.shell(["sh", "-euc", "".join(snippets["sh"])])
    assert done.returncode == 0, done.stderr
    laptop.begin("a", "mcp__crm__get_customer", id="cus_81")
    assert laptop.run("flush").returncode == 0
    assert [(step["state"], step["effect"]) for step in ledger.steps()] == [("running", "read")]


@pytest.mark.parametrize(
    ("printed", "cause"), [("2.1.100 (Claude Code)", "deny rules"), ("1.9.999", "deny rules"), ("", "--claude-version")]
)
@pytest.mark.extended
def test_a_claude_code_that_might_ignore_its_settings_gets_nothing(laptop, server, project, printed, cause):
    laptop.has_claude(printed)
    done = laptop.run("install", "--url", server.url, "--key", project.keys["agent"])
    assert (done.returncode, cause in done.stderr) == (1, True)
    assert not laptop.settings.exists()
    assert not laptop.config.exists()


@pytest.mark.extended
def test_only_the_events_that_claude_code_has_are_installed(laptop, server, project):
    def later_events(*more):
        laptop.install(server.url, project.keys["agent"], *more)
        return json.loads(laptop.settings.read_text())["hooks"].keys() & {"PostToolBatch", "Interrupt"}

    assert later_events() == {"PostToolBatch", "Interrupt"}
    assert later_events("--claude-version", "2.1.118") == {"PostToolBatch"}
    laptop.has_claude("2.1.101 (Claude Code)")
    assert later_events() == set()
