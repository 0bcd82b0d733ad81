"""Triggers that keep events, payloads and seals as they were written, and with them the runs that have events.

They are installed after every `migrate`, since a SQLite migration that rebuilds a table silently drops its triggers.
"""

from django.db import DEFAULT_DB_ALIAS, connections

from ledger.db import sql

# A payload can be deleted, because erasure must; its event's digest then shows that it is gone.
_REFUSED = {"ledger_event": ("UPDATE", "DELETE"), "ledger_seal": ("UPDATE", "DELETE"), "ledger_payload": ("UPDATE",)}
_MESSAGE = "the ledger is append-only"


def install(using: str, **_: object) -> None:
    connection = connections[using]
    if not set(_REFUSED) <= set(connection.introspection.table_names()):
        return
    statements = _postgresql() if connection.vendor == "postgresql" else _sqlite()
    with connection.cursor() as cursor:
        for statement in statements:
            cursor.execute(statement)


def missing() -> list[str]:
    """The names of those that have been dropped or disabled."""
    connection = connections[DEFAULT_DB_ALIAS]
    if connection.vendor == "postgresql":
        wanted = ["ledger_run_kept", "ledger_runs_kept", *(f"{table}_kept" for table in _REFUSED)]
        query = "SELECT tgname FROM pg_trigger WHERE tgenabled IN ('O', 'A') AND pg_table_is_visible(tgrelid)"
    else:
        wanted = [f"{table}_no_{verb.lower()}" for table, verbs in _REFUSED.items() for verb in verbs]
        wanted.append("ledger_run_no_delete")
        query = "SELECT name FROM sqlite_master WHERE type = 'trigger'"
    present = {name for (name,) in sql.query(query)}
    return [name for name in wanted if name not in present]


def _sqlite() -> list[str]:
    refuse = f"BEGIN SELECT RAISE(ABORT, '{_MESSAGE}'); END"
    return [
        f"CREATE TRIGGER IF NOT EXISTS ledger_run_no_delete BEFORE DELETE ON ledger_run WHEN OLD.seq > 0 {refuse}",
        *(
            f"CREATE TRIGGER IF NOT EXISTS {table}_no_{verb.lower()} BEFORE {verb} ON {table} {refuse}"
            for table, verbs in _REFUSED.items()
            for verb in verbs
        ),
    ]


def _postgresql() -> list[str]:
    return [
        f"""CREATE OR REPLACE FUNCTION ledger_refuse() RETURNS trigger LANGUAGE plpgsql AS
        $$ BEGIN RAISE EXCEPTION '{_MESSAGE}' USING ERRCODE = 'integrity_constraint_violation'; END $$""",
        """CREATE OR REPLACE TRIGGER ledger_run_kept BEFORE DELETE ON ledger_run
        FOR EACH ROW WHEN (OLD.seq > 0) EXECUTE FUNCTION ledger_refuse()""",
        "CREATE OR REPLACE TRIGGER ledger_runs_kept BEFORE TRUNCATE ON ledger_run EXECUTE FUNCTION ledger_refuse()",
        *(
            f"CREATE OR REPLACE TRIGGER {table}_kept BEFORE {' OR '.join(verbs)} OR TRUNCATE ON {table} "
            "FOR EACH STATEMENT EXECUTE FUNCTION ledger_refuse()"
            for table, verbs in _REFUSED.items()
        ),
    ]
