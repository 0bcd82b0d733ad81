"""What a piece of work costs, in counts that do not depend on the machine."""

from contextlib import contextmanager
from types import SimpleNamespace
from unittest.mock import patch

from django.db import connection

from ledger.core.state import Action, Step
from ledger.db.store import DatabaseStore


@contextmanager
def measured():
    """`instructions` are SQLite's, and stay 0 on PostgreSQL. `transactions` include those that started again."""
    cost = SimpleNamespace(instructions=0, transactions=0, rows=0)

    def counting(name, then=lambda: None):
        def call(*args, **named):
            setattr(cost, name, getattr(cost, name) + 1)
            return then(*args, **named)

        return call

    on_sqlite = connection.vendor == "sqlite"
    connection.ensure_connection()
    if on_sqlite:
        connection.connection.set_progress_handler(counting("instructions"), 1)
    try:
        with (
            patch.object(DatabaseStore, "_lock_runs", counting("transactions", DatabaseStore._lock_runs)),
            patch.object(Step, "__init__", counting("rows", Step.__init__)),
            patch.object(Action, "__init__", counting("rows", Action.__init__)),
        ):
            yield cost
    finally:
        if on_sqlite:
            connection.connection.set_progress_handler(None, 0)
