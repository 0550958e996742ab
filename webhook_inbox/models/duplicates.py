"""A bounded record of the copies of each event: how many came, and the latest few.

It stands apart from the event, whose row a running handler may hold.
"""

from django.db import models
from django.utils.translation import gettext_lazy as _

from webhook_inbox.models.database import InboxModel
from webhook_inbox.models.event import InboxEvent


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
