"""What only the database's own catalogs and functions can tell."""

from typing import Any

from django.db.models import BinaryField, BooleanField, Func, Value

from webhook_inbox.models import database
from webhook_inbox.storage import sql


def setting(name: str) -> Any:
    return sql.fetch(f"SHOW {name}" if sql.is_postgresql() else f"PRAGMA {name}")[0][0]


def blocks_deletion(table: str, column: str) -> bool:
    """Say whether the column has a foreign key constraint with no ON DELETE that would let go."""
    if sql.is_postgresql():
        table = database.connection().ops.quote_name(table)
        query = """SELECT 1 FROM pg_constraint JOIN pg_attribute ON attrelid = conrelid AND attnum = conkey[1]
            WHERE conrelid = to_regclass(%s) AND attname = %s AND contype = 'f' AND confdeltype IN ('a', 'r')"""
    else:
        query = """SELECT 1 FROM pragma_foreign_key_list(%s)
            WHERE "from" = %s AND on_delete IN ('NO ACTION', 'RESTRICT')"""
    return bool(sql.fetch(query, [table, column]))


def vacuum_holders(seconds: float, transactions: int) -> list[sql.Row]:
    """Return what has kept PostgreSQL's dead rows for so long, as its kind, id, name, seconds and transactions.

    A slot has no time, and that of another role's session is hidden. A transaction of another database counts once it
    has written, since every snapshot then includes it.
    """
    query = """
        SELECT * FROM (
            SELECT 'session', pid::text, application_name, extract(epoch FROM clock_timestamp() - xact_start),
                greatest(age(backend_xid), age(backend_xmin))
            FROM pg_stat_activity WHERE pid NOT IN (SELECT pid FROM pg_stat_progress_vacuum) AND pid <> pg_backend_pid()
            AND (backend_xid IS NOT NULL OR backend_xmin IS NOT NULL AND coalesce(datname = current_database(), true))
            UNION ALL SELECT 'prepared', gid, database, extract(epoch FROM now() - prepared), age(transaction)
            FROM pg_prepared_xacts
            UNION ALL SELECT 'slot', slot_name, '', NULL, age(xmin) FROM pg_replication_slots
        ) AS held (kind, id, name, seconds, transactions)
        WHERE seconds >= %s OR transactions >= %s ORDER BY transactions DESC
    """
    return sql.fetch(query, [seconds, transactions])


def endpoints_version() -> sql.Row:
    """Return the number of endpoints, and sums that change with any write to one, however it was made, with any to a
    secret but that of its last use, and whenever a rejection is settled. Only for PostgreSQL."""
    return sql.fetch("""
        SELECT count(*), sum(hashtextextended(xmin::text, id)), (
            SELECT sum(hashtextextended(concat(id, ' ', endpoint_id, fingerprint, expires_at, encrypted_value), 0))
            FROM webhook_inbox_endpointsecret
        ), (
            SELECT sum(endpoint_id) FROM webhook_inbox_rejection
            WHERE authentic AND (resolution = 'accepted' OR resolution = 'erased')
        ) FROM webhook_inbox_webhookendpoint
    """)[0]


class BodyHas(Func):
    """Whether an event's body holds this text. Django has no `contains` for bytes."""

    template = "(instr(%(expressions)s) > 0)"
    output_field = BooleanField()

    def __init__(self, text: str) -> None:
        super().__init__("body", Value(text.encode(), BinaryField()))

    def as_postgresql(self, compiler: Any, connection: Any) -> Any:
        return self.as_sql(compiler, connection, template="(pg_catalog.position(%(expressions)s) > 0)")
