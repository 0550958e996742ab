"""Counting the copies of each event, and keeping the latest few."""

from collections.abc import Collection
from datetime import datetime

from webhook_inbox.models import Duplicate, DuplicateCount, InboxEvent, database
from webhook_inbox.storage import sql

MAX_KEPT = 10


@database.retried_on_conflict
def record(event_ids: Collection[int], request_id: str, received_at: datetime) -> None:
    """The ORM has no upsert that adds to a column, and its four queries would double the cost of a resend."""
    ids, moment = sql.id_list(event_ids), database.connection().ops.adapt_datetimefield_value(received_at)
    # In the order of their ids, so that overlapping batches cannot deadlock.
    add_one = f"""
        INSERT INTO webhook_inbox_duplicatecount (event_id, count)
        SELECT id, 1 FROM webhook_inbox_message WHERE id IN ({ids}) ORDER BY id
        ON CONFLICT (event_id) DO UPDATE SET count = webhook_inbox_duplicatecount.count + 1
    """
    keep = f"""
        INSERT INTO webhook_inbox_duplicate (event_id, slot, request_id, received_at)
        SELECT event_id, count %% {MAX_KEPT}, %s, %s FROM webhook_inbox_duplicatecount WHERE event_id IN ({ids})
        ON CONFLICT (event_id, slot) DO UPDATE SET request_id = excluded.request_id, received_at = excluded.received_at
    """
    with database.atomic():  # The count's lock gives simultaneous copies a slot each.
        sql.execute(add_one)
        sql.execute(keep, [request_id, moment])


def count(event: InboxEvent) -> int:
    return DuplicateCount.objects.filter(event=event).values_list("count", flat=True).first() or 0


def latest(event: InboxEvent) -> list[Duplicate]:
    return list(Duplicate.objects.filter(event=event).order_by("-received_at"))
