from typing import Any

from django.core.management.base import CommandError, CommandParser

from afterlog.management.base import AfterlogCommand
from ledger.accounts import projects, users
from ledger.audit.export import export


class Command(AfterlogCommand):
    help = "Print a project's record, or one run's, as JSON Lines that anyone can verify."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("--project", required=True)
        parser.add_argument("--run", help="this run alone")

    def handle(self, *args: Any, **options: Any) -> None:
        lines = export(projects.project_named(options["project"]), users.COMMAND_LINE, options["run"])
        try:
            for line in lines:
                self.stdout.write(line)
            self.stdout.flush()
        except OSError as error:
            raise CommandError(f"The export is not whole: {error.strerror}.") from error
