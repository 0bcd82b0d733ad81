import json
import sys
from collections import Counter
from pathlib import Path
from typing import Any

from django.core.management.base import CommandError, CommandParser

from afterlog.management.base import AfterlogCommand
from ledger.accounts import projects, users
from ledger.core.gates.definitions import Gate
from ledger.core.json_text import line, whole_numbers
from ledger.gates import changes
from ledger.models import Project

LARGEST_FILE = 4 << 20


class Command(AfterlogCommand):
    help = "Export a project's gates as a file, or make them those of a file."

    def add_arguments(self, parser: CommandParser) -> None:
        actions = parser.add_subparsers(dest="action", required=True)
        export = actions.add_parser("export", help="print the gates as JSON")
        apply = actions.add_parser("apply", help="set the file's gates, and remove any others, all at once")
        for action in (export, apply):
            action.add_argument("--project", help="not needed if there is only one")
        apply.add_argument("file", metavar="FILE", help="as `export` prints it; - reads standard input")
        apply.add_argument("--reason", default="Applied from a file", help="for the record, such as a commit's id")
        apply.add_argument("--dry-run", action="store_true", help="say what would change, and change nothing")

    def handle(self, *args: Any, **options: Any) -> str:
        project = _project(options["project"])
        if options["action"] == "export":
            rows = project.gates.order_by("name")
            return json.dumps(
                {"gates": [{"name": row.name} | whole_numbers(json.loads(row.terms)) for row in rows]}, indent=2
            )
        gates, dry_run = _read(options["file"]), options["dry_run"]
        done = changes.replace_gates(project, users.COMMAND_LINE, gates, options["reason"], dry_run=dry_run)
        told = [f"Would have {what} {name}." if dry_run else f"{what.capitalize()} {name}." for what, name in done]
        return "\n".join(told) or "The gates are as the file has them."


def _project(name: str | None) -> Project:
    if name is not None:
        return projects.project_named(name)
    if len(found := list(Project.objects.all()[:2])) != 1:
        raise CommandError("Name the project with --project.")
    return found[0]


def _read(file: str) -> list[Gate]:
    try:
        with sys.stdin.buffer if file == "-" else Path(file).open("rb") as source:
            data = source.read(LARGEST_FILE + 1)
        if len(data) > LARGEST_FILE:
            raise CommandError(f"{file} is over the limit of {LARGEST_FILE >> 20} MiB.")
        document = json.loads(data, object_pairs_hook=_once_each)
    except OSError as error:
        raise CommandError(f"Cannot read {file}: {error.strerror}.") from None
    except (ValueError, RecursionError) as error:
        raise CommandError(f"{file} cannot be read as JSON: {error}.") from None
    listed = document.get("gates") if isinstance(document, dict) else None
    if not isinstance(listed, list) or not all(isinstance(one, dict) for one in listed):
        raise CommandError(f'{file} must hold {{"gates": [...]}}, with an object for each gate.')
    if len(listed) > changes.MOST:
        raise CommandError(f"{file} has {len(listed):,} gates, and a project may have {changes.MOST}.")
    gates = [changes.checked(Gate, one, f"Gate {number} of {file}: ") for number, one in enumerate(listed, 1)]
    if twice := [name for name, times in Counter(gate.name for gate in gates).items() if times > 1]:
        raise CommandError(f"{file} has two gates named {twice[0]}.")
    return gates


def _once_each(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """A merge can leave a field twice, and the first would be dropped without a word."""
    if twice := [name for name, times in Counter(name for name, _ in pairs).items() if times > 1]:
        raise ValueError(f"an object has `{line(twice[0])}` twice")
    return dict(pairs)
