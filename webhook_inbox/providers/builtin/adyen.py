import dataclasses
import secrets
from collections.abc import Sequence
from typing import Any

from django.http import HttpResponse

from webhook_inbox.providers import (
    Body,
    Dedupe,
    Event,
    Guide,
    Header,
    Hmac,
    Provider,
    Reason,
    Receipt,
    Refusal,
    Request,
    Stages,
)
from webhook_inbox.providers.batches import objects
from webhook_inbox.providers.fields import NOWHERE, as_text
from webhook_inbox.providers.lookups import ByKind
from webhook_inbox.providers.stages import is_lower
from webhook_inbox.text import utf8

ITEMS, ITEM = Body("notificationItems"), Body("NotificationRequestItem")
ITEM_SIGNATURE = Body("additionalData.hmacSignature")
SIGNED_FIELDS = (
    Body("pspReference"),
    Body("originalReference"),
    Body("merchantAccountCode"),
    Body("merchantReference"),
    Body("amount.value"),
    Body("amount.currency"),
    Body("eventCode"),
    Body("success"),
)
SEQUENCE_NUMBER = Body("data.sequenceNumber")
MODES = {"true": True, "false": False, "live": True, "test": False}
# The objects of platform and management webhooks that have no `data.id`.
OBJECTS = {
    "*.accountHolder.*": Body("data.accountHolder.id"),
    "*.balanceAccount.*": Body("data.balanceAccount.id"),
    "*.balanceAccountPayoutSchedule.*": Body("data.balanceAccountPayoutScheduleId"),
    "*.balanceAccountSweep.*": Body("data.sweep.id"),
    "*.balancePlatformPayoutSchedule.*": Body("data.balancePlatformPayoutScheduleId"),
    "*.mandate.*": Body("data.mandate.id"),
    "*.paymentInstrument.*": Body("data.paymentInstrument.id"),
    "merchant.*": Body("data.merchantId"),
    "recurring.token.*": Body("data.storedPaymentMethodId"),
    "terminal*": Body("data.uniqueTerminalId") | Body("data.terminalId"),
}


def hex_key(secret: str) -> bytes:
    try:
        return bytes.fromhex(secret)
    except ValueError:
        raise ValueError("An Adyen HMAC key has only hexadecimal digits. Is this the API key?") from None


def signed_values(item: Any) -> list[str]:
    values = [field.find(item) for field in SIGNED_FIELDS]
    if any(isinstance(value, dict | list) for value in values):  # It would pass for an absent field.
        raise Refusal(Reason.INVALID_PAYLOAD, "A signed field of an item is not a single value.")
    return [str(value).lower() if isinstance(value, bool) else as_text(value) for value in values]


def alone(request: Request, item: dict[str, Any]) -> Request:
    """Return a request whose payload is this item, for the scheme that signs one."""
    single = dataclasses.replace(request)
    single.payload = item
    return single


def is_standard(payload: Any) -> bool:
    return ITEMS.find(payload) is not None


BODY_SCHEME = Hmac(Header("HmacSignature"), encoding="base64", key=hex_key)
ITEM_SCHEME = dataclasses.replace(
    BODY_SCHEME, place=ITEM_SIGNATURE, signed=lambda request: b":".join(map(utf8, signed_values(request.payload)))
)


