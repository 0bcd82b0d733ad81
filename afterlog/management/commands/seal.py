from typing import Any

from django.core.management.base import CommandError, CommandParser

from afterlog.management.base import AfterlogCommand
from ledger.accounts import projects, users
from ledger.audit import seals


class Command(AfterlogCommand):
    help = "Print a fresh signed seal, to keep elsewhere; or change the key that signs seals."

    def add_arguments(self, parser: CommandParser) -> None:
        what = parser.add_mutually_exclusive_group(required=True)
        what.add_argument("--project")
        what.add_argument("--rotate", action="store_true", help="hand every project over to a new key, and print it")
        parser.add_argument("--key-lost", action="store_true", help="with --rotate: go on without the old key")

    def handle(self, *args: Any, **options: Any) -> str:
        if options["key_lost"] and not options["rotate"]:
            raise CommandError("--key-lost goes with --rotate.")
        if options["rotate"]:
            return seals.rotate(users.COMMAND_LINE, key_lost=options["key_lost"])
        return seals.seal(projects.project_named(options["project"]), whole=True).line
