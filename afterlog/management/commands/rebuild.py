from typing import Any

from django.core.management.base import CommandError, CommandParser

from afterlog.management.base import AfterlogCommand
from ledger import rollup
from ledger.audit.rebuild import rebuild
from ledger.core.plurals import count


class Command(AfterlogCommand):
    help = "Recompute the state of every run from its events, and have the Overview counted afresh."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("--check", action="store_true", help="change nothing; exit 1 if the stored state differs")

    def handle(self, *args: Any, **options: Any) -> str:
        differences = rebuild(check=options["check"])
        if not options["check"]:
            rollup.forget()
        if not differences:
            return "No differences: the stored state is what the events say."
        self.stdout.write("\n".join(differences))
        found = count(len(differences), "difference")
        if options["check"]:
            raise CommandError(f"Found {found}. `afterlog rebuild` recomputes the state from the events.")
        return f"Rebuilt, after finding {found}."
