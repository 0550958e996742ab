from typing import Any

from webhook_inbox.providers import Body, Dedupe, Guide, Header, Hmac, Provider, Stages
from webhook_inbox.providers.fields import NOWHERE


class LemonSqueezy(Provider):
    label = "Lemon Squeezy"
    guide = Guide(
        secret="Generate one of at most 40 characters, and paste it into the webhook's Signing secret field.",
        authenticated="The body, from which the type is taken. No time is signed.",
        dedupe="The payload, since there is no event id.",
        retries="Three times within three minutes. After a longer outage, resend from the dashboard.",
        notes="The time is the object's `updated_at`. Test mode is read from `test_mode`.",
    )
    scheme = Hmac(Header("X-Signature"))
    event_id = NOWHERE
    event_type = Body("meta.event_name")
    occurred_at = Body("data.attributes.updated_at")
    object_id = Body("data.id")
    object_scope = Body("data.type")
    # Each change also comes as `subscription_updated`, whose status then tells its stage.
    stages = Stages(
        "*_created",
        "*_payment_failed",
        ...,
        ("*cancelled", "partial_refund"),
        ("*expired", "*refunded"),
        of=[event_type, Body("data.attributes.status")],
    )
    account = Body("data.attributes.store_id")
    dedupe = Dedupe.CONTENT
    mistaken_secrets = {"eyJ0eXAi": "a Lemon Squeezy API key"}
    sample_type = "order_created"
    sample_payload = {"data": {"type": "orders", "id": "1001", "attributes": {"status": "paid", "total": 1050}}}

    def is_live(self, payload: Any) -> bool | None:
        flags = Body("meta.test_mode").find(payload), Body("data.attributes.test_mode").find(payload)
        return next((not is_test for is_test in flags if isinstance(is_test, bool)), None)

    def generate_secret(self) -> str:
        return super().generate_secret()[:40]
