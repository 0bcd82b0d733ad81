"""What Afterlog's commands share: an up-to-date database, and errors as sentences."""

import sys
from typing import Any

from django.core.management.base import BaseCommand, CommandError
from django.db import OperationalError, connection

from afterlog.runtime.migrate import make_private, migrate
from ledger.core.errors import BadConfiguration, Problem


class AfterlogCommand(BaseCommand):
    """Migrates before `handle` runs. The first line of `help` is what `afterlog --help` shows."""

    requires_system_checks = []
    suppressed_base_arguments = {
        "--force-color",
        "--no-color",
        "--pythonpath",
        "--settings",
        "--traceback",
        "--verbosity",
        "--version",
    }

    def needs_database(self, options: dict[str, Any]) -> bool:
        return True

    def prepare_database(self) -> None:
        migrate()

    def execute(self, *args: Any, **options: Any) -> str | None:
        try:
            if self.needs_database(options):
                make_private()
                self.prepare_database()
            return super().execute(*args, **options)
        except (BadConfiguration, Problem) as error:
            raise CommandError(error) from error
        except OperationalError as error:
            cause = " ".join(str(error).split())
            raise CommandError(f"Cannot use the database {connection.settings_dict['NAME']}: {cause}") from error

    def run_from_argv(self, argv: list[str]) -> None:
        # As Django's, but "afterlog key: ..." and not "CommandError: ...".
        try:
            super().run_from_argv([*argv[:2], "--traceback", *argv[2:]])
        except CommandError as error:
            self.stderr.write(f"afterlog {argv[1]}: {error}")
            sys.exit(error.returncode)
