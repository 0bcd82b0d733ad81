"""The Dockerfile and compose.yaml agree with the real commands and settings. No container is built or run."""

import json
import os
import re
import secrets
import subprocess
import sys
import tomllib
from pathlib import Path

import yaml
from django.core.management import load_command_class

from tests.support.backend import free_port

ROOT = Path(__file__).parents[1]
DOCKERFILE = (ROOT / "Dockerfile").read_text()
COMPOSE = (ROOT / "compose.yaml").read_text()
SERVICES = yaml.safe_load(COMPOSE)["services"]
OURS = {name: service for name, service in SERVICES.items() if "build" in service}
PYPROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())
SECRETS = {"AFTERLOG_SECRET_KEY", "AFTERLOG_SEAL_KEYS", "POSTGRES_PASSWORD", "REDIS_PASSWORD"}


def instruction(start):
    return json.loads(re.search(rf"^{start} (\[.*\])$", DOCKERFILE, re.MULTILINE)[1])


def parsed(name, *arguments):
    return load_command_class("afterlog", name).create_parser("afterlog", name).parse_args(arguments)


def test_the_commands_exist_and_listen_where_the_port_is_published():
    assert instruction("ENTRYPOINT")[0] in PYPROJECT["project"]["scripts"]
    assert [service["command"][0] for service in OURS.values()] == list(OURS) == ["web", "worker", "beat"]
    options = {name: parsed(*service["command"]) for name, service in OURS.items()}
    for web in (options["web"], parsed(*instruction("CMD"))):
        assert web.host == "0.0.0.0"
        assert f"\nEXPOSE {web.port}\n" in DOCKERFILE
        assert OURS["web"]["ports"][0].endswith(f":{web.port}")
        assert f", {web.port})" in instruction(" +CMD")[-1]


def test_every_secret_is_required_and_all_services_share_them():
    uses = [use for use in re.findall(r"\$\{(\w+)(:?.)", COMPOSE) if use[0] != "AFTERLOG_URL"]
    assert set(uses) == {(name, ":?") for name in SECRETS}
    assert OURS["web"]["environment"] == OURS["worker"]["environment"] == OURS["beat"]["environment"]
    assert [name for name, service in SERVICES.items() if "ports" in service] == ["web"]


def test_the_settings_take_the_environment_that_compose_gives(tmp_path):
    made = {name: secrets.token_hex(32) for name in SECRETS}
    given = {
        name: re.sub(r"\$\{(\w+):.(.*?)\}", lambda use: made.get(use[1], use[2]), value)
        for name, value in OURS["web"]["environment"].items()
    }
    show = "import json, afterlog.settings as s; print(json.dumps(vars(s), default=str))"
    env = given | {"AFTERLOG_HOME": str(tmp_path), "PATH": os.defpath}
    settings = json.loads(subprocess.check_output([sys.executable, "-c", show], env=env, cwd=ROOT))

    database, postgres = settings["DATABASES"]["default"], SERVICES["postgres"]["environment"]
    assert [database[part] for part in ("HOST", "USER", "NAME", "PASSWORD")] == [
        "postgres",
        postgres["POSTGRES_USER"],
        postgres["POSTGRES_DB"],
        made["POSTGRES_PASSWORD"],
    ]
    assert settings["CELERY_BROKER_URL"] == f"redis://:{made['REDIS_PASSWORD']}@redis:6379/0"
    assert settings["SECRET_KEY"] == made["AFTERLOG_SECRET_KEY"]
    assert settings["AFTERLOG_SEAL_KEYS"] == [made["AFTERLOG_SEAL_KEYS"]]
    assert settings["AFTERLOG_SHUTDOWN_TIMEOUT"] < int(OURS["web"]["stop_grace_period"].removesuffix("s"))


def test_the_health_check_passes_only_where_a_server_answers(server):
    def passes(port):
        code = instruction(" +CMD")[-1].replace("8000", str(port))
        return subprocess.run([sys.executable, "-c", code], capture_output=True, check=False).returncode == 0

    assert passes(server.url.rpartition(":")[2])
    assert not passes(free_port())


def test_the_build_gets_what_it_needs_and_nothing_else():
    first, *rest = (line for line in (ROOT / ".dockerignore").read_text().splitlines() if not line.startswith("#"))
    project = PYPROJECT["project"]
    packages = PYPROJECT["tool"]["hatch"]["build"]["targets"]["wheel"]["packages"]
    assert first == "*"
    assert {line[1:] for line in rest if line.startswith("!")} == {
        *packages,
        *("LICENSE", "constraints.txt", "pyproject.toml", project["readme"]),
    }
    extras = re.search(r"--constraint constraints.txt '\.\[(.*)\]'", DOCKERFILE)[1]
    assert set(extras.split(",")) <= set(project["optional-dependencies"])
