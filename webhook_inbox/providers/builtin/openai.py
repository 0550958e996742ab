import dataclasses

from webhook_inbox.providers import Body, Guide
from webhook_inbox.providers.builtin.standard_webhooks import StandardWebhooks
from webhook_inbox.providers.schemes.standard import decode_key, standard_signature
from webhook_inbox.text import utf8


def key_of(secret: str) -> bytes:
    return decode_key(secret) if secret.startswith("whsec_") else utf8(secret)


class OpenAI(StandardWebhooks):
    label = "OpenAI"
    guide = Guide(
        secret="Shown once, when the webhook is created in the project's settings. It begins with `whsec_`.",
        authenticated="The id, the body and the time of sending, within 300 s.",
        dedupe="`webhook-id`.",
        retries="For up to 72 hours.",
    )
    scheme = dataclasses.replace(standard_signature(), key=key_of)
    occurred_at = Body("created_at")
    object_id = Body("data.id") | Body("data.call_id")
    mistaken_secrets = {"sk-": "an OpenAI API key"}
    sample_type = "response.completed"
    sample_payload = {"object": "event", "data": {"id": "resp_sample"}}
