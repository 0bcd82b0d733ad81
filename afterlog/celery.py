"""The Celery application: `celery --app afterlog worker`."""

import os

from celery import Celery, signals

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "afterlog.settings")

app = Celery("afterlog")
app.config_from_object("django.conf:settings", namespace="CELERY")
# Celery's "current app" is per thread; without this, the web server's threads would send to a broker of its choosing.
app.set_default()


@signals.setup_logging.connect
def keep_our_log(**_: object) -> None:
    """With a receiver here, Celery leaves the log as the settings made it."""
