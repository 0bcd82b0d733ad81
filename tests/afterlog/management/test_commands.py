"""The commands that configure Afterlog: in this process where that is enough, else as a user runs them."""

import io
import re
import stat
import subprocess
import sys
from pathlib import Path

import pytest
from django.core.management import CommandError, call_command

from ledger.accounts import api_keys, users
from ledger.delivery import executors
from ledger.models.projects import Key, Member, Project
from tests.support.backend import free_port
from tests.support.server import Installation


@pytest.fixture
def afterlog(db):
    return lambda line: call_command(*line.split(), stdout=io.StringIO())


def test_help_lists_the_products_commands_and_manage_py_is_the_same_command(tmp_path):
    installation = Installation(tmp_path, {})
    text = installation.cli("--help")
    assert {"up", "demo", "key", "user", "executor", "import", "rebuild"} <= set(
        re.findall(r"^  (\w+)  ", text, re.MULTILINE)
    )
    manage = [sys.executable, Path(__file__).parents[3] / "manage.py", "--help"]
    assert subprocess.check_output(manage, env=installation.env, text=True).strip() == text


@pytest.mark.extended
def test_commands_started_together_on_a_new_data_folder_all_succeed(installation):
    started = [installation.spawn("key", "create", "--project", "shop", "--role", "admin") for _ in range(3)]
    printed = [process.communicate() for process in started]
    assert [errors for _, errors in printed] == ["", "", ""]
    assert len({key for key, _ in printed if re.fullmatch(r"al_\w+\n", key)}) == 3
    assert stat.S_IMODE(installation.home.stat().st_mode) == 0o700
    assert stat.S_IMODE((installation.home / "secret").stat().st_mode) == 0o600
    assert "No differences" in installation.cli("rebuild", "--check")


def test_key_create_makes_the_project_and_the_user(afterlog):
    key = api_keys.authenticate(afterlog("key create --project shop --role operator --user oncall"))
    assert (key.project.slug, key.role, key.actor) == ("shop", "operator", "oncall")
    assert Member.objects.get(user=key.user, project=key.project).role == "operator"


def test_key_revoke_ends_a_key_by_its_prefix(afterlog):
    token = afterlog("key create --project shop --role agent")
    assert afterlog(f"key revoke {token[:12]}") == f"Revoked the agent key {token[:12]} of project shop."
    assert api_keys.authenticate(token) is None


def test_user_link_prints_an_address_that_signs_the_user_in(afterlog):
    afterlog("key create --project shop --role viewer --user auditor")
    base, token = afterlog("user link --user auditor").split("/link/")
    assert base == "http://127.0.0.1:8000"
    assert users.redeem_link(token).username == "auditor"


def test_executor_add_prints_the_secret_alone(afterlog):
    secret = afterlog("executor add --project shop --agent * --url http://127.0.0.1:9000/undo")
    assert executors.find(Project.objects.get(slug="shop"), "checkout").secret == secret


@pytest.mark.parametrize(
    ("line", "complaint"),
    [
        ("key create --project a/b --role agent", "A project's name"),
        ("key create --project shop --role viewer --user a:b", "A user's name"),
        ("key create --project shop --role agent --user oncall", "belongs to no user"),
        ("key create --project shop --role boss", "invalid choice"),
        ("key revoke al_000000000", "No key matches"),
        ("user link --user nobody", "no user 'nobody'"),
        ("executor add --project shop --agent a --url localhost:9000", "https://HOST/PATH"),
    ],
)
def test_a_refused_command_says_why_and_leaves_nothing_behind(afterlog, line, complaint):
    with pytest.raises(CommandError, match=complaint):
        afterlog(line)
    assert not Project.objects.exists()
    assert not Key.objects.exists()


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("AFTERLOG_MAX_BODY", "16MB"),
        ("AFTERLOG_ACTION_LEASE", "0"),
        ("AFTERLOG_URL", "afterlog.example.com"),
        ("AFTERLOG_ALLOWED_NETWORKS", "intranet"),
        ("AFTERLOG_HOME", "/dev/null/home"),
        ("DATABASE_URL", "mysql://127.0.0.1/afterlog"),
        ("CELERY_BROKER_URL", "127.0.0.1:6379"),
    ],
)
def test_a_bad_setting_is_named_in_one_line(tmp_path, name, value):
    done = Installation(tmp_path, {name: value}).run("rebuild")
    [line] = done.stderr.splitlines()
    assert done.returncode == 1
    assert name in line


def test_a_database_that_does_not_answer_is_reported_in_one_line(tmp_path):
    url = f"postgres://afterlog:swordfish@127.0.0.1:{free_port()}/ledger"
    done = Installation(tmp_path, {"DATABASE_URL": url}).run("rebuild")
    [line] = done.stderr.splitlines()
    assert (done.returncode, done.stdout) == (1, "")
    assert line.startswith("afterlog rebuild: Cannot use the database ledger")
    assert "swordfish" not in line


@pytest.mark.extended
def test_rebuild_check_fails_on_altered_state_and_rebuild_mends_it(installation):
    installation.cli("key", "create", "--project", "shop", "--role", "agent")
    installation.cli("shell", "-c", "from ledger.models import Run; Run.objects.update(title='altered')")
    done = installation.run("rebuild", "--check")
    assert done.returncode == 1
    assert "title" in done.stdout
    assert "Rebuilt" in installation.cli("rebuild")
    assert "No differences" in installation.cli("rebuild", "--check")
