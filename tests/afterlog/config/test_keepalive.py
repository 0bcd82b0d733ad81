import os
import socket
import sys

import pytest
from django.db import connection

pytestmark = [
    pytest.mark.postgres_only,
    pytest.mark.skipif(sys.platform != "linux", reason="Other systems lack some of these socket options"),
]

CLIENT_PATIENCE = 30


def test_the_database_drops_a_silent_machines_locks_while_its_agents_are_still_retrying(db):
    names = ("tcp_keepalives_idle", "tcp_keepalives_interval", "tcp_keepalives_count", "tcp_user_timeout")
    with connection.cursor() as cursor:
        cursor.execute("SELECT name, setting::int FROM pg_settings WHERE name = ANY(%s)", [list(names)])
        idle, interval, count, milliseconds = map(dict(cursor.fetchall()).get, names)
    assert 0 < idle + interval * count == milliseconds / 1000 < CLIENT_PATIENCE


def test_the_server_gives_up_a_connection_to_a_silent_database_as_soon(db):
    connection.ensure_connection()
    names = (socket.TCP_KEEPIDLE, socket.TCP_KEEPINTVL, socket.TCP_KEEPCNT, socket.TCP_USER_TIMEOUT)
    with socket.socket(fileno=os.dup(connection.connection.fileno())) as link:
        assert link.getsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE)
        idle, interval, count, milliseconds = (link.getsockopt(socket.IPPROTO_TCP, name) for name in names)
    assert 0 < idle + interval * count == milliseconds / 1000 < CLIENT_PATIENCE
