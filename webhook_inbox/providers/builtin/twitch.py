from typing import Any

from webhook_inbox.providers import Body, Fixed, Guide, Handshake, Header, Hmac, Request, Stages, Timestamp
from webhook_inbox.providers.fields import When, id_and_kind
from webhook_inbox.providers.retries import MarksRetries

CHALLENGE = Body("challenge")
SENT = Header("Twitch-Eventsub-Message-Timestamp")


def is_notification(request: Request) -> bool:
    """Judged by the body, since the header that names the kind of message is not signed."""
    return any(Body(key).find(request.payload) is not None for key in ("event", "events"))


class Twitch(MarksRetries):
    label = "Twitch"
    guide = Guide(
        secret="Generate one, and pass it as the transport's `secret` when you create each subscription.",
        authenticated="The id, the body and the time of sending, within ten minutes, or 48 hours for a retry.",
        dedupe="`Twitch-Eventsub-Message-Id`.",
        retries="A few times. Repeated failures revoke the subscription.",
        notes="The type is that of the subscription, or `revocation` when Twitch ends it. The challenge is answered.",
    )
    event_id = Header("Twitch-Eventsub-Message-Id")
    scheme = Hmac(
        Header("Twitch-Eventsub-Message-Signature"),
        prefix="sha256=",
        signed="{id}{timestamp}{body}",
        values={"id": event_id},
        timestamp=Timestamp(SENT, tolerance=600, unit="iso"),
    )
    event_type = When(is_notification, Body("subscription.type"), Fixed("revocation"))
    occurred_at = SENT
    object_id, object_scope = id_and_kind("event.id", "event.user_id", "event.broadcaster_user_id")
    stages = Stages(
        ("*.begin", "channel.channel_points_*.add"), ..., "*.lock", ("*.end", "channel.channel_points_*.remove")
    )
    account = Body("subscription.condition.broadcaster_user_id") | Body("event.broadcaster_user_id")
    schema_version = Body("subscription.version")
    mistaken_secrets = {"oauth:": "a Twitch access token"}
    sample_type = "stream.offline"
    sample_payload = {"broadcaster_user_id": "1", "broadcaster_user_login": "sample"}

    def is_retry(self, request: Request) -> bool:
        return request.header("Twitch-Eventsub-Message-Retry") not in ("", "0")

    def verified_handshake(self, request: Request, secret: str) -> Handshake | None:
        return Handshake.echo(challenge) if (challenge := CHALLENGE.read(request)) else None

    def envelope(self, payload: Any) -> Any:
        is_whole = not isinstance(payload, dict) or payload.keys() & {"subscription", "event", "challenge"}
        return payload if is_whole else {"subscription": {"version": "1"}, "event": payload}

    def label_item(self, request: Request, item: dict[str, Any], event_id: str | None, event_type: str | None) -> None:
        if event_type == "revocation":
            item.pop("event", None)
            request.set_payload(item)
        super().label_item(request, item, event_id, event_type)
