from typing import Any

from django.core.management.base import CommandParser
from django.db import transaction

from afterlog.management.base import AfterlogCommand
from ledger.accounts import api_keys, projects, users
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
        create.add_argument("--agent", help="for the role agent: the only agent whose runs and actions it reaches")
        revoke = actions.add_parser("revoke", help="end a key at once")
        revoke.add_argument("key", metavar="KEY_OR_PREFIX")

    def handle(self, *args: Any, **options: Any) -> str:
        if options["action"] == "revoke":
            key = api_keys.revoke_key(options["key"], users.COMMAND_LINE)
            return f"Revoked the {key.role} key {key.prefix} of project {key.project}."
        with transaction.atomic():
            project = projects.ensure_project(options["project"], users.COMMAND_LINE)
            user = None if options["user"] is None else users.ensure_user(options["user"])
            return api_keys.create_key(project, options["role"], users.COMMAND_LINE, user, agent=options["agent"])
