"""Statements in one round trip. PostgreSQL can work on each while the caller makes the next.

It uses libpq's own calls. Through the driver's cursors, the overlap would cost as much as it saves.
"""

import select
from collections.abc import Sequence
from itertools import count
from typing import Any, NamedTuple, Self

from django.db import DEFAULT_DB_ALIAS, connections

_MOST_PREPARED = 100  # On one connection. Further texts are planned each time.
_ONE_SEND = 8_000  # Bytes. From 8,192, libpq sends what it has without being asked.
_FATAL_ERROR, _SYNC = 7, 10  # Of `psycopg.pq.ExecStatus`, which an installation on SQLite does not have.
_IDLE = 0  # Of `psycopg.pq.TransactionStatus`.
_ALONE = (b"BEGIN", b"COMMIT", b"ROLLBACK")
_NESTED = (b"SAVEPOINT piped", b"RELEASE piped", b"ROLLBACK TO piped; RELEASE piped")
_numbers = count()


class _Statement(NamedTuple):
    sql: str
    values: list[bytes | None]
    are_binary: list[bool]


def _statement(sql: str, params: Sequence[Any]) -> _Statement:
    values = [one if one is None or type(one) is bytes else str(one).encode() for one in params]
    return _Statement(sql, values, [type(one) is bytes for one in params])


class Pipeline:
    """In the caller's transaction. From the first `send` to the end of its block, no other query can be made."""

    def __init__(self) -> None:
        self._libpq: Any = None  # While it is in use.
        self._unanswered = 0  # Syncs.

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        """Leaves the connection ready or closed."""
        try:
            self.result()
        except Exception:  # noqa: BLE001
            if self._libpq:
                self._database.close()

    def send(self, sql: str, params: Sequence[Any]) -> None:
        """`bytes` are the binary form of their parameter's type. Other values go as their text."""
        self._queue(_statement(sql, params))
        self._sync()

    def result(self) -> str | None:
        """Waits for all that was sent, and raises its first error. Gives the value that the last statement returned."""
        if not (libpq := self._libpq):
            return None
        value, failure = None, None
        while self._unanswered:
            while libpq.is_busy():
                self._wait(select.POLLIN)
            if (found := libpq.get_result()) is None:
                libpq.socket  # noqa: B018  It raises if the connection is lost, and no more results would come.
            elif (status := found.status) == _SYNC:
                self._unanswered -= 1
            elif status == _FATAL_ERROR:
                failure = failure or self._database.Database.errors.error_from_result(found)
            elif self._unanswered == 1 and found.nfields:
                value = str(found.get_value(0, 0), "utf-8") if found.ntuples else None
        libpq.exit_pipeline_mode()
        self._leave(failed=bool(failure))
        if failure:
            raise failure
        return value

    def _begin(self) -> None:
        self._database: Any = connections[DEFAULT_DB_ALIAS]
        if self._database.connection is None or self._database.closed_in_transaction:
            self._database.ensure_connection()
        driver = self._database.connection
        if self._database.in_atomic_block and driver.pgconn.transaction_status == _IDLE:
            driver.execute("SELECT 1")  # The driver begins a transaction only with its own first query.
        self._libpq = driver.pgconn
        self._libpq.enter_pipeline_mode()

    def _leave(self, *, failed: bool) -> None:
        self._libpq = None

    def _prepared_name(self, sql: str) -> bytes | None:
        return None

    def _queue(self, statement: _Statement) -> None:
        if not self._libpq:
            self._begin()
        sql, values, are_binary = statement
        if name := self._prepared_name(sql):
            self._libpq.send_query_prepared(name, values, are_binary)
        else:
            self._libpq.send_query_params(sql.encode(), values, None, are_binary)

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


class Transaction(Pipeline):
    """A transaction of its own, of prepared statements. It is rolled back unless `commit` is called.

    Unless it `overlaps`, its statements wait for the last. That is slower, but takes less CPU time.
    """

    def __init__(self, *, overlaps: bool = True) -> None:
        super().__init__()
        self.overlaps = overlaps
        self._statements: list[_Statement] = []
        self._is_implicit = self._is_ended = False

    def send(self, sql: str, params: Sequence[Any]) -> None:
        self._statements.append(statement := _statement(sql, params))
        if self.overlaps:
            self._queue(statement)
            self._sync()

    def commit(self, sql: str, params: Sequence[Any]) -> None:
        """Sends the last statement."""
        self._statements.append(_statement(sql, params))
        self._end_with(self._statements[-1:] if self.overlaps else self._statements)

    def committed(self) -> str | None:
        """As `result`, after `commit`."""
        try:
            return self.result()
        except self._database.Database.errors.InvalidSqlStatementName:
            self._end_with(self._statements)  # After a rollback, the driver has all prepared statements dropped.
            return self.result()

    def _end_with(self, statements: list[_Statement]) -> None:
        for statement in statements[:-1]:
            self._queue(statement)
            if not self._is_implicit:
                self._sync()
        self._queue(statements[-1])
        if not self._is_implicit:
            self._libpq.send_query_params(self._commit, None)
        self._is_ended = True
        self._sync()

    def _begin(self) -> None:
        super()._begin()
        is_nested = self._database.in_atomic_block
        begin, self._commit, self._rollback = _NESTED if is_nested else _ALONE
        self._prepared: dict[str, bytes] = vars(self._database.connection).setdefault("pipelined", {})
        # All that comes before one sync is a transaction. A process must not be able to freeze within it: see `_sync`.
        self._is_implicit = not (self.overlaps or is_nested) and sum(map(self._size, self._statements)) < _ONE_SEND
        if not self._is_implicit:
            self._libpq.send_query_params(begin, None)

    def _size(self, statement: _Statement) -> int:
        """With the protocol's framing, or a little more."""
        sql, values, _ = statement
        return sum(map(len, filter(None, values))) + 6 * len(values) + 100 + (0 if sql in self._prepared else len(sql))

    def _leave(self, *, failed: bool) -> None:
        if failed:
            self._prepared.clear()
            # Before 3.3.6, only a rollback makes the driver forget its own prepared statements.
            rollback = b"BEGIN; ROLLBACK" if self._is_implicit else self._rollback
            self._database.connection.execute(rollback + b"; DEALLOCATE ALL")
        elif not self._is_ended:  # The driver must not see it, or it would have the prepared statements dropped.
            self._libpq.exec_(self._rollback)
            self._libpq.socket  # noqa: B018
        self._libpq = None

    def _prepared_name(self, sql: str) -> bytes | None:
        if sql not in self._prepared and len(self._prepared) < _MOST_PREPARED:
            self._prepared[sql] = b"afterlog_%d" % next(_numbers)
            self._libpq.send_prepare(self._prepared[sql], sql.encode())
        return self._prepared.get(sql)
