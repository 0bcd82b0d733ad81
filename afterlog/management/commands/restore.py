from pathlib import Path
from typing import Any

from django.conf import settings
from django.core.management.base import CommandParser

from afterlog.backup.restoring import restore
from afterlog.config import environment
from afterlog.management.base import AfterlogCommand
from ledger.accounts import users
from ledger.core.plurals import count
from ledger.decisions import after_restore

LOST = """\
Every project has a stop, so no write is granted until an admin lifts it on the project's Gates page.
The ledger knows nothing of what happened after the backup. Before you lift a stop:
  - An effect from that time is not on record, so its key will not stop a repeat.
  - Erasures from that time are undone. Erase those runs again.
  - Keys revoked, members removed and passwords changed in that time are as they were. Change them again.
  - Seals from that time will make `verify` report the lost events, as they should. Keep them as evidence,
    and send new seals to a new folder.
Everyone is signed out, and open invitations and sign-in links are void. docs/how-to/backup.md has more."""


class Command(AfterlogCommand):
    help = "Put a backup into an empty data folder, and stop every project until an admin has looked."

    def add_arguments(self, parser: CommandParser) -> None:
        what = parser.add_mutually_exclusive_group(required=True)
        what.add_argument("path", type=Path, nargs="?", metavar="PATH", help="a file that `afterlog backup` made")
        what.add_argument(
            "--finish",
            action="store_true",
            help="after pg_restore or a disk snapshot, and before the server starts: stop every project and run",
        )

    def needs_database(self, options: dict[str, Any]) -> bool:
        return bool(options["finish"])

    def handle(self, *args: Any, **options: Any) -> str:
        if options["finish"]:
            said, stopped = [], after_restore.settle(users.COMMAND_LINE, None)
        else:
            manifest, stopped = restore(options["path"])
            unset = [name for name in manifest.from_environment if not environment.text(name)]
            said = [
                f"Restored the backup of {manifest.time} into {settings.AFTERLOG_HOME}.",
                *(f"{name} is not in the backup, and is not set. Set it as it was." for name in unset),
            ]
        waiting = f"Stopped {count(stopped, 'unfinished run')}. Each waits in the inbox until a person decides."
        return "\n".join([*said, waiting if stopped else "No run was unfinished.", "", LOST])
