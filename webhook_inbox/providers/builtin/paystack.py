from typing import Any

from webhook_inbox.providers import Body, Dedupe, Guide, Header, Hmac, Provider, Stages
from webhook_inbox.providers.fields import NOWHERE, Slice, as_text
from webhook_inbox.providers.lookups import ByKind
from webhook_inbox.providers.stages import ranks_lower

UPDATED = Body("data.updated_at") | Body("data.updatedAt")
TIMES = {"charge.dispute.*": UPDATED, "charge.success": Body("data.paid_at"), "transfer.*": UPDATED}
# The objects of events that have neither an id nor a reference.
OBJECTS = {
    "customeridentification.*": Body("data.customer_code"),
    "dedicatedaccount.*": Body("data.customer.customer_code"),
    "invoice.*": Body("data.invoice_code"),
    "subscription.*": Body("data.subscription_code"),
}
# Not `refund.failed`, after which the same amount is often refunded again.
REFUND_STEPS = {"refund.pending": 0, "refund.processing": 1, "refund.needs-attention": 1, "refund.processed": 2}


class Paystack(Provider):
    label = "Paystack"
    guide = Guide(
        secret="The account's secret API key, under Settings, API Keys & Webhooks. Test and live keys differ.",
        authenticated="The body. No time is signed.",
        dedupe="The payload, for 73 hours. There is no event id, and a later reminder can have the same payload.",
        retries="Four times three minutes apart, then hourly for 72 hours.",
        notes="Only charges, disputes and transfers have a time. Other events go by arrival, except that a "
        "creation comes first and `refund.processed` follows the earlier steps of a refund of that amount. "
        "Test mode is read from `data.domain`.",
    )
    scheme = Hmac(Header("X-Paystack-Signature"), algorithm="sha512")
    event_id = NOWHERE
    event_type = Body("event")
    occurred_at = ByKind(event_type, TIMES)
    object_id = (
        Body("data.id") | Body("data.reference") | Body("data.transaction_reference") | ByKind(event_type, OBJECTS)
    )
    object_scope = Slice(event_type, r"(.+)\.")  # A `charge.dispute` is no `charge`.
    stages = Stages(
        ("*.create", "*.created", "paymentrequest.pending"),
        ...,
        ("*.resolve", "*.reversed", "refund.*"),
        without_times=True,
    )
    dedupe = Dedupe.CONTENT
    key_lifetime = 73 * 3600
    retries_429 = True
    mistaken_secrets = {"pk_": "the public Paystack key"}
    sample_type = "charge.success"
    sample_payload = {"data": {"id": 1001, "reference": "order-1001", "status": "success", "amount": 1050}}

    def leads_to(self, first: Any, second: Any) -> bool:
        """A refund may have only its transaction's reference. So refunds share a stage, and amounts tell them apart."""
        amounts, references = (
            {as_text(Body(path).find(payload)) for payload in (first, second)} - {""}
            for path in ("data.amount", "data.refund_reference")
        )
        is_one_refund = len(amounts) < 2 and len(references) < 2
        return is_one_refund and ranks_lower(REFUND_STEPS, first.get("event"), second.get("event"))

    def is_live(self, payload: Any) -> bool | None:
        return {"live": True, "test": False}.get(as_text(Body("data.domain").find(payload)))
