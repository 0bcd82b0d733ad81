"""Whatever the environment says, it touches no other ledger."""

import os
import tempfile

import django

for name in [*os.environ]:
    if name.startswith(("AFTERLOG_", "CELERY_", "DATABASE_URL")):
        del os.environ[name]

with tempfile.TemporaryDirectory(prefix="afterlog-") as home:
    os.environ.update(AFTERLOG_HOME=home, DJANGO_SETTINGS_MODULE="afterlog.settings", AFTERLOG_ACTION_BACKOFF="0.01")
    django.setup()

    from afterlog.throwaway.service import Command

    Command().run_from_argv(["afterlog", "throwaway", "--port", "0"])
