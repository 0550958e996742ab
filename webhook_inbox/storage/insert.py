"""The statements that store events. The unique index decides what is new, since two copies that arrive together
would both pass an earlier SELECT."""

import json
from functools import cache
from itertools import accumulate
from typing import Any

from webhook_inbox.models import InboxEvent, database
from webhook_inbox.storage import sql

Row = dict[str, Any]

_MESSAGE = (
    "id_hash, dedupe_key, event_id, body_format, payload_sha256, content_sha256, format_version, occurred_at, "
    "object_scope, account, schema_version, request_id, traceparent, ignored_because, emitted_by"
)
_EVENT = "endpoint_id, event_type, object_id, status, received_at, size, order_at, stage, ready, due"
_MESSAGE_VALUES, _EVENT_VALUES = (f"%({names.replace(', ', ')s, %(')})s" for names in (_MESSAGE, _EVENT))
_INSERT_MESSAGE = f"INSERT INTO webhook_inbox_message (headers, body, {_MESSAGE})"
_INSERT_EVENT = f"INSERT INTO webhook_inbox_inboxevent (message_id, {_EVENT})"

# With the ORDER BY, PostgreSQL takes the index even on stale statistics.
_ID_IS_UNKNOWN = "(SELECT 1 FROM webhook_inbox_message WHERE id_hash = {} ORDER BY id_hash, dedupe_key LIMIT 1) IS NULL"
_IF_NOT_LIVE = "FROM webhook_inbox_endpointmode WHERE endpoint_id = %(endpoint_id)s AND NOT is_live"


@database.retried_on_conflict
def insert(rows: list[Row], bodies: list[bytes], headers: str, *, unless_live: bool) -> list[int | None]:
    """Store all or none, and return each row's new id, or None where its key was taken.

    With `unless_live`, nothing is stored unless the endpoint is on record as having had no live event.
    """
    if not sql.is_postgresql():
        with database.atomic():
            return [_insert_portably(*each, headers, unless_live) for each in zip(rows, bodies, strict=True)]
    if len(rows) == 1:
        statement = _for_one(rows[0]["needs_unknown_id"], unless_live)
        given = rows[0] | {"body": bodies[0]}
    else:
        for row, start in zip(rows, accumulate(map(len, bodies), initial=1), strict=False):
            row["start"] = start
        statement, listed = _for_many(unless_live), json.dumps(rows, default=str, ensure_ascii=False)
        given = {"rows": listed, "bodies": b"".join(bodies), "endpoint_id": rows[0]["endpoint_id"]}
    with sql.hot_cursor() as cursor:
        cursor.execute(statement, given | {"headers": headers})
        return [pk for (pk,) in cursor.fetchall()] or [None]


def _insert_portably(row: Row, body: bytes, headers: str, unless_live: bool) -> int | None:
    connection = database.connection()
    times = {name: connection.ops.adapt_datetimefield_value(row[name]) for name in ("received_at", "occurred_at")}
    is_free = "NOT EXISTS (SELECT 1 FROM webhook_inbox_message WHERE id_hash = %(id_hash)s AND dedupe_key = %(key)s)"
    with connection.cursor() as cursor:
        statement = _for_message(row["needs_unknown_id"], unless_live, is_free)
        cursor.execute(statement, row | times | {"headers": headers, "body": body, "key": row["dedupe_key"]})
        if pk := cursor.rowcount and cursor.lastrowid:
            cursor.execute(f"{_INSERT_EVENT} VALUES (%(id)s, {_EVENT_VALUES})", row | times | {"id": pk})
    return pk or None


def _for_message(needs_unknown_id: bool, unless_live: bool, *conditions: str) -> str:
    """A request may pay for planning, so there is no needless condition, and no SELECT where VALUES will do."""
    values = f"%(headers)s, %(body)s, {_MESSAGE_VALUES}"
    if needs_unknown_id:
        conditions += (_ID_IS_UNKNOWN.format("%(id_hash)s"),)
    if not (conditions or unless_live):
        return f"{_INSERT_MESSAGE} VALUES ({values})"
    where = " AND ".join([_IF_NOT_LIVE if unless_live else "WHERE true", *conditions])
    return f"{_INSERT_MESSAGE} SELECT {values} {where}"


@cache
def _for_one(needs_unknown_id: bool, unless_live: bool) -> str:
    message = _for_message(needs_unknown_id, unless_live)
    return f"""
        WITH stored AS (
            {message} ON CONFLICT (id_hash, dedupe_key) DO NOTHING RETURNING id
        ) {_INSERT_EVENT} SELECT id, {_EVENT_VALUES} FROM stored RETURNING message_id
    """


@cache
def _for_many(unless_live: bool) -> str:
    """Ids are drawn in the order of arrival, and rows go in by key, so that overlapping batches cannot deadlock."""
    fields = {field.attname: field for field in InboxEvent._meta.fields}
    types = (f"{name} {fields[name].db_type(database.connection())}" for name in f"{_MESSAGE}, {_EVENT}".split(", "))
    return f"""
        WITH incoming AS (
            SELECT nextval((SELECT pg_get_serial_sequence('webhook_inbox_message', 'id')::regclass)) AS id, *
            FROM json_to_recordset(%(rows)s::json) AS given(start int, needs_unknown_id bool, {", ".join(types)})
        ), stored AS (
            INSERT INTO webhook_inbox_message (id, headers, body, {_MESSAGE})
            SELECT id, %(headers)s::jsonb, substring(%(bodies)s::bytea FROM start FOR size), {_MESSAGE} FROM (
                SELECT * FROM incoming WHERE (NOT needs_unknown_id OR {_ID_IS_UNKNOWN.format("incoming.id_hash")})
                AND EXISTS (SELECT {_IF_NOT_LIVE if unless_live else ""}) ORDER BY dedupe_key
            ) AS by_key
            ON CONFLICT (id_hash, dedupe_key) DO NOTHING RETURNING id
        ), queued AS (
            {_INSERT_EVENT} SELECT id, {_EVENT} FROM incoming WHERE id IN (SELECT id FROM stored)
        )
        SELECT CASE WHEN id IN (SELECT id FROM stored) THEN id END FROM incoming ORDER BY incoming.id
    """
