"""For each line on standard input, prints a fresh project's keys as JSON. It stops when that input ends."""

import json
import os
import signal
import sys
import threading

from afterlog.management.commands import up
from ledger.accounts import api_keys, projects, users
from ledger.models.projects import Role


class Command(up.Command):
    def on_ready(self, url: str) -> None:
        threading.Thread(target=_serve, args=[url], daemon=True).start()


def _serve(url: str) -> None:
    try:
        for number, _ in enumerate(sys.stdin, 1):
            project = projects.ensure_project(f"test-{number}", users.COMMAND_LINE)
            keys = {role: api_keys.create_key(project, role, users.COMMAND_LINE) for role in (Role.AGENT, Role.ADMIN)}
            print(json.dumps({"url": url, **keys}), flush=True)
    finally:
        os.kill(os.getpid(), signal.SIGTERM)
