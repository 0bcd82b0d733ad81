"""Where a reader pastes a snippet."""

import re
import subprocess
import sys
from pathlib import Path


class Terminal:
    """A shell in `folder`, with `afterlog` and `python` on its path.

    With `project`, that name replaces the one after each `--project`, so that snippets can share a server.
    """

    def __init__(self, folder, env, project=None):
        self.folder = folder
        self.project = project
        self.env = env | {
            "PATH": f"{Path(sys.executable).parent}:{env['PATH']}",
            "AFTERLOG_SPOOL": str(folder / "spool"),
            "no_proxy": "127.0.0.1",
        }

    def sh(self, *snippets):
        script = "".join(snippets)
        if self.project:
            script = re.sub(r"--project [\w-]+", f"--project {self.project}", script)
        return self._run("sh", "-euc", script)

    def python(self, *snippets):
        return self._run(sys.executable, "-c", "\n".join(snippets))

    def _run(self, *command):
        return subprocess.check_output(command, env=self.env, cwd=self.folder, text=True, timeout=180)
