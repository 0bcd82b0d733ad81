from contextlib import closing
from pathlib import Path
from typing import Any

from django.core.management.base import CommandError, CommandParser

from afterlog.management.base import AfterlogCommand
from ledger.accounts import projects
from ledger.audit import saved_files
from ledger.audit.proof.seal_index import SealIndex
from ledger.audit.proof.verifier import Verification
from ledger.audit.verify import verify
from ledger.core.json_text import line
from ledger.models import Project


class Command(AfterlogCommand):
    help = "Check that the record and the rows made from it, or an export, are whole. Exits with 1 if not."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("--project", help="default: every project")
        parser.add_argument("--file", type=Path, help="an export, or - for standard input; it needs no database")
        parser.add_argument(
            "--seal",
            type=Path,
            action="extend",
            nargs="+",
            default=[],
            help="a seal that was kept elsewhere, a file of several, or a folder of them",
        )

    def needs_database(self, options: dict[str, Any]) -> bool:
        return not options["file"]

    def handle(self, *args: Any, **options: Any) -> None:
        with closing(SealIndex()) as seal_index:
            for path in options["seal"]:
                saved_files.hold_seals(seal_index, path)
            if options["file"]:
                intact = [self._tell(_export(options["file"], options["project"], seal_index))]
            else:
                names = _projects(options["project"], seal_index)
                intact = [self._tell(verify(name, seal_index)) for name in names]
        if not intact:
            self.stdout.write("There is no project to verify. Is AFTERLOG_HOME or DATABASE_URL the one you mean?")
        if not all(intact):
            raise CommandError("The record is not whole.")

    def _tell(self, found: Verification) -> bool:
        if found.problems:
            said = [f"{found.subject} FAILED verification.", *found.problems]
        else:
            said = [f"{found.subject} is intact: {found.summary}"]
        self.stdout.write("\n  ".join([*said, *found.caveats]))
        return not found.problems


def _export(path: Path, project: str | None, seal_index: SealIndex) -> Verification:
    found = saved_files.verify_export(path, seal_index)
    if project not in (None, found.project):
        found.fault(f"It is not an export of project {line(project)}.")
    return found


def _projects(chosen: str | None, seal_index: SealIndex) -> list[str]:
    held = seal_index.projects()
    if chosen is None:
        return sorted({*held, *Project.objects.values_list("slug", flat=True)})
    if held and chosen not in held:
        raise CommandError(f"The seals given are of project {', '.join(map(line, held))}, and not of {line(chosen)}.")
    return [chosen if held else projects.project_named(chosen).slug]
