from contextlib import closing
from pathlib import Path
from typing import Any

from django.core.management.base import CommandError, CommandParser

from afterlog.management.base import AfterlogCommand
from ledger.accounts import projects
from ledger.audit import saved_files
from ledger.audit.keyring import CannotSeal
from ledger.audit.proof.seal_index import Witness
from ledger.audit.proof.verifier import Verdict
from ledger.audit.verify import verify
from ledger.core.json_text import line
from ledger.models import Project


class Command(AfterlogCommand):
    help = "Check that the record, or an export of it, is whole. Exits with 1 if it is not."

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
        with closing(Witness()) as witness:
            for path in options["seal"]:
                saved_files.hold_seals(witness, path)
            if options["file"]:
                intact = [self._tell(_export(options["file"], options["project"], witness))]
            else:
                try:
                    intact = [self._tell(verify(name, witness)) for name in _projects(options["project"], witness)]
                except CannotSeal as error:
                    raise CommandError(error) from error
        if not intact:
            self.stdout.write("There is no project to verify. Is AFTERLOG_HOME or DATABASE_URL the one you mean?")
        if not all(intact):
            raise CommandError("The record is not whole.")

    def _tell(self, found: Verdict) -> bool:
        if found.problems:
            said = [f"{found.subject} FAILED verification.", *found.problems]
        else:
            said = [f"{found.subject} is intact: {found.summary}"]
        self.stdout.write("\n  ".join([*said, *found.caveats]))
        return not found.problems


def _export(path: Path, project: str | None, witness: Witness) -> Verdict:
    found = saved_files.verify_export(path, witness)
    if project not in (None, found.project):
        found.fault(f"It is not an export of project {line(project)}.")
    return found


def _projects(chosen: str | None, witness: Witness) -> list[str]:
    held = witness.projects()
    if chosen is None:
        return sorted({*held, *Project.objects.values_list("slug", flat=True)})
    if held and chosen not in held:
        raise CommandError(f"The seals given are of project {', '.join(map(line, held))}, and not of {line(chosen)}.")
    return [chosen if held else projects.project_named(chosen).slug]
