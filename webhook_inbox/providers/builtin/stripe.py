from typing import Any

from webhook_inbox.providers import Body, Event, Guide, Hmac, Joined, Part, Provider, Request, Stages, Timestamp

OBJECT, BEFORE = Body("data.object"), Body("data.previous_attributes")
KIND = Body("data.object.object")
# Users choose the ids of these, and change one by deleting it and making it again.
REPLACEABLE = ("coupon", "plan", "product")


def has_values(state: Any, values: Any) -> bool:
    """Of a nested object only the changed keys are listed, and one that did not exist is listed as null."""
    if isinstance(state, dict) and isinstance(values, dict):
        return all(has_values(state.get(key), value) for key, value in values.items())
    if isinstance(state, list) and isinstance(values, list):
        return len(state) == len(values) and all(map(has_values, state, values, strict=False))
    return bool(state == values)


class Stripe(Provider):
    label = "Stripe"
    guide = Guide(
        secret="In the Dashboard, open the webhook destination and reveal its signing secret, which begins with "
        "`whsec_`. `stripe listen` prints a different one.",
        authenticated="The body and the time of sending, within 300 s.",
        dedupe="The body's `id`. Stripe sometimes makes two events for one change: use `once_per` for those.",
        retries="For three days in live mode, in no particular order.",
        notes="Snapshot and thin events are both read. A live Connect endpoint also gets the test-mode events of "
        "connected accounts, which are stored as ignored. Times are whole seconds, so within "
        "one second the object's stage decides the order, and then, for `is_stale`, `previous_attributes`.",
    )
    scheme = Hmac(
        Part("Stripe-Signature", "v1"),
        signed="{timestamp}.{body}",
        timestamp=Timestamp(Part("Stripe-Signature", "t")),
    )
    occurred_at = Body("created")
    object_id = Body("data.object.id") | Body("related_object.id")
    object_scope = KIND | Body("related_object.type")  # Users choose some ids.
    account = Body("account") | Body("context")
    schema_version = Body("api_version")
    stages = Stages(
        "*.created",
        ("subscription.incomplete", "invoice.draft", "charge.pending"),
        ...,
        "invoice.uncollectible",  # It can still be paid or voided.
        (
            *("subscription.canceled", "subscription.incomplete_expired", "invoice.paid", "invoice.void"),
            *("*_intent.succeeded", "*_intent.canceled", "checkout.session.async_payment_*", "payout.paid"),
            *("dispute.won", "dispute.lost", "dispute.warning_closed", "payment_method.detached"),
        ),
        ("*.deleted", "payout.failed", "refund.failed"),  # Money that was sent can still come back.
        of=(Body("type"), Joined(KIND, Body("data.object.status"))),
    )
    retries_429 = True
    mistaken_secrets = {
        "sk_": "a Stripe API key",
        "rk_": "a restricted Stripe API key",
        "pk_": "a publishable Stripe API key",
        "we_": "the id of the webhook endpoint",
    }
    sample_type = "invoice.paid"
    sample_payload = {
        "object": "event",
        "data": {"object": {"id": "in_sample", "object": "invoice", "amount_paid": 4200}},
    }

    def event(self, request: Request, item: dict[str, Any]) -> Event:
        event = super().event(request, item)
        is_just_made = event.occurred_at and Body("data.object.created").find(item) == item.get("created")
        if is_just_made and event.object_scope in REPLACEABLE:
            event.stage += 10  # After every event of the one that it replaces.
        return event

    def leads_to(self, first: Any, second: Any) -> bool:
        return bool(before := BEFORE.find(second)) and has_values(OBJECT.find(first), before)

    def is_live(self, payload: Any) -> bool | None:
        return mode if isinstance(mode := payload.get("livemode"), bool) else None

    def generate_secret(self) -> str:
        return "whsec_" + super().generate_secret()
