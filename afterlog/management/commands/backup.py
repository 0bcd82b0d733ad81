from pathlib import Path
from typing import Any

from django.core.management.base import CommandParser
from django.template.defaultfilters import filesizeformat

from afterlog.backup import saving
from afterlog.management.base import AfterlogCommand


class Command(AfterlogCommand):
    help = "Write the database and its keys to one file, also while the server runs."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("path", type=Path, metavar="PATH", help="the file to make, outside the data folder")
        parser.add_argument("--overwrite", action="store_true", help="replace the file, once the new one is whole")

    def needs_database(self, options: dict[str, Any]) -> bool:
        return False  # A backup that is made before an upgrade must not migrate the data first.

    def handle(self, *args: Any, **options: Any) -> str:
        path = options["path"]
        manifest = saving.save(path, overwrite=options["overwrite"])
        size = filesizeformat(path.stat().st_size).replace("\xa0", " ")
        return "\n".join(
            [
                f"Wrote and checked {path} ({size}): {', '.join(manifest.files)}, as of {manifest.time}.",
                *(
                    f"{name} comes from the environment, so it is NOT in the backup."
                    for name in manifest.from_environment
                ),
                "The file is not encrypted. Guard it as you do the data folder.",
            ]
        )
