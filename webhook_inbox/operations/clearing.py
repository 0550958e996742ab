"""Taking the payload out of an event, as pruning and erasure both do."""

from collections.abc import Collection

from webhook_inbox.models import InboxEvent, Message
from webhook_inbox.operations.finding.values import by_weight
from webhook_inbox.storage import removal
from webhook_inbox.storage.dedupe import digest_of_payload


def clear_bodies(event_ids: Collection[int]) -> None:
    """Remove the bodies and headers. Where payloads are compared, a digest stays for a resend in another spelling.

    Parsing for it is the slow part, which is why it is done here and not for each request.
    """
    compared = list(Message.objects.filter(pk__in=event_ids, content_sha256="").values_list("pk", flat=True))
    for ids in by_weight(InboxEvent.objects.filter(pk__in=compared).values_list("pk", "size")):
        stored = Message.objects.filter(pk__in=ids).values_list("pk", "body", "body_format")
        removal.keep_digests([(digest_of_payload(body, form), pk) for pk, body, form in stored if body])
    Message.objects.filter(pk__in=event_ids).update(body=b"", headers={})
