"""A project's gates and stops, as a write reads them: one small query, and the rest from this process's memory.

On PostgreSQL each write shares a lock from that query until its commit, and a change takes the lock alone before its
own. So once a stop has been answered, nothing that was decided without it is still on its way. SQLite has one writer.
"""

import secrets
from functools import lru_cache

from ledger.core.gates import definitions
from ledger.core.gates.definitions import Controls
from ledger.db.sql import on_postgresql, prepared
from ledger.models import Gate, Project, Stop


def read(project_id: int) -> Controls:
    # The function reads after it has locked, which one plain statement cannot: see the migration `0004_gates`.
    sql = (
        "SELECT ledger_gates_version(%s)"
        if on_postgresql()
        else "SELECT gates_version FROM ledger_project WHERE id = %s"
    )
    ((version,),) = prepared(sql, [project_id])
    return of_version(project_id, version)


def announce(project: Project) -> None:
    """The last thing that a change does before it commits, since writes wait from here on."""
    Project.objects.filter(pk=project.pk).update(gates_version=secrets.token_hex(8))
    if on_postgresql():
        prepared("SELECT pg_advisory_xact_lock(hashtext('ledger_gates'), %s::int)", [project.pk])


@lru_cache(maxsize=256)
def of_version(project_id: int, version: str) -> Controls:
    """Without the lock, they may be those of a later version. The caller then finds its own outdated."""
    if not version:
        return definitions.NONE
    gates, stops = Gate.objects.filter(project=project_id), Stop.objects.filter(project=project_id)
    return Controls(
        [row.definition for row in gates.order_by("name")],
        [definitions.Stop(row.id, row.actor, row.reach) for row in stops.order_by("created_at")],
    )
