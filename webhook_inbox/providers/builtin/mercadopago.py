import secrets
import uuid
from collections.abc import Iterable
from typing import Any

from webhook_inbox.providers import (
    Body,
    Event,
    Guide,
    Header,
    Hmac,
    Part,
    Provider,
    Query,
    Reason,
    Refusal,
    Request,
    Stages,
    Timestamp,
)
from webhook_inbox.providers.base import content_digest
from webhook_inbox.providers.fields import as_text
from webhook_inbox.providers.times import read_time
from webhook_inbox.text import utf8

SIGNED_ID, REQUEST_ID, SIGNED_TIME = Query("data.id"), Header("X-Request-Id"), Part("X-Signature", "ts")
CLAIMED_ID = Body("data.id")


class AnyUnit(Timestamp):
    """The time comes in seconds or in milliseconds."""

    def seconds(self, text: str) -> float:
        moment = read_time(text)
        return moment.timestamp() if moment else super().seconds(text)


class Manifest(Hmac):
    def messages(self, request: Request) -> Iterable[bytes]:
        object_id, rest = SIGNED_ID.read(request), {"request-id": REQUEST_ID.read(request)}
        if ";" in object_id:  # It could swallow the pair that follows it.
            raise Refusal(Reason.INVALID_SIGNATURE_FORMAT, f"There is a semicolon in {SIGNED_ID}.")
        for spelling in (object_id, object_id.lower()):
            pairs = {"id": spelling, **rest, "ts": SIGNED_TIME.require(request)}
            yield utf8("".join(f"{name}:{value};" for name, value in pairs.items() if value))


class MercadoPago(Provider):
    label = "Mercado Pago"
    guide = Guide(
        secret="The secret signature, shown under Webhooks in the application's notification settings.",
        authenticated="Only the object's id in the query, and `X-Request-Id`, which a proxy must pass on unchanged. "
        "The body is not signed, though it must name the same object: fetch the object from the API.",
        dedupe="The object's id together with the payload, less its count of `attempts`. For a notification without "
        "an `id` the key lasts a day.",
        retries="Every 15 minutes.",
        notes="The type is `action`, as in `payment.updated`. The signed time is checked only with the option "
        "`tolerance`. QR code and IPN notifications are unsigned, and are refused. Test mode is read from "
        "`live_mode`, which is not signed, and which is true for a test user's payment with production credentials.",
    )
    scheme = Manifest(Part("X-Signature", "v1"), timestamp=AnyUnit(SIGNED_TIME, tolerance=None))
    event_type = Body("action") | Body("type") | Body("topic")
    object_id = CLAIMED_ID | SIGNED_ID
    object_scope = Body("type") | Body("topic")
    # There is no time to go by: `date_created` may date the object and not the notification.
    stages = Stages(
        ("created", "*.created"),
        ...,
        ("order.processed", "order.canceled", "order.expired"),
        ("order.refunded", "order.charged_back"),
        without_times=True,
    )
    account = Body("user_id")
    schema_version = Body("api_version")
    id_required = False
    volatile = ("attempts",)
    key_lifetime = 24 * 3600
    retries_429 = True
    mistaken_secrets = dict.fromkeys(("APP_USR-", "TEST-"), "a Mercado Pago access token or public key")
    sample_type = "payment.updated"
    sample_payload = {"action": sample_type, "type": "payment", "api_version": "v1", "data": {"id": "1001"}}

    def verify(self, request: Request, secret: str) -> None:
        super().verify(request, secret)
        claimed = CLAIMED_ID.find(request.payload_if_any)
        if claimed is not None and as_text(claimed).lower() != SIGNED_ID.read(request).lower():
            raise Refusal(Reason.SIGNATURE_MISMATCH, "The body's data.id is not the one that is signed in the query.")

    def identity(self, request: Request, item: dict[str, Any]) -> Any:
        object_id = (SIGNED_ID | CLAIMED_ID).read(request, item)
        return [object_id.lower(), super().identity(request, item)]

    def event(self, request: Request, item: dict[str, Any]) -> Event:
        event = super().event(request, item)
        event.scope = content_digest(self.identity(request, item))  # The id is unsigned, and may not be unique.
        return event

    def is_live(self, payload: Any) -> bool | None:
        return live if isinstance(live := Body("live_mode").find(payload), bool) else None

    def fresh_id(self) -> str:
        return str(secrets.randbits(48))

    def sign(self, request: Request, secret: str) -> None:
        if object_id := as_text(CLAIMED_ID.find(request.payload_if_any)):
            SIGNED_ID.fill(request, object_id)
        REQUEST_ID.fill(request, str(uuid.uuid4()))
        super().sign(request, secret)
