from typing import Any

from afterlog.management.service import ServiceCommand
from afterlog.runtime import processes


class Command(ServiceCommand):
    help = "Run Celery beat alone, which asks the workers to sweep and to seal."

    def handle(self, *args: Any, **options: Any) -> None:
        self.run_children([processes.beat()], "Afterlog's beat is starting.")
