import sys
from typing import Any

from django.core.management.base import CommandParser
from django.db import transaction

from afterlog.management.base import AfterlogCommand
from ledger.accounts import projects, users
from ledger.alerts import channels
from ledger.models import Channel
from ledger.reads import serializers


class Command(AfterlogCommand):
    help = "Add, list or remove the channels that hear of incidents."

    def add_arguments(self, parser: CommandParser) -> None:
        actions = parser.add_subparsers(dest="action", required=True)
        add = actions.add_parser("add", help="send a project's alerts to Slack, PagerDuty, mail or a webhook")
        add.add_argument("--project", required=True, help="made if it is new")
        add.add_argument("--url", required=True, help="the address, which is never shown again; - reads standard input")
        add.add_argument(
            "--remind",
            type=int,
            default=channels.REMIND_MINUTES,
            metavar="MINUTES",
            help="how long before a reminder if nobody acts; 0 for never (default: %(default)s)",
        )
        add.add_argument("--name", default="", help="your own word for it, to tell it from others")
        listing = actions.add_parser("list", help="print each channel's number and last result")
        listing.add_argument("--project", required=True)
        remove = actions.add_parser("remove", help="stop sending to a channel")
        remove.add_argument("--project", required=True)
        remove.add_argument("number", type=int, metavar="NUMBER", help="as `list` prints it")

    def handle(self, *args: Any, **options: Any) -> str:
        if options["action"] == "add":
            url = sys.stdin.readline().strip() if options["url"] == "-" else options["url"]
            with transaction.atomic():
                made = projects.ensure_project(options["project"], users.COMMAND_LINE)
                channel = channels.add(made, url, users.COMMAND_LINE, options["remind"], options["name"])
            return f"Added channel {channel.pk}: {channel}."
        project = projects.project_named(options["project"])
        if options["action"] == "list":
            return "\n".join(map(_row, project.channels.order_by("pk"))) or f"Project {project} has no channels."
        channel = channels.find(project, options["number"])
        channels.remove(channel, users.COMMAND_LINE)
        return f"Removed channel {channel.pk}: {channel}."


def _row(channel: Channel) -> str:
    reminders = f"reminds after {channel.remind_minutes} min" if channel.remind_minutes else "no reminders"
    tried = channel.tried_at and serializers.timestamp(channel.tried_at)
    result = f"{tried}: {channel.last_error or 'Delivered.'}" if tried else "nothing sent yet"
    return f"{channel.pk}\t{channel}\t{reminders}\t{result}"
