"""Taking the payload out of an event, as pruning and erasure both do."""

from collections.abc import Collection

from webhook_inbox.models import InboxEvent, Message, database
from webhook_inbox.models.dedupe import digest_of_payload
from webhook_inbox.operations.finding.values import by_weight

_CLEAR = "UPDATE webhook_inbox_message SET content_sha256 = %s, body = %s, headers = '{}' WHERE id = %s"


def clear_bodies(event_ids: Collection[int]) -> None:
    """Remove the bodies and headers. A digest of each payload stays, which a resend in another spelling will match."""
    for ids in by_weight(InboxEvent.objects.filter(pk__in=event_ids).values_list("pk", "size")):
        stored = Message.objects.filter(pk__in=ids).values_list("pk", "body", "body_format", "content_sha256")
        rows = [(digest_of_payload(body, form) if body else kept, b"", pk) for pk, body, form, kept in stored]
        with database.connection().cursor() as cursor:
            cursor.executemany(_CLEAR, rows)
