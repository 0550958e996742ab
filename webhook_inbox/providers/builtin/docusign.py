from typing import Any

from webhook_inbox.providers import Body, Dedupe, Guide, Header, Hmac, Provider, Request, Stages
from webhook_inbox.providers.fields import NOWHERE
from webhook_inbox.providers.lookups import id_or_other_kind


class NumberedSignatures(Header):
    """One header for each of the account's active keys."""

    def read(self, request: Request, item: Any = None) -> str:
        return ",".join(value for name, value in request.headers.items() if name.startswith("x-docusign-signature-"))


class Docusign(Provider):
    label = "Docusign"
    guide = Guide(
        secret="In the Connect settings, add a key under Connect Keys, and include the HMAC signature in the "
        "configuration.",
        authenticated="The body. No time of sending is signed.",
        dedupe="The payload without `retryCount`.",
        retries="For up to 15 days, if the configuration requires acknowledgement.",
        notes="Connect's JSON format with one message for each event is covered. If messages include an "
        "envelope's documents, raise the endpoint's `max_body_size` to fit them.",
    )
    scheme = Hmac(NumberedSignatures("X-DocuSign-Signature-1"), encoding="base64")
    event_id = NOWHERE
    event_type = Body("event")
    occurred_at = Body("generatedDateTime")
    object_id, object_scope = id_or_other_kind(Body("data.envelopeId"), "data.templateId")
    stages = Stages(
        ("envelope-created", "template-created"),
        "envelope-sent",
        ...,
        ("envelope-completed", "envelope-declined", "envelope-voided"),
        ("envelope-deleted", "envelope-discard", "envelope-purge", "template-deleted"),
    )
    account = Body("data.accountId")
    schema_version = Body("apiVersion")
    dedupe = Dedupe.CONTENT
    volatile = ("retryCount",)
    mistaken_secrets = {"eyJ0eXAi": "a Docusign access token"}
    sample_type = "envelope-completed"
    sample_payload = {"apiVersion": "v2.1", "retryCount": 0, "data": {"envelopeId": "envelope_sample"}}
