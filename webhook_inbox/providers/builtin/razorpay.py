from typing import Any

from webhook_inbox.providers import Body, Dedupe, Guide, Header, Hmac, Provider, Stages
from webhook_inbox.providers.fields import Derived, as_text


def entity_id(item: Any) -> Any:
    """`order.paid` holds the payment as well as the order, and is about the order."""
    names = as_text(item.get("event")).partition(".")[0], as_text(Body("contains.0").find(item))
    if not isinstance(entities := item.get("payload"), dict):
        return None
    # A name is no path: `payment.downtime` is one key.
    return next(filter(None, (Body("entity.id").find(entities.get(name)) for name in names)), None)


class Razorpay(Provider):
    label = "Razorpay"
    guide = Guide(
        secret="Generate one, and paste it into the webhook's Secret field in the Dashboard. It is not the API secret.",
        authenticated="The body. The id is an unsigned header, and no time of sending is signed.",
        dedupe="`X-Razorpay-Event-Id` together with the payload.",
        retries="For 24 hours, in no particular order. Then Razorpay disables the webhook.",
        notes="Retries keep the signature of the old secret, so give a rotation a grace of at least 24 hours.",
    )
    scheme = Hmac(Header("X-Razorpay-Signature"))
    event_id = Header("X-Razorpay-Event-Id")
    event_type = Body("event")
    occurred_at = Body("created_at")
    object_id = Derived(entity_id)
    object_scope = Body("payload.dispute.entity.id")  # A dispute's events have the id of its payment.
    stages = Stages(
        # A payment that has failed can still be authorized late.
        ("*.created", "*.started", "payment.failed", "payout.pending", "payout.queued", "subscription.authenticated"),
        ("*.partially_paid", "payment.authorized", "payout.initiated", "subscription.activated"),
        ...,
        ("*.cancelled", "*.completed", "*.expired", "*.lost", "*.resolved", "*.reversed", "*.won"),
        "*.closed",
    )
    account = Body("account_id")
    dedupe = Dedupe.ID_AND_CONTENT
    retries_429 = True
    mistaken_secrets = dict.fromkeys(("rzp_live_", "rzp_test_"), "a Razorpay API key id")
    sample_type = "payment.captured"
    sample_payload = {"contains": ["payment"], "payload": {"payment": {"entity": {"id": "pay_sample", "amount": 1050}}}}
