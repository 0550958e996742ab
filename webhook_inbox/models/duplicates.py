"""A bounded record of the copies of each event: how many came, and the latest few.

It stands apart from the event, whose row a running handler may hold.
"""

from collections.abc import Collection
from datetime import datetime

from django.db import models
from django.utils.translation import gettext_lazy as _

from webhook_inbox.models import database
from webhook_inbox.models.database import InboxModel
from webhook_inbox.models.event import InboxEvent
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


class DuplicateCount(InboxModel):
    """How many later requests brought an event again."""

    # A constraint would make each write wait for a lock on the event.
    event = models.OneToOneField(InboxEvent, models.CASCADE, primary_key=True, db_constraint=False, related_name="+")
    count = models.BigIntegerField()

    def __str__(self) -> str:
        return str(self.count)


class Duplicate(InboxModel):
    """One of the latest requests that brought an event again."""

    id = models.BigAutoField(primary_key=True)
    event = models.ForeignKey(InboxEvent, models.CASCADE, db_constraint=False, db_index=False, related_name="+")
    slot = models.SmallIntegerField()  # They are used in turn, so that the newest replaces the oldest.
    request_id = models.CharField(_("request id"), max_length=128)
    received_at = models.DateTimeField(_("received"))

    class Meta(InboxModel.Meta):
        constraints = [models.UniqueConstraint(fields=["event", "slot"], name="webhook_inbox_duplicate_slot")]
        indexes = [models.Index(fields=["request_id"], name="webhook_inbox_resent_request")]

    def __str__(self) -> str:
        return self.request_id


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
