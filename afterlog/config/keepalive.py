"""Has each end of a PostgreSQL connection notice that the other's machine is gone.

A killed process closes its sockets, but a machine that loses power or its network says nothing. By the system's
defaults the database would keep that machine's run locked for two hours, with the sweep waiting behind it, and a web
thread would wait as long for a database that has failed over.
"""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:  # The settings import this module.
    from django.db.backends.base.base import BaseDatabaseWrapper

# 25 s in all, which is less than the 30 s for which the client retries a write.
IDLE_SECONDS, INTERVAL_SECONDS, PROBES = 10, 5, 3
# Probes are sent only on a quiet connection. This covers one with data that was never acknowledged.
UNACKNOWLEDGED_MS = 1000 * (IDLE_SECONDS + INTERVAL_SECONDS * PROBES)

LIBPQ_OPTIONS = {
    "keepalives_idle": IDLE_SECONDS,
    "keepalives_interval": INTERVAL_SECONDS,
    "keepalives_count": PROBES,
    "tcp_user_timeout": UNACKNOWLEDGED_MS,
}


def ask_of_database(connection: "BaseDatabaseWrapper", **kwargs: Any) -> None:
    """By SET, as a pooler refuses a connection that has them among its start-up options."""
    if connection.vendor == "postgresql":
        with connection.cursor() as cursor:
            cursor.execute(
                f"SET tcp_keepalives_idle = {IDLE_SECONDS}; SET tcp_keepalives_interval = {INTERVAL_SECONDS}; "
                f"SET tcp_keepalives_count = {PROBES}; SET tcp_user_timeout = {UNACKNOWLEDGED_MS}"
            )
