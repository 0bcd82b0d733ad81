"""`afterlog-mcp` at a terminal, and its configuration."""

import subprocess
import tomllib

import pytest

from afterlog_client.mcp.config import Config
from afterlog_client.mcp.draft import draft
from tests.client.mcp.hosts import PROXY


def run(shop, *arguments, **env):
    command = [PROXY, *map(str, arguments)]
    return subprocess.run(
        command, env=shop.env | env, input="", capture_output=True, text=True, timeout=120, check=False
    )


@pytest.mark.extended
@pytest.mark.sqlite_only
@pytest.mark.parametrize("is_upstream", [False, True])
def test_init_drafts_a_file_that_loads_and_overwrites_none(shop, is_upstream):
    file, server = shop.folder / "draft.toml", ["--upstream", shop.upstream()] if is_upstream else ["--", *shop.command]
    assert run(shop, "init", "--config", file, *server, AFTERLOG_KEY="").returncode == 0
    effects = {name: tool.effect for name, tool in Config.load(file).tools.items()}
    assert effects == {"charge": "write", "refund": "write", "find": "read", "echo": "read"}
    assert "was left as it is" in run(shop, "init", "--config", file, *server).stderr


@pytest.mark.extended
@pytest.mark.sqlite_only
def test_serve_undoes_with_no_host(shop):
    host = shop.host()
    host.call("charge", order=1)
    host.close()
    shop.runs()[0].approve("compensate")
    serving = [PROXY, "serve", "--agent", "shop", "--config", shop.config, "--", *shop.command]
    with subprocess.Popen(serving, env=shop.env) as process:
        try:
            shop.runs()[0].reaches("compensated")
        finally:
            process.terminate()
    assert (shop.effects(), process.returncode) == (["charge 1", "refund ch_1"], 0)


@pytest.mark.extended
@pytest.mark.sqlite_only
def test_a_wrong_start_says_what_is_wrong(shop):
    for arguments, env, words in (
        (["npx", "server"], {}, "put -- before"),
        (["--", "no-such-program"], {}, "there is no program no-such-program"),
        (["--", *shop.command], {"AFTERLOG_KEY": ""}, "set AFTERLOG_URL and AFTERLOG_KEY"),
        (["--config", "absent.toml", "--", *shop.command], {}, "absent.toml"),
        (["--upstream", "http://127.0.0.1:1", "--header", "Authorization: $UNSET"], {}, "not set"),
        (["init", "--", "false"], {}, "the server has"),
    ):
        done = run(shop, *arguments, **env)
        assert (done.returncode > 0, done.stdout, words in done.stderr) == (True, "", True), done.stderr


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("[tools.a\n", "is not TOML"),
        ('[tools.a]\nkye = "x"', "tools.a.kye: Extra inputs"),
        ('[tools.a]\nmatch = "order"', "tools.a.match"),
        ('[tools.a]\nkey = "{card}"\nredact = ["card"]', "would reveal card"),
        ('[tools.a]\neffect = "read"\nundo = { tool = "b" }', "a read has no"),
        ('[tools.a]\nprobe = { tool = "b", applied_if = "x" }', "not_applied_if: Field required"),
        ('[tools.a]\nprobe = { tool = "b", applied_if = "(", not_applied_if = "y" }', "no regular expression"),
    ],
)
def test_a_wrong_configuration_is_refused_by_name(tmp_path, text, words):
    (file := tmp_path / "tools.toml").write_text(text)
    with pytest.raises(ValueError, match=words):
        Config.load(file)


def test_a_configuration_may_be_saved_on_windows(tmp_path):
    (file := tmp_path / "tools.toml").write_bytes('\ufeff[tools.a]\r\nkey = "é:{b}"\r\n'.encode())
    assert Config.load(file).tool("a").key == "é:{b}"


def test_a_servers_words_stay_text_in_a_draft():
    name = 'a"]\n[tools.b\U0001f600\x7f'
    tool = {"description": "x\n[tools.c]\0", "inputSchema": {"properties": {'p"\n': {}}}}
    assert tomllib.loads(draft({name: tool})) == {"tools": {name: {"effect": "write"}}}
