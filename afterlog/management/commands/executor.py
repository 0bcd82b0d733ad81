from typing import Any

from django.core.management.base import CommandParser
from django.db import transaction

from afterlog.management.base import AfterlogCommand
from ledger.accounts import projects, users
from ledger.delivery import executors


class Command(AfterlogCommand):
    help = "Register the address that carries out an agent's undos and resumes."

    def add_arguments(self, parser: CommandParser) -> None:
        actions = parser.add_subparsers(dest="action", required=True)
        add = actions.add_parser("add", help="register or replace an address, and print its signing secret")
        add.add_argument("--project", required=True, help="made if it is new")
        add.add_argument("--agent", required=True, help="an agent's name, or '*' for all that have no address")
        add.add_argument("--url", required=True, help="where actions are posted")

    def handle(self, *args: Any, **options: Any) -> str:
        with transaction.atomic():
            project = projects.ensure_project(options["project"], users.COMMAND_LINE)
            return executors.register(project, options["agent"], options["url"], users.COMMAND_LINE)
