"""The snippets that use the `afterlog` command."""

import pytest

from tests.support import manual
from tests.support.scenes import interrupted


@pytest.mark.extended
@manual.runs("docs/reference/commands.md", "sh")
def test_keys_are_made_and_revoked_and_the_state_is_checked(snippets, serverless_terminal):
    printed = serverless_terminal.sh(*snippets["sh"])
    assert [mark for mark in ("/link/", "Revoked", "No differences") if mark not in printed] == []


@manual.runs("docs/how-to/run-an-executor.md", "sh")
def test_registering_an_executor_prints_its_secret(snippets, serverless_terminal):
    serverless_terminal.sh("afterlog key create --project shop --role agent")
    assert serverless_terminal.sh(*snippets["sh"]).startswith("whsec_")


@manual.runs("docs/how-to/alerts.md", "sh")
def test_the_added_channel_is_listed(snippets, serverless_terminal):
    serverless_terminal.sh("afterlog key create --project shop --role agent")
    name = "on-call, " if "--name" in snippets["sh"][0] else ""  # The released manual gives none.
    assert f"Webhook ({name}example.com)\treminds after 15 min" in serverless_terminal.sh(*snippets["sh"])


@manual.runs("docs/how-to/teams.md", "sh")
def test_the_first_admin_gets_a_key_and_a_link(snippets, terminal, server):
    key, link = terminal.sh(*snippets["sh"]).split()
    assert key.startswith("al_")
    assert link.startswith(f"{server.url}/link/")


@manual.runs("docs/how-to/import.md", "sh")
def test_the_imported_chat_has_an_orphan(snippets, serverless_terminal):
    printed = serverless_terminal.sh(*snippets["sh"])
    assert "chat.json: 1 committed, 1 orphaned" in printed
    assert "/p/support/runs/chat-" in printed


@pytest.mark.extended
@manual.runs("docs/how-to/reports.md", "sh")
def test_reports_are_written_whose_own_commands_verify_the_run(snippets, terminal, server, project):
    interrupted(project.agent, "order-4417", "checkout")
    (terminal.folder / "seal.json").write_text(server.quick_cli("seal", "--project", project.name))

    terminal.sh(*snippets["sh"])

    assert "1 run of checkout failed" in (terminal.folder / "incident.html").read_text()
    assert "is intact" in terminal.sh(*manual.fenced((terminal.folder / "order.md").read_text(), "sh"))
