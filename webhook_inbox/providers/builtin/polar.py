import dataclasses

from webhook_inbox.providers import Body, Guide, Reason, Refusal, Request, Stages
from webhook_inbox.providers.builtin.standard_webhooks import StandardWebhooks
from webhook_inbox.providers.schemes.standard import decode_key, standard_signature
from webhook_inbox.text import utf8


class Polar(StandardWebhooks):
    label = "Polar"
    guide = Guide(
        secret="In the organization's settings, open the webhook endpoint and copy its secret as it is shown.",
        authenticated="The id, the body and the time of sending, within 300 s.",
        dedupe="`webhook-id`.",
        retries="Up to ten times. Ten failed deliveries in a row disable the endpoint.",
        notes="Choose the Raw format. Polar signs with the secret's text, prefix included, so `standard_webhooks` "
        "would refuse it. The standard, decoded key is accepted too.",
    )
    scheme = dataclasses.replace(standard_signature(), key=utf8)
    # Older bodies have no `timestamp`, and an object has no `modified_at` until its first change.
    occurred_at = Body("timestamp") | Body("data.modified_at") | Body("data.created_at")
    stages = Stages("*.created", ..., "*.canceled", ("*.deleted", "*.expired", "*.refunded", "*.revoked"))
    account = Body("data.organization_id")
    schema_version = Body("api_version")
    mistaken_secrets = dict.fromkeys(("polar_oat_", "polar_pat_", "polar_at_"), "a Polar access token")
    sample_type = "order.paid"
    sample_payload = {"data": {"id": "order_sample"}}

    def verify(self, request: Request, secret: str) -> None:
        try:
            self.scheme.verify(request, secret)
        except Refusal as refusal:
            if refusal.reason is not Reason.SIGNATURE_MISMATCH:
                raise
            try:
                dataclasses.replace(self.scheme, key=decode_key).verify(request, secret)
            except Refusal:
                raise refusal from None
