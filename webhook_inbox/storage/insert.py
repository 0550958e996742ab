"""The statement that stores events. The unique index decides what is new, since two copies that arrive together
would both pass an earlier SELECT."""

import json
from typing import Any

from django.db import transaction
from django.db.backends.base.base import BaseDatabaseWrapper

from webhook_inbox.models.database import retried_on_conflict
from webhook_inbox.models.sql import Statement

# Each column with its PostgreSQL type. `headers` and `body` travel apart from these.
_MESSAGE = {
    "id_hash": "bigint",
    "dedupe_key": "uuid",
    "event_id": "text",
    "body_format": "text",
    "payload_sha256": "text",
    "content_sha256": "text",
    "format_version": "smallint",
    "occurred_at": "timestamptz",
    "object_scope": "text",
    "account": "text",
    "schema_version": "text",
    "request_id": "text",
    "traceparent": "text",
    "ignored_because": "text",
    "emitted_by": "bigint",
}
_EVENT = {
    "endpoint_id": "bigint",
    "event_type": "text",
    "object_id": "text",
    "status": "text",
    "received_at": "timestamptz",
    "size": "int",
    "order_at": "float8",
    "stage": "smallint",
    "ready": "bool",
    "due": "float8",
}
_MESSAGE_COLUMNS, _EVENT_COLUMNS = ", ".join(_MESSAGE), ", ".join(_EVENT)
_TYPED_COLUMNS = ", ".join(f"{name} {kind}" for name, kind in (_MESSAGE | _EVENT).items())


def _allowed(needs_unknown_id: str, id_hash: str) -> str:
    """Return SQL for whether a row may go in. With the ORDER BY, it takes the index even on stale statistics."""
    return f"""(NOT {needs_unknown_id} OR (
        SELECT 1 FROM webhook_inbox_message AS known WHERE known.id_hash = {id_hash}
        ORDER BY known.id_hash, known.dedupe_key LIMIT 1
    ) IS NULL)"""


# Ids are drawn in the order of arrival, and rows go in by key, so that overlapping batches cannot deadlock.
_INSERT_ALL = Statement(f"""
    WITH incoming AS (
        SELECT nextval((SELECT pg_get_serial_sequence('webhook_inbox_message', 'id')::regclass)) AS id, *
        FROM json_to_recordset(%(rows)s::json)
        AS given(start int, needs_unknown_id bool, {_TYPED_COLUMNS})
    ), stored AS (
        INSERT INTO webhook_inbox_message (id, headers, body, {_MESSAGE_COLUMNS})
        SELECT id, %(headers)s::jsonb, substring(%(bodies)s::bytea FROM start + 1 FOR size), {_MESSAGE_COLUMNS}
        FROM (
            SELECT * FROM incoming WHERE {_allowed("needs_unknown_id", "incoming.id_hash")} ORDER BY dedupe_key
        ) AS by_key
        ON CONFLICT (id_hash, dedupe_key) DO NOTHING
        RETURNING id
    ), queued AS (
        INSERT INTO webhook_inbox_inboxevent (message_id, {_EVENT_COLUMNS})
        SELECT id, {_EVENT_COLUMNS} FROM incoming WHERE id IN (SELECT id FROM stored)
    )
    SELECT CASE WHEN id IN (SELECT id FROM stored) THEN id END FROM incoming ORDER BY incoming.id
""")


def _parameters(columns: dict[str, str]) -> str:
    return ", ".join(f"%({name})s::{kind}" for name, kind in columns.items())


_INSERT_MESSAGE = Statement(f"""
    INSERT INTO webhook_inbox_message (headers, body, {_MESSAGE_COLUMNS})
    SELECT %(headers)s::jsonb, %(body)s, {_parameters(_MESSAGE)}
    WHERE {_allowed("%(needs_unknown_id)s", "%(id_hash)s::bigint")}
    ON CONFLICT (id_hash, dedupe_key) DO NOTHING
    RETURNING id
""")
_INSERT_EVENT_AFTER = f"""
    INSERT INTO webhook_inbox_inboxevent (message_id, {_EVENT_COLUMNS}) SELECT id, {_parameters(_EVENT)} FROM stored
    RETURNING message_id
"""
_INSERT_ONE = Statement(f"WITH stored AS ({_INSERT_MESSAGE.sql}) {_INSERT_EVENT_AFTER}")
_INSERT_EVENT = Statement(f"WITH stored AS (SELECT %(id)s AS id) {_INSERT_EVENT_AFTER}")  # SQLite's WITH cannot write.


@retried_on_conflict
def insert(
    connection: BaseDatabaseWrapper, rows: list[dict[str, Any]], bodies: list[bytes], headers: str
) -> list[int | None]:
    """Store all or none, and return each row's new id, or None where its key was taken."""
    if connection.vendor != "postgresql":
        with transaction.atomic(using=connection.alias):
            return [
                _insert_in_two_steps(connection, row, body, headers) for row, body in zip(rows, bodies, strict=True)
            ]
    if len(rows) == 1:
        stored = _INSERT_ONE(connection, headers=headers, body=bodies[0], **rows[0])
        return [stored[0][0] if stored else None]
    start = 0
    for row in rows:
        row["start"] = start
        start += row["size"]
    encoded = json.dumps(rows, default=str, ensure_ascii=False)
    return [pk for (pk,) in _INSERT_ALL(connection, rows=encoded, bodies=b"".join(bodies), headers=headers)]


def _insert_in_two_steps(connection: BaseDatabaseWrapper, row: dict[str, Any], body: bytes, headers: str) -> int | None:
    if not (stored := _INSERT_MESSAGE(connection, headers=headers, body=body, **row)):
        return None
    pk: int = stored[0][0]
    _INSERT_EVENT(connection, id=pk, **row)
    return pk
