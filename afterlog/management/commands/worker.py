from typing import Any

from afterlog.management.service import ServiceCommand
from afterlog.runtime import processes


class Command(ServiceCommand):
    help = "Run the Celery workers alone: deliveries, alerts, seals and the sweep."

    def handle(self, *args: Any, **options: Any) -> None:
        self.check_seal_keys()
        self.expect_shared("AFTERLOG_SECRET_KEY", "executors and alert channels cannot be reached from here")
        self.run_children(processes.workers(), "Afterlog's workers are starting.")
