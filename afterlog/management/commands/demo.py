import os
import secrets
import shlex
import socket
import sys
from typing import Any

from django.conf import settings

from afterlog.demo import example, script
from afterlog.demo.agents import EXAMPLES, billing
from afterlog.management.commands import up
from afterlog.runtime.supervisor import Child
from ledger.accounts import api_keys, members, projects, users
from ledger.core.errors import Invalid
from ledger.core.gates.definitions import Gate
from ledger.delivery import request_settings
from ledger.gates import changes
from ledger.models.projects import Project, Role

PROJECT = "shop"
USER = "oncall"


class Command(up.Command):
    help = "Run Afterlog with a small shop and its agents, one of which gets killed."

    def execute(self, *args: Any, **options: Any) -> str | None:
        if not os.environ.get("AFTERLOG_HOME"):
            # The settings were read before this command was chosen, so only a new process can use another folder.
            os.environ["AFTERLOG_HOME"] = f"{settings.AFTERLOG_HOME}-demo"
            os.execv(sys.executable, [sys.executable, *sys.orig_argv[1:]])
        self.token = f"shop_{secrets.token_hex(16)}"
        with socket.create_server(("127.0.0.1", 0)) as self.shop:
            return super().execute(*args, **options)

    def extra_children(self, url: str) -> list[Child]:
        descriptor = self.shop.fileno()
        argv = [*_python("shop"), str(descriptor), str(settings.AFTERLOG_HOME / "shop.sqlite3")]
        return [*super().extra_children(url), Child("shop", argv, {"SHOP_TOKEN": self.token}, pass_fds=[descriptor])]

    def on_ready(self, url: str) -> None:
        project = projects.ensure_project(PROJECT, users.COMMAND_LINE)
        user = users.ensure_user(USER)
        members.add_member(project, user, Role.ADMIN, users.COMMAND_LINE)
        _add_gates(project)
        key = _kept_key(project, Role.AGENT)
        files = settings.AFTERLOG_HOME / "files"
        shop = f"http://127.0.0.1:{self.shop.getsockname()[1]}"
        try:
            _set_requests(project, shop, self.token)
        except Invalid as refusal:  # With --host, loopback may not be called.
            self.stderr.write(f"The billing agent gets no undo and no probe. {refusal}")
        self.stdout.write(
            f"The Afterlog demo is running at {url}\n\n"
            f"  Sign in    {users.create_link(user)}\n"
            f"  The shop   {shop}\n"
            f"  The files  {files}\n"
            f"  Agent key  {key}\n\n"
            "In a few seconds an agent is killed just after it has charged a card. Find its run in the inbox,\n"
            "check the charge in the shop, mark the repair, and then resume the run or undo it.\n"
            "Then a large refund waits for your approval, and an agent that runs away is limited and stopped.\n"
            "Under Runs, the agent `pricing` has a bad deploy to roll back, `loyalty` makes a stale write, and\n"
            "`billing` has a charge that Afterlog refunds by an HTTP request, with no executor.\n\n"
            "The link works once. For another:\n"
            f"  AFTERLOG_HOME={shlex.quote(str(settings.AFTERLOG_HOME))} {shlex.quote(sys.executable)}"
            f" -m afterlog user link --user {USER}\n\n"
            "Ctrl-C stops it all.\n\n"
        )
        env = {"AFTERLOG_KEY": key, "AFTERLOG_SPOOL": str(settings.AFTERLOG_HOME / "spool"), "SHOP_URL": shop}
        env["DEMO_FILES"] = str(files)
        deciding = {"DEMO_OPERATOR_KEY": _kept_key(project, Role.OPERATOR, script.ACTOR)}
        self.supervisor.start(Child("executor", _python("executor"), env))
        self.supervisor.start(Child("traffic", _python("traffic"), env | deciding, restart=False))


def _add_gates(project: Project) -> None:
    """One that has been changed since an earlier start is left as it is."""
    for gates in (getattr(example.load(name), "GATES", {}) for name in EXAMPLES):
        for name in gates.keys() - set(project.gates.values_list("name", flat=True)):
            changes.set_gate(project, users.COMMAND_LINE, Gate(name=name, **gates[name]))


def _set_requests(project: Project, shop: str, token: str) -> None:
    """At every start, as the shop then has a new port and a new token."""
    for tool, kinds in billing.requests(shop, token).items():
        given = {kind: request_settings.NewRequest(**terms) for kind, terms in kinds.items()}
        request_settings.put(project, users.COMMAND_LINE, "The demo's shop is at this address.", tool, given)


def _python(module: str) -> list[str]:
    return [sys.executable, "-m", f"afterlog.demo.{module}"]


def _kept_key(project: Project, role: Role, user: str | None = None) -> str:
    """The same key at every start, so that one which was copied goes on working."""
    kept = settings.AFTERLOG_HOME / f"demo-{role}.key"
    kept.touch(mode=0o600)
    if api_keys.authenticate(kept.read_text()) is None:
        owner = users.ensure_user(user) if user else None
        kept.write_text(api_keys.create_key(project, role, users.COMMAND_LINE, owner))
    return kept.read_text()
