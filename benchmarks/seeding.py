"""Filling a PostgreSQL inbox with a history, in SQL, since sending ten million webhooks would take hours."""

import json
import time
from collections.abc import Iterator
from contextlib import contextmanager

from django.db.models import Max

from webhook_inbox.models import Attempt, EndpointSecret, InboxEvent, Message, WebhookEndpoint, database, encryption
from webhook_inbox.operations.health.traffic import count_next_block
from webhook_inbox.text import digest

SOURCE = "seeded"
SECRET = "the-secret-of-seeded-endpoints"
HANDLER = "shop.webhooks.mark_paid"
ERROR, LOCATION = "KeyError", "shop.webhooks.mark_paid:21"
GROUP = digest(HANDLER, ERROR, LOCATION)[:12]

# Event n has the id evt_<n>. The first endpoint has every second one, and all that failed.
_EVENTS = """
    FROM generate_series(%(first)s::bigint, %(last)s::bigint) AS n, LATERAL (SELECT
        'evt_' || n AS event_id,
        'in_' || n / 8 AS object_id,
        (ARRAY['invoice.paid', 'invoice.created', 'charge.succeeded'])[n %% 3 + 1] AS event_type,
        %(began)s + %(interval)s * (n - %(first)s) AS arrived,
        CASE WHEN n >= %(first_waiting)s THEN 'received' WHEN n >= %(first_failed)s THEN 'failed' ELSE 'processed' END
            AS status
    ) AS event
"""
_BODY = """
    format('{"event_id":"%%s","event_type":"%%s","data":{"id":"%%s","customer":"cus_%%s","amount":%%s,"note":"%%s"}}',
           event_id, event_type, object_id, n %% 50000, n %% 9000 + 100, repeat(md5(n::text), 28))::bytea
"""
_INSERT_MESSAGES = f"""
    INSERT INTO webhook_inbox_message (
        id, id_hash, dedupe_key, event_id, body, body_format, payload_sha256, headers, occurred_at, account,
        schema_version, request_id, traceparent, ignored_because
    )
    SELECT n, ('x' || encode(substr(sha256(event_id::bytea), 1, 8), 'hex'))::bit(64)::bigint, md5(event_id)::uuid,
        event_id, body, 'json', encode(sha256(body), 'hex'), '{{"content-type": "application/json"}}',
        to_timestamp(arrived), 'acct_' || n %% 2000, '', md5('request' || n), '', ''
    FROM (SELECT *, {_BODY} AS body {_EVENTS} OFFSET 0) AS built
"""
_INSERT_EVENTS = f"""
    INSERT INTO webhook_inbox_inboxevent (
        message_id, endpoint_id, event_type, object_id, status, received_at, finished_at, size, order_at, ready, due,
        done
    )
    SELECT n, %(first_endpoint)s + CASE WHEN n %% 2 = 0 OR status = 'failed' THEN 0 ELSE n / 8 %% %(endpoints)s END,
        event_type, object_id, status, to_timestamp(arrived),
        CASE WHEN status <> 'received' THEN to_timestamp(arrived + 0.02) END, 1024, arrived, status = 'received',
        CASE WHEN status = 'received' THEN arrived END,
        CASE WHEN status = 'processed' THEN %(done)s::jsonb END
    {_EVENTS}
"""
_INSERT_JOBS = f"""
    INSERT INTO webhook_inbox_job (event_id, handler, state, attempts, failing_since, runs_alone, key_name)
    SELECT n, '{HANDLER}', 'failed', 1, arrived, false, '' {_EVENTS} WHERE status = 'failed'
"""
_INSERT_ATTEMPTS = f"""
    INSERT INTO webhook_inbox_attempt (
        event_id, handler, number, outcome, error_type, location, error, traceback, duration, created_at, "group",
        is_open, failing_since
    )
    SELECT n, '{HANDLER}', 1, 'failed', '{ERROR}', '{LOCATION}', '''total''',
        repeat('  File "shop/webhooks.py", line 21, in mark_paid' || chr(10), 12), 0.004, to_timestamp(arrived),
        '{GROUP}', true, to_timestamp(arrived)
    {_EVENTS} WHERE status = 'failed'
"""


def seed(
    events: int, endpoints: int = 1, *, failed: int = 0, waiting: int = 0, days: float = 30
) -> list[WebhookEndpoint]:
    """Add `events` over the last `days`: first the processed, then the `failed`, then the `waiting` ones.

    They go to new endpoints of the source SOURCE, which are returned. Nothing else may use the database meanwhile.
    """
    made = _add_endpoints(endpoints)
    first = (Message.objects.aggregate(pk=Max("pk"))["pk"] or 0) + 1
    values = {
        "first": first,
        "last": first + events - 1,
        "first_failed": first + events - waiting - failed,
        "first_waiting": first + events - waiting,
        "began": time.time() - days * 86400,
        "interval": days * 86400 / max(events, 1),
        "first_endpoint": made[0].pk,
        "endpoints": endpoints,
        "done": json.dumps({HANDLER: "done"}),
    }
    with database.connection().cursor() as cursor:
        with _without_indexes():
            for statement in (_INSERT_MESSAGES, _INSERT_EVENTS, _INSERT_JOBS, _INSERT_ATTEMPTS):
                cursor.execute(statement, values)
        cursor.execute("SELECT setval(pg_get_serial_sequence('webhook_inbox_message', 'id'), %s)", [first + events])
        cursor.execute("VACUUM ANALYZE")
        while count_next_block():
            pass
        cursor.execute("ANALYZE webhook_inbox_eventcount")
    return made


def _add_endpoints(count: int) -> list[WebhookEndpoint]:
    known = WebhookEndpoint.objects.count()
    made = WebhookEndpoint.objects.bulk_create(
        WebhookEndpoint(slug=f"tenant-{known + number}", provider="generic", source=SOURCE) for number in range(count)
    )
    secret = {"encrypted_value": encryption.encrypt(SECRET.encode()), "fingerprint": encryption.fingerprint(SECRET)}
    EndpointSecret.objects.bulk_create(EndpointSecret(endpoint=endpoint, **secret) for endpoint in made)
    return made


@contextmanager
def _without_indexes() -> Iterator[None]:
    """Building an index afterwards is several times faster than keeping it up."""
    indexes = [(model, index) for model in (Message, InboxEvent, Attempt) for index in model._meta.indexes]
    [once] = Message._meta.constraints
    with database.connection().schema_editor() as editor:
        editor.execute("SET LOCAL maintenance_work_mem = '256MB'")
        editor.execute("SET CONSTRAINTS ALL IMMEDIATE")
        editor.remove_constraint(Message, once)
        for model, index in indexes:
            editor.remove_index(model, index)
        yield
        editor.add_constraint(Message, once)
        for model, index in indexes:
            editor.add_index(model, index)
