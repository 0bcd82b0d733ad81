from django.conf import settings

from afterlog.management.commands import web
from afterlog.runtime import processes
from afterlog.runtime.supervisor import Child
from ledger.models.projects import Member


class Command(web.Command):
    help = "Run the web server, the Celery workers and beat, until Ctrl-C."
    whole = True

    def extra_children(self, url: str) -> list[Child]:
        return [*processes.workers(), processes.beat()]

    def on_ready(self, url: str) -> None:
        self.stdout.write(f"Afterlog is running at {url}\nIts data folder is {settings.AFTERLOG_HOME}\n\n")
        if Member.objects.exists():
            self.stdout.write("To sign in:  afterlog user link --user NAME\n\n")
        else:
            self.stdout.write(
                "In another terminal, make a key for your agents, then an account, then sign in:\n\n"
                "  afterlog key create --project main --role agent\n"
                "  afterlog key create --project main --role admin --user admin\n"
                "  afterlog user link --user admin\n\n"
            )
        self.stdout.write("Ctrl-C stops it.")
