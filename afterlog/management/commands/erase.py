from typing import Any

from django.core.management.base import CommandError, CommandParser

from afterlog.management.base import AfterlogCommand
from ledger.accounts.projects import project_named
from ledger.accounts.users import COMMAND_LINE
from ledger.audit import erase, sqlite_scrub
from ledger.audit.erase import ErasedRun
from ledger.core.plurals import count
from ledger.reads import queries


class Command(AfterlogCommand):
    help = "Destroy the values in a run, or in every run with a label, for good."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("--project", required=True)
        which = parser.add_mutually_exclusive_group(required=True)
        which.add_argument("--run", help="the run's id")
        which.add_argument("--label", metavar="NAME=VALUE", help="every run that was ever given this label")
        parser.add_argument("--reason", required=True, metavar="TEXT", help="is kept, so leave personal data out of it")
        parser.add_argument("--dry-run", action="store_true", help="list what would be erased, and change nothing")

    def handle(self, *args: Any, **options: Any) -> str:
        project = project_named(options["project"])
        why, dry_run = (COMMAND_LINE, options["reason"]), options["dry_run"]
        if options["run"] is None:
            erased = erase.erase_label(project, options["label"], *why, dry_run=dry_run)
        else:
            erased = [erase.erase_run(queries.run_named(project, options["run"]), *why, dry_run=dry_run)]
        value = (options["label"] or "").partition("=")[2]
        for one in erased:
            self.stdout.write(_row(one, value))
        fresh = [one for one in erased if not one.repeated]
        total = f"{count(sum(one.payloads for one in fresh), 'payload')} of {count(len(fresh), 'run')}"
        if dry_run:
            return f"Would erase {total}. Nothing was changed."
        self.stdout.write(f"Erased {total}.")
        if left := sqlite_scrub.clear():
            raise CommandError(f"The erasure is recorded, but the values may still be in the database's files. {left}")
        return sqlite_scrub.beyond_reach()


def _row(one: ErasedRun, value: str) -> str:
    row = f"{one.run} ({one.status}): {'erased already' if one.repeated else count(one.payloads, 'payload')}."
    if one.status in erase.LIVE:
        row += " Its agent may send more, which is kept until you erase again."
    if value and value in one.run:
        row += " Its id holds the label's value, and ids are never erased."
    return row
