"""What the commands that run until they are stopped share."""

import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from django.conf import settings
from django.core.management.base import CommandError
from django.db import connection

from afterlog.config import environment
from afterlog.management.base import AfterlogCommand
from afterlog.runtime.supervisor import Child, FailedToStart, Supervisor
from ledger.audit import keyring

logger = logging.getLogger(__name__)


class ServiceCommand(AfterlogCommand):
    """Runs a part of the service. The other parts may be on other machines, unless `whole` is set."""

    whole = False

    def execute(self, *args: Any, **options: Any) -> str | None:
        if not self.whole:
            _refuse_half_shared()
        return super().execute(*args, **options)

    def prepare_database(self) -> None:
        if connection.vendor == "postgresql":
            _refuse_unfit_postgresql()
        super().prepare_database()

    @contextmanager
    def supervising(self) -> Iterator[Supervisor]:
        os.environ["AFTERLOG_HOME"] = str(settings.AFTERLOG_HOME)  # a relative one would mean another folder to them
        try:
            with Supervisor(settings.AFTERLOG_HOME, logger.warning, settings.AFTERLOG_SHUTDOWN_TIMEOUT) as supervisor:
                yield supervisor
        except FailedToStart as error:
            raise CommandError(error) from error

    def run_children(self, children: list[Child], greeting: str) -> None:
        connection.close()
        with self.supervising() as supervisor:
            for child in children:
                supervisor.start(child)
            self.greet(greeting)
            supervisor.run()

    def greet(self, sentence: str) -> None:
        """Shown at any log level, but never as a stray line among JSON."""
        if settings.AFTERLOG_LOG_FORMAT == "JSON":
            logger.info("%s", sentence)
        else:
            self.stdout.write(sentence)
            self.stdout.flush()

    def check_seal_keys(self) -> None:
        try:
            keyring.read()
        except keyring.CannotSeal as error:
            raise CommandError(error) from error
        self.expect_shared(keyring.SETTING, "only one machine will be able to seal")

    def expect_shared(self, name: str, otherwise: str) -> None:
        if connection.vendor == "postgresql" and not environment.text(name):
            logger.warning("%s is not set. Unless all share this data folder, %s.", name, otherwise)


def _refuse_half_shared() -> None:
    """With one of the two left to its default, each machine would start, look well, and work on files of its own."""
    database, broker = environment.text("DATABASE_URL"), environment.text("CELERY_BROKER_URL")
    if connection.vendor == "postgresql" and not broker:
        raise CommandError(
            "DATABASE_URL is set but CELERY_BROKER_URL is not, so messages would stay on this machine. Set it to "
            "redis://HOST:6379/0, or to filesystem:// if every command shares this data folder."
        )
    if settings.CELERY_BROKER_URL != environment.FILESYSTEM_BROKER and not database:
        raise CommandError(
            "CELERY_BROKER_URL is set but DATABASE_URL is not, so this process would have a ledger of its own. "
            "Set it to the database that the other commands use."
        )


def _refuse_unfit_postgresql() -> None:
    with connection.cursor() as cursor:
        cursor.execute("SELECT current_setting('server_encoding'), current_setting('transaction_read_only')")
        encoding, read_only = cursor.fetchone()
    if encoding != "UTF8":
        raise CommandError(f"The database's encoding is {encoding}. Make one with `createdb -E UTF8 -T template0`.")
    if read_only == "on":
        raise CommandError("The database is read-only, as a standby is. Point DATABASE_URL at the primary.")
