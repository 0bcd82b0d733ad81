# ruff: noqa: N999
# Django names a command after its module, keyword or not.
import json
import os
import sys
from collections.abc import Iterator
from contextlib import nullcontext
from dataclasses import asdict
from pathlib import Path
from typing import Any

from django.core.management.base import CommandError, CommandParser
from tqdm import tqdm

from afterlog.management.base import AfterlogCommand
from ingest import importing
from ledger.accounts import projects, users
from ledger.core.errors import Invalid
from ledger.core.plurals import count
from ledger.models import Project, Run
from ledger.reads import serializers

STANDARD_INPUT = Path("-")


class Command(AfterlogCommand):
    help = "Read agents' logs into a project's ledger."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("--project", required=True, help="created if need be")
        parser.add_argument("--json", action="store_true", help="print the runs and what was left out, as JSON")
        parser.add_argument(
            "paths", nargs="+", type=Path, metavar="PATH", help="a log, a folder of them, or - for standard input"
        )

    def handle(self, *args: Any, **options: Any) -> None:
        project = projects.ensure_project(options["project"], users.COMMAND_LINE)
        runs: dict[str, dict[str, Any]] = {}
        left_out = importing.LeftOut()
        for given in options["paths"]:
            for path, outcome in self.outcomes(project, given):
                if isinstance(outcome, Invalid):
                    left_out.note(outcome)
                    self.stderr.write(f"{path}: {outcome.detail}")
                    continue
                [runs[outcome.run]] = serializers.runs([Run.objects.of(project).get(name=outcome.run)])
                if not options["json"]:
                    self.stdout.write(f"{path}: {_summary(runs[outcome.run], outcome.added)}")
        if options["json"]:
            self.stdout.write(json.dumps({"runs": list(runs.values()), **asdict(left_out)}, indent=2))
        else:
            self.stdout.write(str(left_out))
        if problems := left_out.unread_calls + left_out.other_problems:
            raise CommandError(f"Problems: {problems}, listed above. Runs imported: {len(runs)}.")

    def outcomes(self, project: Project, given: Path) -> Iterator[tuple[Path, importing.Imported | Invalid]]:
        logs = 0
        for path in importing.files_in(given) if given.is_dir() else [given, *importing.subagents_of(given)]:
            outcomes = _import(project, path)
            match outcomes:
                case [Invalid(code=importing.UNKNOWN_FORMAT)] if path != given:
                    self.stderr.write(f"{path}: skipped, as it is in no known log format.")
                    continue
                case []:
                    self.stderr.write(f"{path}: skipped, as it has no tool calls.")
            logs += 1
            yield from ((path, outcome) for outcome in outcomes)
        if not logs:
            yield given, Invalid("no_logs", "The folder holds no log in a .json, .jsonl, .ndjson or .traj file.")


def _import(project: Project, path: Path) -> list[importing.Imported | Invalid]:
    try:
        with nullcontext(sys.stdin.buffer) if path == STANDARD_INPUT else path.open("rb") as file:
            size = os.fstat(file.fileno()).st_size or None
            # With `disable=None` it shows on a terminal only.
            with tqdm(desc=path.name[-40:], total=size, unit="B", unit_scale=True, leave=False, disable=None) as bar:
                return list(
                    importing.import_stream(project, users.COMMAND_LINE, file, lambda done: bar.update(done - bar.n))
                )
    except OSError as error:
        return [Invalid("unreadable", f"Cannot read it: {error.strerror or error}.")]


def _summary(run: dict[str, Any], added: int) -> str:
    counts = ", ".join(f"{count} {state}" for state, count in run["counts"].items() if count)
    news = count(added, "new event") if added else "nothing new"
    return f"{counts} ({news})\n  {run['url']}"
