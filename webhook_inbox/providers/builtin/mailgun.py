import secrets
from typing import Any

from webhook_inbox.providers import Body, Fixed, Guide, Hmac, Joined, Provider, Request, Stages, Timestamp, formats
from webhook_inbox.providers.fields import Derived, Field, When, as_text


class Last(Body):
    """A sender's own variable can repeat the name of a form field. Mailgun's comes last."""

    def read(self, request: Request, item: Any = None) -> str:
        value = self.find(request.payload)
        return as_text(value[-1] if isinstance(value, list) and value else value)


class Signatures(Body):
    """A subaccount's event is signed with the primary account's key as well."""

    def read(self, request: Request, item: Any = None) -> str:
        return ",".join(filter(None, [super().read(request), Body("signature.parent-signature").read(request)]))


def is_nested(request: Request) -> bool:
    return any(isinstance(Body(key).find(request.payload), dict) for key in ("signature", "event-data"))


def signed_value(name: str) -> Field:
    return When(is_nested, Body(f"signature.{name}"), Last(name))


def recipient(item: Any) -> str:
    return as_text(Body("event-data.recipient").find(item) or item.get("recipient")).lower()


class Mailgun(Provider):
    label = "Mailgun"
    guide = Guide(
        secret="The HTTP webhook signing key, in the account's API security settings. It is not an API key.",
        authenticated="Only a token and the time of sending, within 24 hours. The event itself is not signed, so use "
        "HTTPS. The signature is removed before the event is stored.",
        dedupe="The signed token, so that a signature that someone has seen cannot bring a second event.",
        retries="For eight hours, except for `delivered` events, which are sent once.",
        notes="The object is the message, and `is_stale` looks at each recipient apart. Mail from a route has the type "
        "`inbound`. Each attachment is a dictionary of `filename`, `content_type`, `size` and `base64`.",
    )
    event_id = signed_value("token")
    scheme = Hmac(
        When(is_nested, Signatures("signature.signature"), Last("signature")),
        signed="{timestamp}{token}",
        values={"token": event_id},
        timestamp=Timestamp(signed_value("timestamp"), tolerance=24 * 3600),
    )
    event_type = When(is_nested, Body("event-data.event"), Body("event") | Body("event.0") | Fixed("inbound"))
    occurred_at = When(is_nested, Body("event-data.timestamp"), Last("timestamp"))
    object_id = Body("event-data.message.headers.message-id") | Body("Message-Id") | Body("message-id")
    object_scope = Derived(recipient)
    stages = Stages(
        "accepted",
        "failed.temporary",
        ...,
        ("failed*", "bounced", "dropped"),
        "opened",
        "clicked",
        ("complained", "unsubscribed"),
        of=[Joined(event_type, Body("event-data.severity"))],
    )
    account = Body("event-data.account.id") | Body("event-data.domain.name") | Body("domain")
    body_formats = (formats.JSON, formats.FORM, formats.MULTIPART)
    max_body_size = 64 * 1024 * 1024  # Mail of 25 MB, which a route sends in several renderings.
    credential_fields = ("signature",)
    mistaken_secrets = {"pubkey-": "Mailgun's public validation key"}
    sample_type = "delivered"
    sample_payload = {"recipient": "someone@example.com", "message": {"headers": {"message-id": "sample@example.com"}}}

    def envelope(self, payload: Any) -> Any:
        is_whole = not isinstance(payload, dict) or payload.keys() & {"event-data", "signature", "sender", "body-plain"}
        return payload if is_whole else {"event-data": payload}

    def fresh_id(self) -> str:
        return secrets.token_hex(25)

    def sign(self, request: Request, secret: str) -> None:
        self.event_id.fill(request, self.fresh_id())
        super().sign(request, secret)
