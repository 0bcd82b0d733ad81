from django.apps import AppConfig
from django.db.models.signals import post_migrate

from ledger.db import triggers
from ledger.db.guess import function


class LedgerConfig(AppConfig):
    name = "ledger"
    default_auto_field = "django.db.models.BigAutoField"

    def ready(self) -> None:
        post_migrate.connect(triggers.install, sender=self)
        post_migrate.connect(function.install, sender=self)
