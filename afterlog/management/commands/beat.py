from typing import Any

from afterlog import processes
from afterlog.management.service import ServiceCommand


class Command(ServiceCommand):
    help = "Run Celery beat alone, which asks the workers to sweep and to seal."

    def handle(self, *args: Any, **options: Any) -> None:
        self.run_children([processes.beat()], "Afterlog's beat is starting.")
