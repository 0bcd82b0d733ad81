from typing import Any

from afterlog import processes
from afterlog.management.service import ServiceCommand


class Command(ServiceCommand):
    help = "Run the Celery workers alone: deliveries, alerts, seals and the sweep."

    def handle(self, *args: Any, **options: Any) -> None:
        self.check_seal_keys()
        self.run_children(processes.workers(), "Afterlog's workers are starting.")
