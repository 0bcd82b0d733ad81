import tarfile
from email import message_from_bytes
from zipfile import ZipFile

import pytest

from tests.packages.environments import ROOT

FOLDERS = {
    "afterlog": ("afterlog/", "dashboard/", "ingest/", "ledger/", "static/", "templates/", "client/afterlog_client/"),
    "afterlog_client": ("client/afterlog_client/",),
}
PROJECTS = {"afterlog": ROOT, "afterlog_client": ROOT / "client"}


@pytest.mark.parametrize("package", FOLDERS)
def test_a_wheel_holds_its_sources_and_nothing_else(package, wheels, sources):
    with ZipFile(wheels[package]) as wheel:
        held = {name for name in wheel.namelist() if ".dist-info/" not in name}
    assert held == {name.removeprefix("client/") for name in sources if name.startswith(FOLDERS[package])}
    assert "afterlog_client/py.typed" in held


@pytest.mark.parametrize("package", PROJECTS)
def test_a_wheel_has_the_licence_and_its_readme(package, wheels):
    with ZipFile(wheels[package]) as wheel:
        about = {name.partition(".dist-info/")[2]: wheel.read(name) for name in wheel.namelist()}
    metadata = message_from_bytes(about["METADATA"])
    assert about["licenses/LICENSE"] == (ROOT / "LICENSE").read_bytes()
    assert metadata["License-Expression"] == "MIT"
    assert metadata.get_payload(decode=True) == (PROJECTS[package] / "README.md").read_bytes()


@pytest.mark.parametrize("package", PROJECTS)
def test_an_sdist_holds_no_tests_and_nothing_that_git_ignores(package, dist, sources):
    with tarfile.open(next(dist.glob(f"{package}-*.tar.gz"))) as sdist:
        held = {name.partition("/")[2] for name in sdist.getnames()} - {"PKG-INFO", ".gitignore"}
    assert {str((PROJECTS[package] / name).relative_to(ROOT)) for name in held} <= sources
    assert [name for name in held if name.startswith("tests/")] == []


def test_the_server_and_the_client_have_one_version(wheels):
    assert len({wheel.name.split("-")[1] for wheel in wheels.values()}) == 1
