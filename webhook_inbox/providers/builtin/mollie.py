from typing import Any

from webhook_inbox.providers import Body, Guide, Handshake, Header, Hmac, Provider, Request, Stages
from webhook_inbox.providers.fields import as_text


class Mollie(Provider):
    label = "Mollie"
    guide = Guide(
        secret="The signing secret of the webhook, under Developers, Webhooks.",
        authenticated="The body. No time of sending is signed.",
        dedupe="The body's `id`.",
        retries="Expect ten attempts over 26 hours.",
        notes="Only next-generation webhooks are covered. A classic one, sent to a payment's `webhookUrl`, is "
        "unsigned and is refused. Test mode is read from the embedded object's `mode`, so choose the full payload: "
        "the simple one does not say.",
    )
    scheme = Hmac(Header("X-Mollie-Signature"), prefix="sha256=", prefix_optional=True)
    occurred_at = Body("createdAt")
    object_id = Body("entityId")
    stages = Stages("*.created", ("*.initiated", "*.issued", "*.pending"), "*.authorized", ..., "*.deleted")
    mistaken_secrets = {"live_": "a Mollie API key", "access_": "a Mollie access token"}
    sample_type = "payment-link.paid"
    sample_payload = {"resource": "event", "entityId": "pl_sample"}

    def verified_handshake(self, request: Request, secret: str) -> Handshake | None:
        if self.event_type.read(request) == "hook.ping" and not self.event_id.read(request):
            return Handshake()
        return None

    def is_live(self, payload: Any) -> bool | None:
        return {"live": True, "test": False}.get(as_text(Body("_embedded.entity.mode").find(payload)))

    def check_secret(self, secret: str) -> None:
        super().check_secret(secret)
        if secret.startswith("test_") and len(secret) == 35 and secret[5:].isalnum():
            raise ValueError("This looks like a Mollie API key, not the secret that verifies webhooks.")
