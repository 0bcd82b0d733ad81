from argparse import ArgumentTypeError
from datetime import datetime
from typing import Any

from django.core.management.base import CommandParser

from afterlog.management.base import AfterlogCommand
from dashboard.report import formats, writing
from dashboard.report.formats import Format
from dashboard.report.subject import Request
from ledger.accounts import projects
from ledger.reads import incidents


class Command(AfterlogCommand):
    help = "Print the report of a run or an incident, as Markdown or HTML."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("--project", required=True)
        subject = parser.add_mutually_exclusive_group(required=True)
        subject.add_argument("--run", action="extend", nargs="+", default=[], help="one run's id, or several")
        causes = [str(cause) for cause in incidents.CAUSES]
        subject.add_argument("--cause", choices=causes, metavar="CAUSE", help="an incident's cause: %(choices)s")
        parser.add_argument("--agent", default="", help="the incident's agent")
        parser.add_argument("--since", type=_time, metavar="TIME", help="default: when the latest such incident began")
        parser.add_argument("--until", type=_time, metavar="TIME", help="default: now")
        parser.add_argument("--format", choices=[form.value for form in Format], default=Format.MARKDOWN)

    def handle(self, *args: Any, **options: Any) -> str:
        asked = Request(options["run"], options["agent"], options["cause"] or "", options["since"], options["until"])
        document = writing.write(projects.project_named(options["project"]), asked)
        return formats.render(document, Format(options["format"]))


def _time(text: str) -> datetime:
    try:
        return datetime.fromisoformat(text)
    except ValueError:
        raise ArgumentTypeError(f"{text!r} is not a time such as 2026-03-14 or 2026-03-14T09:30Z") from None