class Adyen(Provider):
    label = "Adyen"
    guide = Guide(
        secret="In the Customer Area, edit the webhook and generate its HMAC key under Security.",
        authenticated="In a standard webhook, eight fields of every item: `pspReference`, `originalReference`, "
        "`merchantAccountCode`, `merchantReference`, the amount's `value` and `currency`, `eventCode` and `success`. "
        "In a platform or management webhook, the body. No time is signed.",
        dedupe="The eight signed fields, so a change of `success` or of the amount is a new event. For a platform "
        "or management webhook, the payload. A key lasts 31 days. Adyen advises using the details of the latest "
        "duplicate, but the first is kept: its handlers may have run already, and a duplicate can differ only in "
        "unsigned fields, such as `eventDate` and `reason`, which whoever captures a request could rewrite.",
        retries="For 30 days, oldest first.",
        notes="Each item is an event, with the envelope's `live` added. An `AUTHORISATION` whose `success` is "
        '`"false"` is a refused payment. Choose JSON as the method: forms and SOAP are not read. '
        "Test mode is read from `live`, which is not signed, or from `environment`.",
    )
    scheme = BODY_SCHEME
    event_id = NOWHERE
    event_type = Body("eventCode") | Body("type") | Body("eventType")
    occurred_at = Body("eventDate") | Body("timestamp") | Body("createdAt")
    object_id = Body("originalReference") | Body("pspReference") | Body("data.id") | ByKind(event_type, OBJECTS)
    stages = Stages(
        "PENDING",
        ("AUTHORISATION", "*.created"),
        ...,
        ("CAPTURE_FAILED", "CANCELLATION", "CANCEL_OR_REFUND", "REFUND", "CHARGEBACK", "*.deleted"),
        ("REFUND_FAILED", "REFUNDED_REVERSED", "CHARGEBACK_REVERSED"),
        "SECOND_CHARGEBACK",
        without_times=True,  # A platform's disputes have none. A payment's items always do.
    )
    account = Body("merchantAccountCode") | Body("data.balancePlatform") | Body("data.merchantId")
    dedupe = Dedupe.CONTENT
    key_lifetime = 31 * 24 * 3600
    retries_429 = True
    credential_fields = (ITEM_SIGNATURE.path,)  # It would also vouch for other values of the unsigned fields.
    sample_type = "CAPTURE"
    sample_payload = {
        "originalReference": "SAMPLEPAYMENT001",
        "merchantAccountCode": "SampleMerchant",
        "merchantReference": "order-1001",
        "amount": {"value": 1050, "currency": "EUR"},
        "success": "true",
    }

    def verify(self, request: Request, secret: str) -> None:
        if BODY_SCHEME.place.read(request) or not (is_standard(request.payload) and (items := self.items(request))):
            BODY_SCHEME.verify(request, secret)
        else:
            for item in items:
                ITEM_SCHEME.verify(alone(request, item), secret)

    def items(self, request: Request) -> list[dict[str, Any]]:
        if not is_standard(request.payload):
            return super().items(request)
        return objects([ITEM.find(wrapper) for wrapper in objects(ITEMS.find(request.payload))])

    def event(self, request: Request, item: dict[str, Any]) -> Event:
        if item is not request.payload and isinstance(live := request.payload.get("live"), str | bool):
            item = {"live": live[:255] if isinstance(live, str) else live, **item}
        return super().event(request, item)

    def identity(self, request: Request, item: dict[str, Any]) -> Any:
        return item if item is request.payload else signed_values(item)

    def leads_to(self, first: Any, second: Any) -> bool:
        return is_lower(SEQUENCE_NUMBER.find(first), SEQUENCE_NUMBER.find(second))

    def is_live(self, payload: Any) -> bool | None:
        live = Body("live").find(payload)
        return live if isinstance(live, bool) else MODES.get(as_text(live or Body("environment").find(payload)))

    def answer(self, request: Request, receipts: Sequence[Receipt]) -> HttpResponse:
        return HttpResponse("[accepted]", content_type="text/plain")  # Older webhooks may still expect this text.

    def sample(self) -> Any:
        return super().sample() | {"pspReference": secrets.token_hex(8).upper()}

    def envelope(self, payload: Any) -> Any:
        if isinstance(payload, dict) and payload.keys() & {ITEMS.path, "data", "type"}:
            return payload
        items = payload if isinstance(payload, list) else [payload]
        return {ITEMS.path: [item if ITEM.find(item) else {ITEM.path: item} for item in items]}

    def label_item(self, request: Request, item: dict[str, Any], event_id: str | None, event_type: str | None) -> None:
        if item is not request.payload:
            super().label_item(request, item, event_id, event_type)
        elif event_type is not None:
            Body("type").write(request, event_type)

    def sign(self, request: Request, secret: str) -> None:
        items = self.items_if_any(request) if is_standard(request.payload_if_any) else []
        for item in items:
            ITEM_SCHEME.sign(alone(request, item), secret)
        if items:
            request.set_payload(request.payload)
        else:
            BODY_SCHEME.sign(request, secret)
