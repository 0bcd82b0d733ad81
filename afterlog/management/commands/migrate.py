"""`afterlog migrate`: Django's command, in one transaction."""

from contextlib import nullcontext
from typing import Any

from django.core.management.commands import migrate
from django.db import connection, transaction

from afterlog.runtime.migrate import alone, make_private
from ledger.db.sql import execute


class Command(migrate.Command):
    help = "Bring the database's tables up to date. The other commands do this by themselves."
    _by_hand = False  # Otherwise its caller has the database to itself.

    def run_from_argv(self, argv: list[str]) -> None:
        self._by_hand = True
        make_private()  # It may be the one to make the database.
        super().run_from_argv(argv)

    def handle(self, *args: Any, **options: Any) -> None:
        # Django would commit each migration by itself, some before it notes them, and all before the triggers are back.
        # SQLite lets go of its foreign keys only outside a transaction. Each migration checks them as it ends.
        with alone() if self._by_hand else nullcontext(), connection.constraint_checks_disabled(), transaction.atomic():
            if connection.vendor == "postgresql":  # It alters no table whose rows have checks waiting for the commit.
                execute("SET CONSTRAINTS ALL IMMEDIATE")
            super().handle(*args, **options)
