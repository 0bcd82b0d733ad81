from typing import Any

from django.contrib.auth.models import User
from django.core.management.base import CommandError, CommandParser

from afterlog.management.base import AfterlogCommand
from ledger.accounts import users


class Command(AfterlogCommand):
    help = "Print a one-time address that signs a user in to the dashboard."

    def add_arguments(self, parser: CommandParser) -> None:
        actions = parser.add_subparsers(dest="action", required=True)
        link = actions.add_parser("link", help="print a one-time sign-in address")
        link.add_argument("--user", required=True)

    def handle(self, *args: Any, **options: Any) -> str:
        name = options["user"]
        user = User.objects.filter(username=name, is_active=True).first() if name.isprintable() else None
        if user is None:
            raise CommandError(
                f"There is no user {name!r}. To make one: afterlog key create --project NAME --role admin --user NAME"
            )
        return users.create_link(user)
