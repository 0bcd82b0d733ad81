"""Fixtures for the whole suite.

It runs on SQLite and the filesystem transport. With TEST_BACKEND=postgres, the tests that use a database or a server
run on PostgreSQL and Redis, which are started here. In-process tests use `db`, and seldom `transactional_db`: that one
ends by emptying the tables, which the ledger's triggers refuse.
"""

import gc
import os
import shutil
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest

from tests.support import backend
from tests.support.chromium import find_chromium
from tests.support.server import Installation, Server

BACKEND_FIXTURES = {"db", "django_db_setup", "database_env"}
LIVE_SERVERS = pytest.StashKey[list]()
WITH_PROCESSES = pytest.StashKey[set]()


def pytest_configure():
    if backend.ON_POSTGRES and (missing := backend.missing_for_postgres()):
        raise pytest.UsageError(f"TEST_BACKEND=postgres needs {' and '.join(missing)}, which `.ci/run` installs.")


def pytest_report_header():
    return "backend: " + ("PostgreSQL and Redis" if backend.ON_POSTGRES else "SQLite and the filesystem transport")


def _runs_on_this_backend(item):
    """Every test runs on at least one: the SQLite pass leaves out only what the PostgreSQL pass always takes."""
    if item.get_closest_marker("postgres_only"):
        return backend.ON_POSTGRES
    if not backend.ON_POSTGRES:
        return True
    uses_database = BACKEND_FIXTURES & {*item.fixturenames} or item.get_closest_marker("django_db")
    return uses_database and not item.get_closest_marker("sqlite_only")


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(config, items):
    wanted = {item for item in items if _runs_on_this_backend(item)}
    config.hook.pytest_deselected(items=[item for item in items if item not in wanted])
    items[:] = [item for item in items if item in wanted]
    # Files that start processes go first. The short ones that follow keep every worker busy to the end.
    config.stash[WITH_PROCESSES] = {item.path for item in items if "database_env" in item.fixturenames}
    items.sort(key=lambda item: item.path not in config.stash[WITH_PROCESSES])


def pytest_runtest_setup(item):
    """Once the files that use it are done, the shared server would only take CPU time from the rest."""
    if item.path not in item.config.stash[WITH_PROCESSES]:
        for server in item.config.stash.get(LIVE_SERVERS, []):
            server.stop_service()


def pytest_collection_finish():
    gc.freeze()  # or every full collection would look through all that has been imported


def _forbid_skip_in_ci(report):
    if report.skipped and os.environ.get("CI") == "true":
        reason = vars(report).pop("wasxfail", None) or report.longrepr
        report.outcome, report.longrepr = "failed", f"Nothing may be skipped in CI: {reason}"
    return report


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = _forbid_skip_in_ci((yield))
    if report.failed:
        for server in item.config.stash.get(LIVE_SERVERS, []):
            report.sections.append((f"End of the log of {server.url}", server.output[-4000:]))
    return report


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return _forbid_skip_in_ci((yield))


@pytest.fixture(scope="session")
def postgres():
    service = backend.Postgres()
    yield service
    service.close()


@pytest.fixture(scope="session")
def django_db_modify_db_settings(request):
    if backend.ON_POSTGRES:
        from django.conf import settings

        settings.DATABASES["default"]["PORT"] = request.getfixturevalue("postgres").port


@pytest.fixture(scope="session")
def database_env(request):
    """Makes the environment for one more empty database."""
    if not backend.ON_POSTGRES:
        return dict
    service = request.getfixturevalue("postgres")
    return lambda: {"DATABASE_URL": service.new_database()}


@pytest.fixture(scope="session")
def migrated_database_env(request, tmp_path_factory, database_env):
    """Makes the environment for one more copy of a migrated database: `migrated_database_env(data_folder)`."""
    template = Installation(tmp_path_factory.mktemp("template") / "home", database_env())
    template.cli("migrate")
    service = request.getfixturevalue("postgres") if backend.ON_POSTGRES else None

    def copy(home):
        if service:
            return {"DATABASE_URL": service.new_database(copy_of=template.env["DATABASE_URL"])}
        home.mkdir(mode=0o700)
        shutil.copy(template.home / "afterlog.sqlite3", home)
        return {}

    return copy


@pytest.fixture
def installation(tmp_path, database_env):
    """The `afterlog` command, with a data folder that does not exist yet and no server."""
    return Installation(tmp_path / "home", database_env())


@pytest.fixture(scope="session")
def running_server(pytestconfig, tmp_path_factory, database_env, migrated_database_env):
    """A context manager for a server, to build fixtures of any scope from. It ends with `rebuild --check`.

    The server gets a copy of a migrated database. With `first_start` it gets an empty one, and no data folder.
    """

    @contextmanager
    def running(command="up", *, first_start=False, **env):
        with ExitStack() as stack:
            redis = None
            if backend.ON_POSTGRES:
                redis = backend.Redis()
                stack.callback(redis.stop)
                env = {"CELERY_BROKER_URL": redis.url} | env
            home = tmp_path_factory.mktemp("server") / "home"
            if "DATABASE_URL" not in env:
                env |= database_env() if first_start else migrated_database_env(home)
            server = Server(home, env, command, redis)
            live = pytestconfig.stash.setdefault(LIVE_SERVERS, [])
            live.append(server)
            stack.callback(live.remove, server)
            stack.callback(server.stop)
            server.start()
            yield server
            server.stop_service()
            server.quick_cli("rebuild", "--check")

    return running


@pytest.fixture(scope="session")
def server(running_server):
    """One server for all tests that leave its processes alone. Each takes a `new_project()`."""
    with running_server() as shared:
        yield shared


@pytest.fixture
def start_server(running_server):
    """Starts a server for this test alone: `start_server(command="up", first_start=False, **environment)`."""
    with ExitStack() as stack:
        yield lambda command="up", **options: stack.enter_context(running_server(command, **options))


@pytest.fixture(scope="module")
def browser():
    """Chromium. Playwright holds an event loop in this thread while it runs, so it is closed after each module."""
    from playwright.sync_api import expect, sync_playwright

    program = find_chromium()
    if program is None:
        pytest.skip("Chromium is not on PATH, and CHROMIUM does not name it")
    expect.set_options(timeout=30_000)
    with pytest.MonkeyPatch.context() as patch, sync_playwright() as playwright:
        patch.setenv("DJANGO_ALLOW_ASYNC_UNSAFE", "true")  # Django takes that loop for an async view
        chromium = playwright.chromium.launch(executable_path=program, args=["--disable-gpu", "--disable-quic"])
        yield chromium
        chromium.close()


@pytest.fixture
def page(browser):
    """A page with no cookies. An uncaught error in its scripts fails the test."""
    errors = []
    with browser.new_context(viewport={"width": 1400, "height": 900}) as context:
        context.on("weberror", lambda event: errors.append(event.error))
        yield context.new_page()
    assert not errors


@pytest.fixture(scope="session")
def shared_logs():
    """Real agents' logs, kept beside the checkout."""
    folder = Path(__file__).resolve().parents[2] / "shared" / "logs"
    if not folder.is_dir():
        pytest.skip("The sample logs are not in ../shared/logs")
    return folder
