import shutil

import pytest

from tests.packages.environments import ROOT, run, uv


@pytest.fixture(scope="session")
def sources():
    """The checkout's files, committed or not, less those that git ignores."""
    listed = run("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=ROOT).split("\0")
    return {name for name in listed if (ROOT / name).is_file()}


@pytest.fixture(scope="session")
def dist(tmp_path_factory):
    """uv builds each sdist, and then the wheel from that. It starts from the real checkout, caches and all."""
    folder = tmp_path_factory.mktemp("dist")
    for project in (ROOT, ROOT / "client"):
        uv("build", project, "--out-dir", folder)
    return folder


@pytest.fixture(scope="session")
def wheels(dist):
    return {wheel.name.partition("-")[0]: wheel for wheel in dist.glob("*.whl")}


@pytest.fixture(scope="session")
def git_url(tmp_path_factory, sources):
    """A repository of its own, since the checkout's URL would give the last commit and not the work in hand."""
    folder = tmp_path_factory.mktemp("repository")
    for name in sources:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, folder / name)
    git = ("git", "-C", folder, "-c", "user.name=test", "-c", "user.email=test@localhost", "-c", "commit.gpgsign=false")
    run(*git, "init")
    run(*git, "add", ".")
    run(*git, "commit", "--no-verify", "--message=Snapshot")
    return f"git+{folder.as_uri()}"
