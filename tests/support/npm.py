"""The npm packages that tests run. They are installed into the virtual environment when first needed."""

import fcntl
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

VERSIONS = {"conformance": "0.2.0-alpha.12", "server-everything": "2026.8.31", "server-filesystem": "2026.8.31"}


def program(name):
    """The script of a package of @modelcontextprotocol, for `node`."""
    if not (shutil.which("node") and shutil.which("npm")):
        pytest.skip("Node and npm are not on PATH")
    folder = Path(sys.prefix, "npm")
    folder.mkdir(exist_ok=True)
    wanted = [f"@modelcontextprotocol/{package}@{version}" for package, version in VERSIONS.items()]
    with (folder / "installed").open("a+") as installed:
        fcntl.flock(installed, fcntl.LOCK_EX)
        installed.seek(0)
        if installed.read().split()[-len(wanted) :] != wanted:
            quietly = ["--silent", "--no-audit", "--no-fund", "--no-package-lock", "--ignore-scripts"]
            subprocess.run(["npm", "install", *quietly, "--prefix", folder, *wanted], check=True)
            print(*wanted, file=installed)
    return folder / "node_modules/@modelcontextprotocol" / name / "dist/index.js"
