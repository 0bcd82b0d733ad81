"""Virtual environments outside the checkout, filled by uv, which is many times quicker at it than pip."""

import os
import subprocess
import sys
from ast import literal_eval
from functools import cache
from pathlib import Path

ROOT = Path(__file__).parents[2]


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, check=False, timeout=600, **options)
    assert done.returncode == 0, f"{command}\n{done.stdout}{done.stderr}"
    return done.stdout


@cache
def _pip_settings():
    """uv does not read pip's configuration, so it is told which index pip uses and which certificates it trusts."""
    lines = run(sys.executable, "-m", "pip", "config", "list").splitlines()
    found = {key: literal_eval(value) for key, _, value in (line.partition("=") for line in lines)}
    return {
        variable: found[key]
        for option, variable in {"index-url": "UV_DEFAULT_INDEX", "cert": "SSL_CERT_FILE"}.items()
        for section in ("global", "install", ":env:")  # the last wins
        if (key := f"{section}.{option}") in found
    }


def uv(*arguments):
    env = _pip_settings() | dict(os.environ) | {"UV_SYSTEM_CERTS": "1", "UV_PYTHON_DOWNLOADS": "never"}
    return run(sys.executable, "-m", "uv", *arguments, env=env)


class Environment:
    """Its programs run in an empty folder, and see nothing of the checkout or of this process's settings."""

    def __init__(self, folder, version):
        self.folder = folder
        self.bin = folder / "venv" / "bin"
        self.site = folder / "venv" / "lib" / f"python{version}" / "site-packages"
        self.cwd = folder / "elsewhere"
        self.cwd.mkdir()
        self.env = {"PATH": f"{self.bin}:{os.defpath}", "HOME": str(folder)}
        uv("venv", "--no-project", "--python", run(ROOT / ".ci" / "python", version).strip(), folder / "venv")

    def pip(self, command, *arguments):
        return uv("pip", command, "--python", self.bin / "python", *arguments)

    def installed(self):
        return {line.partition("==")[0] for line in self.pip("list", "--format=freeze").lower().split()}

    def run(self, program, *arguments, env=None, **options):
        return run(self.bin / program, *arguments, cwd=self.cwd, env=self.env | (env or {}), **options)
