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
