"""Statements in one transaction and one round trip. PostgreSQL works on each while the caller makes the next.

It uses libpq's own calls. Through the driver's cursors, the overlap would cost as much as it saves.
"""

import select
from collections.abc import Iterable
from itertools import count
from typing import Any, Self

from django.db import DEFAULT_DB_ALIAS, connections

_MOST_PREPARED = 100  # On one connection. Further texts are planned each time.
_FATAL_ERROR, _SYNC = 7, 10  # Of `psycopg.pq.ExecStatus`, which an installation on SQLite does not have.
_ALONE = (b"BEGIN", b"COMMIT", b"ROLLBACK")
_NESTED = (b"SAVEPOINT piped", b"RELEASE piped", b"ROLLBACK TO piped; RELEASE piped")
_numbers = count()


class Pipeline:
    """From the first `send` to the end of its block, the connection can take no other query."""

    def __init__(self) -> None:
        self._libpq: Any = None  # While it is in use.
        self._sent: list[tuple[str, list[bytes | None]]] = []
        self._unanswered = 0  # Syncs.
        self._is_ended = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        """Rolls back unless `commit` was called, and leaves the connection ready or closed."""
        if self._libpq:
            try:
                self._result()
            except Exception:  # noqa: BLE001
                if self._libpq:
                    self._database.close()

    def send(self, sql: str, params: Iterable[Any]) -> None:
        self._queue(sql, _texts(params))
        self._sync()

    def commit(self, sql: str, params: Iterable[Any]) -> None:
        """Sends the last statement."""
        self._queue(sql, _texts(params))
        self._end()

    def result(self) -> str | None:
        """Waits for the commit. Gives the value that the last statement returned, if it did."""
        try:
            return self._result()
        except self._database.Database.errors.InvalidSqlStatementName:
            sent, self._sent = self._sent, []  # After a rollback, the driver has all prepared statements dropped.
            for sql, texts in sent[:-1]:
                self._queue(sql, texts)
                self._sync()
            self._queue(*sent[-1])
            self._end()
            return self._result()

    def _end(self) -> None:
        self._libpq.send_query_params(self._commit, None)
        self._is_ended = True
        self._sync()

    def _result(self) -> str | None:
        libpq, value, failure = self._libpq, None, None
        while self._unanswered:
            while libpq.is_busy():
                self._wait(select.POLLIN)
            if (found := libpq.get_result()) is None:
                libpq.socket  # noqa: B018  It raises if the connection is lost, and no more results would come.
            elif (status := found.status) == _SYNC:
                self._unanswered -= 1
            elif status == _FATAL_ERROR:
                failure = failure or self._database.Database.errors.error_from_result(found)
            elif self._unanswered == 1 and found.ntuples:
                value = str(found.get_value(0, 0), "utf-8")
        libpq.exit_pipeline_mode()
        if failure:
            self._prepared.clear()
            self._database.connection.execute(self._rollback + b"; DEALLOCATE ALL")
        elif not self._is_ended:  # The driver must not see it, or it would have the prepared statements dropped.
            libpq.exec_(self._rollback)
            libpq.socket  # noqa: B018
        self._libpq = None
        if failure:
            raise failure
        return value

    def _begin(self) -> None:
        self._database: Any = connections[DEFAULT_DB_ALIAS]
        if self._database.connection is None:
            self._database.ensure_connection()
        begin, self._commit, self._rollback = _NESTED if self._database.in_atomic_block else _ALONE
        self._prepared: dict[str, bytes] = vars(self._database.connection).setdefault("pipelined", {})
        self._libpq = self._database.connection.pgconn
        self._libpq.enter_pipeline_mode()
        self._libpq.send_query_params(begin, None)

    def _queue(self, sql: str, texts: list[bytes | None]) -> None:
        self._sent.append((sql, texts))
        if not self._libpq:
            self._begin()
        if sql not in self._prepared and len(self._prepared) < _MOST_PREPARED:
            self._prepared[sql] = b"afterlog_%d" % next(_numbers)
            self._libpq.send_prepare(self._prepared[sql], sql.encode())
        if name := self._prepared.get(sql):
            self._libpq.send_query_prepared(name, texts)
        else:
            self._libpq.send_query_params(sql.encode(), texts)

    def _sync(self) -> None:
        """Only after a sync does `idle_in_transaction_session_timeout` take the locks from a frozen process."""
        self._libpq.pipeline_sync()
        self._unanswered += 1
        while self._libpq.flush():
            self._wait(select.POLLIN | select.POLLOUT)

    def _wait(self, events: int) -> None:
        poll = select.poll()
        poll.register(self._libpq.socket, events)
        poll.poll()
        self._libpq.consume_input()


def _texts(params: Iterable[Any]) -> list[bytes | None]:
    return [one if one is None else str(one).encode() for one in params]
