from importlib import import_module

from django.apps import AppConfig
from django.db.backends.signals import connection_created

from afterlog.config import keepalive


class AfterlogConfig(AppConfig):
    name = "afterlog"

    def ready(self) -> None:
        # The ledger's tasks cannot import the Celery application from up here; they use the default one.
        import_module("afterlog.celery")
        connection_created.connect(keepalive.ask_of_database)
