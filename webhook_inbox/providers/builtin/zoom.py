import hmac
from typing import Any

from django.http import JsonResponse

from webhook_inbox.providers import (
    Body,
    Dedupe,
    Event,
    Guide,
    Handshake,
    Header,
    Hmac,
    Provider,
    Request,
    Stages,
    Timestamp,
)
from webhook_inbox.providers.base import content_digest
from webhook_inbox.providers.events import Alias
from webhook_inbox.providers.fields import NOWHERE
from webhook_inbox.text import utf8


def of_any_object(action: str) -> tuple[str, ...]:
    """A recording's events name its meeting, and the deletion of a recording does not end that."""
    return tuple(f"{kind}.{action}" for kind in ("meeting", "webinar", "session", "user"))


class Zoom(Provider):
    label = "Zoom"
    guide = Guide(
        secret="The Secret Token on the app's Access page, not the older Verification Token.",
        authenticated="The body and the time of sending. Its age is not limited, since a retry may keep it.",
        dedupe="The payload, which holds the time of the event in milliseconds, without its `download_token`.",
        retries="Three times, after 5, 20 and 60 minutes.",
        notes="The URL validation is answered once its signature is verified, so add the secret first. A "
        "recording's `download_token` is kept for handlers, and anyone who reads it can download for a day.",
    )
    scheme = Hmac(
        Header("X-Zm-Signature"),
        prefix="v0=",
        signed="v0:{timestamp}:{body}",
        timestamp=Timestamp(Header("X-Zm-Request-Timestamp"), tolerance=None),
    )
    event_id = NOWHERE
    event_type = Body("event")
    occurred_at = Body("event_ts")
    object_id = Body("payload.object.uuid") | Body("payload.object.id") | Body("payload.object.call_id")
    # Each person in a meeting comes and goes independently.
    object_scope = (
        Body("payload.object.participant.participant_uuid")
        | Body("payload.object.participant.user_id")
        | Body("payload.object.registrant.id")
    )
    stages = Stages(
        of_any_object("created"), of_any_object("started"), ..., of_any_object("ended"), of_any_object("deleted")
    )
    account = Body("payload.account_id")
    dedupe = Dedupe.CONTENT
    volatile = ("download_token",)
    mistaken_secrets = {"eyJ": "a Zoom access token"}
    sample_type = "meeting.started"
    sample_payload = {"payload": {"account_id": "account_sample", "object": {"id": "1", "uuid": "meeting_sample"}}}

    def verified_handshake(self, request: Request, secret: str) -> Handshake | None:
        # Only after verification: the answer signs whatever text it is given.
        if self.event_type.read(request) != "endpoint.url_validation":
            return None
        token = Body("payload.plainToken").read(request)
        proof = hmac.digest(utf8(secret), utf8(token), "sha256").hex()
        return Handshake(JsonResponse({"plainToken": token, "encryptedToken": proof}))

    def event(self, request: Request, item: dict[str, Any]) -> Event:
        event = super().event(request, item)
        if "download_token" in item:
            event.aliases = (Alias(content_digest(item)),)  # The id that 0.1.0 gave it.
        return event
