from importlib import import_module

from django.apps import AppConfig


class AfterlogConfig(AppConfig):
    name = "afterlog"

    def ready(self) -> None:
        # The ledger's tasks cannot import the Celery application from up here; they use the default one.
        import_module("afterlog.celery")
