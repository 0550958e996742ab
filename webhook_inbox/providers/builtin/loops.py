import re

from webhook_inbox.providers import Body, Guide, Stages
from webhook_inbox.providers.builtin.standard_webhooks import StandardWebhooks


class Loops(StandardWebhooks):
    label = "Loops"
    guide = Guide(
        secret="Shown under Webhooks in the settings, once the URL is entered. It begins with `whsec_`.",
        authenticated="The id, the body and the time of sending, within 300 s.",
        dedupe="`webhook-id`.",
        retries="We know of no published schedule.",
    )
    event_type = Body("eventName")
    occurred_at = Body("eventTime")
    object_id = Body("email.id") | Body("contactIdentity.id")
    stages = Stages(
        ("contact.created", "*.email.sent"),
        ...,
        "email.delivered",
        ("email.hardBounced", "email.opened"),
        "email.clicked",
        ("email.spamReported", "contact.deleted"),
    )
    schema_version = Body("webhookSchemaVersion")
    retries_429 = False
    sample_type = "contact.created"
    sample_payload = {"webhookSchemaVersion": "1.0.0", "contactIdentity": {"id": "contact_sample"}}

    def check_secret(self, secret: str) -> None:
        super().check_secret(secret)
        if re.fullmatch(r"[0-9a-f]{32}", secret):  # It would pass for base64.
            raise ValueError("The signing secret begins with whsec_. Is this an API key?")
