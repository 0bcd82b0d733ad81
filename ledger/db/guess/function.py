"""The function in PostgreSQL that checks guesses. It is installed after every `migrate`, so a change needs a migration.

It takes the locks that a `DatabaseStore` would have, in the same order, and each of its queries sees what was committed
before it. Each repeats the look-up that it stands for. `ledger.db.sql.each_named` explains those that have ORDER BY.
"""

from collections.abc import Sequence
from functools import lru_cache

from django.db import connections

# Any write to a row gives it a new version: a heartbeat's, a seal's and a rebuild's too, whatever code makes it.
# A standby that takes over may give out the same numbers again, so each version has a column too.
ROW_VERSION = "concat({0}.xmin, {0}.ctid, {0}.head)"
# Of an API key `k`, its project `p`, which changes with its gates and stops, and its user `u`.
CALLER_VERSION = "concat(k.xmin, k.ctid, k.revoked_at, p.xmin, p.ctid, p.gates_version, u.xmin, u.ctid, u.is_active)"
CALLER = "ledger_key k JOIN ledger_project p ON p.id = k.project_id LEFT JOIN auth_user u ON u.id = k.user_id"
HOLD = "current_setting('afterlog.guessed') = 'true'"
_GIVEN = "run bigint, project bigint, api_key bigint, run_version text, caller_version text"
_GUESSES = {
    **dict.fromkeys(("kept", "requests", "steps", "pointers", "likenesses", "families"), "text[]"),
    **dict.fromkeys(("held_keys", "resources", "twins", "keys"), "text[]"),
    "unseen_before": "bigint[]",
    "keys_were": "float8[]",
}


def _unless_named(names: str, table: str, column: str) -> str:
    return f"""
        FOR i IN 1 .. cardinality({names}) LOOP
            PERFORM FROM (
                SELECT run_id, {column} FROM {table} WHERE (run_id, {column}) >= (run, {names}[i])
                AND {column} IS NOT NULL ORDER BY run_id, {column} LIMIT 1
            ) t WHERE t.run_id = run AND t.{column} = {names}[i];
            IF FOUND THEN RETURN false; END IF;
        END LOOP;"""


def _unless_other_step(values: str, where: str) -> str:
    return f"""
        FOR i IN 1 .. cardinality({values}) LOOP
            PERFORM FROM ledger_step t WHERE {where.format(f"{values}[i]")}
            AND (t.run_id <> run OR t.name <> ALL (kept)) LIMIT 1;  -- Or PERFORM would read them all.
            IF FOUND THEN RETURN false; END IF;
        END LOOP;"""


_OF_THE_RUN = [
    _unless_named("requests", "ledger_event", "request"),
    _unless_named("steps", "ledger_step", "name"),
    _unless_named("pointers", "ledger_pointer", "name"),
    _unless_other_step("likenesses", "t.likeness = {} AND t.likeness > ''"),
    _unless_other_step("families", "t.family = {} AND t.family > '' AND t.stands AND t.seen_in < unseen_before[i]"),
]
_OF_ANY_RUN = [
    _unless_other_step(
        "held_keys", "t.key = {} AND t.key > '' AND NOT t.reused AND (t.watched OR t.state = 'committed')"
    ),
    _unless_other_step("resources", "t.resource = {} AND t.watched AND t.mark > 0.0"),
    _unless_other_step("twins", "t.twin = {} AND t.unanswered"),
]
_OPTIONAL = ", ".join(f"{name} {kind} = '{{}}'" for name, kind in _GUESSES.items())
_IS_FRESH = "clock_timestamp() < statement_timestamp() + interval '0.3 s'"  # The rules read the time before its waits.
_HOLDS = f"""
    CREATE FUNCTION ledger_guesses_hold({_GIVEN}, {_OPTIONAL})
    RETURNS boolean LANGUAGE plpgsql VOLATILE SET enable_seqscan = off SET plan_cache_mode = force_generic_plan AS $$
    DECLARE
        found_version text;
        found_key float8[];
    BEGIN
        IF run_version IS NOT NULL THEN  -- Or else an earlier call has locked the run.
            SELECT {ROW_VERSION.format("r")} INTO found_version FROM ledger_run r WHERE id = run FOR NO KEY UPDATE;
            IF found_version IS DISTINCT FROM run_version THEN RETURN false; END IF;
        END IF;
        {"".join(_OF_THE_RUN)}
        FOR i IN 1 .. cardinality(keys) LOOP
            found_key := NULL;
            IF keys_were[3 * i - 2] = 0 THEN  -- It probably has no row yet.
                INSERT INTO ledger_effectkey (project_id, fingerprint, version, generation, undone_at)
                VALUES (project, keys[i], 0, 0, 0) ON CONFLICT DO NOTHING
                RETURNING ARRAY[version, generation, undone_at] INTO found_key;
            END IF;
            IF found_key IS NULL THEN
                SELECT ARRAY[version, generation, undone_at] INTO found_key FROM ledger_effectkey
                WHERE project_id = project AND fingerprint = keys[i] FOR NO KEY UPDATE;
            END IF;
            IF found_key IS DISTINCT FROM keys_were[3 * i - 2 : 3 * i] THEN RETURN false; END IF;
        END LOOP;
        {"".join(_OF_ANY_RUN)}
        IF caller_version IS NULL THEN RETURN {_IS_FRESH}; END IF;  -- A later call has it.
        found_version := pg_advisory_xact_lock_shared(hashtext('ledger_gates'), project::int);  -- PERFORM is a query.
        SELECT {CALLER_VERSION} INTO found_version FROM {CALLER} WHERE k.id = api_key;
        IF found_version IS DISTINCT FROM caller_version THEN RETURN false; END IF;
        RETURN {_IS_FRESH};
    END $$
"""


@lru_cache(maxsize=200)
def check(guesses: Sequence[str], *, is_first: bool) -> str:
    """Takes the function's first five arguments, and an array for each of these. Its verdict is left in `HOLD`."""
    arguments = ["$1, $2, $3, $4, $5", *(f"{name} => ${number}" for number, name in enumerate(guesses, 6))]
    holds = f"ledger_guesses_hold({', '.join(arguments)})"
    verdict = holds if is_first else f"CASE WHEN {HOLD} THEN {holds} ELSE false END"
    return f"SELECT set_config('afterlog.guessed', ({verdict})::text, true)"


def install(using: str, **_: object) -> None:
    connection = connections[using]
    if connection.vendor == "postgresql":
        with connection.cursor() as cursor:
            cursor.execute(f"DROP FUNCTION IF EXISTS ledger_guesses_hold; {_HOLDS}")
