from typing import Any

from webhook_inbox.providers import Body, Dedupe, Event, Guide, Hmac, Part, Provider, Request, Stages, Timestamp
from webhook_inbox.providers.base import content_digest
from webhook_inbox.providers.events import Alias
from webhook_inbox.providers.fields import NOWHERE

IDENTITY = (Body("event"), Body("payload.uri"), Body("created_at"))
UPDATED_AT = Body("payload.updated_at")


class Calendly(Provider):
    label = "Calendly"
    guide = Guide(
        secret="Generate one, and give it as `signing_key` when you create the subscription. Without it Calendly "
        "signs nothing.",
        authenticated="The body and the time of sending, within 25 hours, since a retry may keep its first signature.",
        dedupe="The body's `event`, `payload.uri` and `created_at`, and for an update also `payload.updated_at`.",
        retries="For 24 hours. A subscription with no success in that time is disabled, and must be made again.",
    )
    scheme = Hmac(
        Part("Calendly-Webhook-Signature", "v1"),
        signed="{timestamp}.{body}",
        timestamp=Timestamp(Part("Calendly-Webhook-Signature", "t"), 25 * 3600),
    )
    event_id = NOWHERE
    event_type = Body("event")
    occurred_at = Body("created_at")
    object_id = Body("payload.uri")
    # Not the no-shows, whose object is the invitee.
    stages = Stages(("invitee.created", "event_type.created"), ..., ("invitee.canceled", "event_type.deleted"))
    dedupe = Dedupe.CONTENT
    retries_429 = True
    mistaken_secrets = {"eyJ": "a Calendly access token"}
    sample_type = "invitee.created"
    sample_payload = {"payload": {"uri": "https://api.calendly.com/scheduled_events/sample/invitees/sample"}}

    def identity(self, request: Request, item: dict[str, Any]) -> Any:
        parts = [field.read(request, item) for field in IDENTITY]
        if not all(parts):
            return item
        # `created_at` is in whole seconds, which two updates may share.
        updated_at = UPDATED_AT.read(request, item) if parts[0].endswith(".updated") else ""
        return [*parts, updated_at] if updated_at else parts

    def event(self, request: Request, item: dict[str, Any]) -> Event:
        event = super().event(request, item)
        parts = [field.read(request, item) for field in IDENTITY]
        if all(parts) and (former_id := content_digest(parts)) != event.id:
            event.aliases = (Alias(former_id, same_payload=True),)  # The id that 0.1.0 gave to an update.
        return event
