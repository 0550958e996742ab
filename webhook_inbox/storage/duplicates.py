"""Counting the copies of each event, and keeping the latest few."""

from collections.abc import Collection
from datetime import datetime

from webhook_inbox.models import Duplicate, DuplicateCount, InboxEvent, database
from webhook_inbox.models.sql import Statement

MAX_KEPT = 10

# In the order of their ids, so that overlapping batches cannot deadlock.
_COUNT = Statement("""
    INSERT INTO webhook_inbox_duplicatecount (event_id, count)
    SELECT id, 1 FROM webhook_inbox_message WHERE id = ANY(%(ids)s::bigint[]) ORDER BY id
    ON CONFLICT (event_id) DO UPDATE SET count = webhook_inbox_duplicatecount.count + 1
""")
_KEEP = Statement(f"""
    INSERT INTO webhook_inbox_duplicate (event_id, slot, request_id, received_at)
    SELECT event_id, count - count / {MAX_KEPT} * {MAX_KEPT}, %(request_id)s, %(received_at)s::timestamptz
    FROM webhook_inbox_duplicatecount WHERE event_id = ANY(%(ids)s::bigint[])
    ON CONFLICT (event_id, slot) DO UPDATE SET request_id = excluded.request_id, received_at = excluded.received_at
""")


@database.retried_on_conflict
def record(event_ids: Collection[int], request_id: str, received_at: datetime) -> None:
    connection, ids = database.connection(), list(event_ids)
    with database.atomic():  # The count's lock gives simultaneous copies a slot each.
        _COUNT(connection, ids=ids)
        _KEEP(connection, ids=ids, request_id=request_id, received_at=received_at)


def count(event: InboxEvent) -> int:
    return DuplicateCount.objects.filter(event=event).values_list("count", flat=True).first() or 0


def latest(event: InboxEvent) -> list[Duplicate]:
    return list(Duplicate.objects.filter(event=event).order_by("-received_at"))
