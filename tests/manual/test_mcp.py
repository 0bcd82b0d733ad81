"""The guide to the MCP proxy, with the server that it names."""

import json
import tomllib

import pytest

from afterlog_client.mcp.config import Config
from tests.client.ledger import Ledger
from tests.client.mcp.hosts import OLD, StdioHost
from tests.support import manual, npm
from tests.support.scenes import send
from tests.support.waiting import wait_for


@pytest.mark.extended
@manual.runs("docs/how-to/mcp-undos.md", "sh", "toml")
def test_the_guide_undoes_a_move_and_probes_a_folder(snippets, terminal, project, request):
    (notes := terminal.folder / "notes").mkdir()
    (npx := terminal.folder / "npx").write_text(
        f'#!/bin/sh\nshift 2\nexec node {npm.program("server-filesystem")} "$@"\n'
    )
    npx.chmod(0o755)
    terminal.env["PATH"] = f"{terminal.folder}:{terminal.env['PATH']}"
    terminal.sh(snippets["sh"][0].replace("/srv/notes", str(notes)))
    config = terminal.folder / "files.toml"
    assert tomllib.loads(snippets["toml"][0])["tools"].keys() < Config.load(config).tools.keys()
    config.write_text(snippets["toml"][0])
    (hosts_file,) = manual.editions("docs/how-to/mcp.md", "json")["today"]["json"]
    entry = json.loads(hosts_file.replace("/srv/notes", str(notes)))["mcpServers"]["files"]
    assert (entry["command"], entry["env"].keys() <= terminal.env.keys()) == ("afterlog-mcp", True)

    host = StdioHost(["--config", config, *entry["args"]], terminal.env, OLD).greet()
    request.addfinalizer(host.kill)
    host.call("write_file", path=str(notes / "a"), content="text")
    host.call("move_file", source=str(notes / "a"), destination=str(notes / "b"))
    run = Ledger(project, project.viewer.get("/runs").json["items"][0]["run"])
    wait_for(lambda: run.states() == ["committed"] * 2)
    run.decide("pause")
    run.approve("compensate")
    wait_for(lambda: run.states() == ["committed", "compensated"])
    assert [path.name for path in notes.iterdir()] == ["a"]

    for name, path in (("made", notes), ("not-made", notes / "new")):
        args = {"path": str(path)}
        step = {"run": name, "agent": "files", "step": "s", "tool": "create_directory", "args": args, "timeout": 0.01}
        send(project.agent, {"type": "intent", **step, "probe": {"tool": "get_file_info", "args": args}})
    wait_for(lambda: Ledger(project, "made").states() + Ledger(project, "not-made").states() == ["committed", "failed"])


@manual.runs("docs/reference/mcp.md", "toml")
def test_the_references_configuration_loads_and_shows_the_defaults(snippets):
    config = Config.model_validate(tomllib.loads(snippets["toml"][0]))
    assert config.tool("charge").arguments == {"order", "customer"}
    assert config.model_copy(update={"tools": {}}) == Config()
