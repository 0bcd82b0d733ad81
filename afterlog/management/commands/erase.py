from typing import Any

from django.core.management.base import CommandError, CommandParser

from afterlog.management.base import AfterlogCommand
from dashboard.text.labels import count
from ledger.accounts.projects import project_named
from ledger.accounts.users import COMMAND_LINE
from ledger.audit import erase, sqlite_scrub
from ledger.audit.erase import Erased
from ledger.core.errors import Missing
from ledger.models import Project, Run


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
        erased = _erase(project, options["run"], options["label"], options["reason"], dry_run=options["dry_run"])
        value = (options["label"] or "").partition("=")[2]
        for one in erased:
            self.stdout.write(_row(one, value))
        fresh = [one for one in erased if not one.repeated]
        total = f"{count(sum(one.payloads for one in fresh), 'payload')} of {count(len(fresh), 'run')}"
        if options["dry_run"]:
            return f"Would erase {total}. Nothing was changed."
        self.stdout.write(f"Erased {total}.")
        if left := sqlite_scrub.clear():
            raise CommandError(f"The erasure is recorded, but the values may still be in the database's files. {left}")
        return sqlite_scrub.beyond_reach()


def _erase(project: Project, name: str | None, label: str, reason: str, *, dry_run: bool) -> list[Erased]:
    if name is None:
        return erase.erase_label(project, label, COMMAND_LINE, reason, dry_run=dry_run)
    run = Run.objects.filter(project=project, name=name).first() if name.isprintable() else None
    if run is None:
        raise Missing("not_found", f"The project {project} has no run {name!r}.")
    return [erase.erase_run(run, COMMAND_LINE, reason, dry_run=dry_run)]


def _row(one: Erased, value: str) -> str:
    row = f"{one.run} ({one.status}): {'erased already' if one.repeated else count(one.payloads, 'payload')}."
    if one.status in erase.LIVE:
        row += " Its agent may send more, which is kept until you erase again."
    if value and value in one.run:
        row += " Its id holds the label's value, and ids are never erased."
    return row
