from typing import Any

from django.core.management.base import CommandParser
from django.db import transaction

from afterlog.management.base import AfterlogCommand
from ledger import accounts
from ledger.models.projects import Role


class Command(AfterlogCommand):
    help = "Create or revoke an API key."

    def add_arguments(self, parser: CommandParser) -> None:
        actions = parser.add_subparsers(dest="action", required=True)
        create = actions.add_parser("create", help="print a new key; it cannot be shown again")
        create.add_argument("--project", required=True, help="made if it is new")
        create.add_argument("--role", required=True, choices=Role.values)
        create.add_argument(
            "--user",
            help="whose key it is; made if new, and given this role in the project. "
            "For an operator or an admin the default is the role's name",
        )
        revoke = actions.add_parser("revoke", help="end a key at once")
        revoke.add_argument("key", metavar="KEY_OR_PREFIX")

    def handle(self, *args: Any, **options: Any) -> str:
        if options["action"] == "revoke":
            key = accounts.revoke_key(options["key"], accounts.COMMAND_LINE)
            return f"Revoked the {key.role} key {key.prefix} of project {key.project}."
        with transaction.atomic():
            project = accounts.ensure_project(options["project"], accounts.COMMAND_LINE)
            user = None if options["user"] is None else accounts.ensure_user(options["user"])
            return accounts.create_key(project, options["role"], accounts.COMMAND_LINE, user)
