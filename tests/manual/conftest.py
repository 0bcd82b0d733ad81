import pytest

from tests.manual.terminal import Terminal


@pytest.fixture
def project(server):
    return server.new_project()


@pytest.fixture
def terminal(server, project, tmp_path):
    """Set up as the manual asks: with the server's address, and an agent's key."""
    env = server.env | {"AFTERLOG_URL": server.url, "AFTERLOG_KEY": project.keys["agent"]}
    return Terminal(tmp_path, env, project.name)


@pytest.fixture
def serverless_terminal(migrated_database_env, installation, tmp_path):
    """No worker runs, so nothing is sent to the addresses that a snippet registers."""
    return Terminal(tmp_path, installation.env | migrated_database_env(installation.home))
