"""Counting the copies of each event, and keeping the latest few."""

from collections.abc import Collection
from datetime import datetime

from django.db.models import F

from webhook_inbox.models import Duplicate, DuplicateCount, InboxEvent, database
from webhook_inbox.storage import sql

MAX_KEPT = 10


@database.retried_on_conflict
def record(event_ids: Collection[int], request_id: str, received_at: datetime) -> None:
    counts = DuplicateCount.objects.filter(pk__in=sql.among(event_ids))
    with database.atomic():
        zeros = [DuplicateCount(pk=pk, count=0) for pk in sorted(event_ids)]
        DuplicateCount.objects.bulk_create(zeros, sql.STEP, ignore_conflicts=True)
        # The locks give simultaneous copies a slot each. They are taken in order, so that batches cannot deadlock.
        copies = [
            Duplicate(event_id=pk, slot=(count + 1) % MAX_KEPT, request_id=request_id, received_at=received_at)
            for pk, count in counts.order_by("pk").select_for_update().values_list("pk", "count")
        ]
        counts.update(count=F("count") + 1)
        replaced, key = ["request_id", "received_at"], ["event", "slot"]
        Duplicate.objects.bulk_create(
            copies, sql.STEP, update_conflicts=True, update_fields=replaced, unique_fields=key
        )


def count(event: InboxEvent) -> int:
    return DuplicateCount.objects.filter(event=event).values_list("count", flat=True).first() or 0


def latest(event: InboxEvent) -> list[Duplicate]:
    return list(Duplicate.objects.filter(event=event).order_by("-received_at"))
