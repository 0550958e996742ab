from typing import Any

from webhook_inbox.providers import Body, Dedupe, Event, Guide, Header, Provider, Request, Stages, Token
from webhook_inbox.providers.base import content_digest
from webhook_inbox.providers.events import Alias
from webhook_inbox.providers.fields import NOWHERE, as_text
from webhook_inbox.providers.lookups import ByKind, Latest
from webhook_inbox.providers.times import read_time

UPDATED = Body("data.updated")
# These often hold a `payment_id` too, and then go by it.
REFUNDS_AND_SESSIONS = {"refund.*": Body("data.refund_id"), "payment_session.*": Body("data.payment_session_id")}
OBJECTS = REFUNDS_AND_SESSIONS | {
    "account.*": Body("data.user_id"),
    "payment_request.*": Body("data.payment_request_id"),
    "payment_token.*": Body("data.payment_token_id"),
    "*payout.*": Body("data.payout_id"),
}


def is_dated_twice(item: dict[str, Any]) -> bool:
    """Xendit describes an envelope's `created` as the time of the delivery attempt. `data.updated` dates the change."""
    return "created" in item and bool(read_time(as_text(UPDATED.find(item))))


class Xendit(Provider):
    label = "Xendit"
    guide = Guide(
        secret="The webhook verification token, under Settings, Webhooks.",
        authenticated="Only the sender, by a fixed token. Nothing is signed.",
        dedupe="The payload, since there is no event id. Where `data.updated` dates the change, the envelope's "
        "`created` is left out, as a retry may renew it.",
        retries="Six times, the first after 15 minutes, in no particular order.",
        notes="The type is `event`. An invoice callback has none, so its type is its `status`, as in `PAID`.",
    )
    scheme = Token(Header("X-Callback-Token"))
    event_id = NOWHERE
    event_type = Body("event") | Body("status")
    # `Latest` passes over a value that is no time.
    occurred_at = Latest(UPDATED.path) | Latest("updated") | Latest("updated_at") | Body("created")
    object_id = Body("data.id") | Body("data.payment_id") | Body("id") | ByKind(event_type, OBJECTS)
    object_scope = ByKind(event_type, REFUNDS_AND_SESSIONS)
    stages = Stages(
        ("PENDING", "ACCEPTED", "REQUESTED", "REQUIRES_ACTION"),
        "AUTHORIZED",
        ...,
        ("EXPIRED", "FAILED", "CANCELED", "CANCELLED"),  # A late payment can still follow.
        ("PAID", "SUCCEEDED", "COMPLETED"),
        ("SETTLED", "REFUNDED", "REVERSED", "VOIDED"),
        of=[Body("data.status"), Body("status")],
        without_times=True,
    )
    account = Body("business_id") | Body("user_id")
    schema_version = Body("api_version")
    dedupe = Dedupe.CONTENT
    retries_429 = True
    mistaken_secrets = {"xnd_": "a Xendit API key"}
    sample_type = "payment.succeeded"
    sample_payload = {"data": {"id": "py-sample", "status": "SUCCEEDED", "amount": 1050}}

    def identity(self, request: Request, item: dict[str, Any]) -> Any:
        return {key: value for key, value in item.items() if key != "created"} if is_dated_twice(item) else item

    def event(self, request: Request, item: dict[str, Any]) -> Event:
        event = super().event(request, item)
        if is_dated_twice(item):
            event.aliases = (Alias(content_digest(item)),)  # The id that version 0.1.0 stored.
        return event
