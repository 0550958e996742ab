import dataclasses
from collections.abc import Sequence

from django.core.exceptions import ImproperlyConfigured
from django.http import HttpResponse

from webhook_inbox.providers import Body, Guide, Handshake, Provider, Request, Stages
from webhook_inbox.providers.fields import Field
from webhook_inbox.providers.schemes.standard import (
    StandardSignature,
    standard_header,
    standard_signature,
)


class StandardWebhooks(Provider):
    label = "Standard Webhooks"
    guide = Guide(
        secret="The sender shows it with the endpoint: a secret that begins with `whsec_`, or a public key that "
        "begins with `whpk_`.",
        authenticated="The id, the body and the time of sending, within 300 s.",
        dedupe="`webhook-id`.",
        retries="As the sender chooses, usually for days.",
        notes="The `svix-` spelling of the headers is read too. Signatures of version `v2a` need the option "
        "`endpoint_id`. The endpoint verification challenge is answered. A secret shown as `v1,whsec_...`, as by "
        "Supabase, can be pasted whole.",
    )
    scheme: StandardSignature = standard_signature()
    event_id = standard_header("id")
    event_type = Body("type") | Body("event_type")
    occurred_at: Field = Body("timestamp")
    object_id: Field = Body("data.id")
    stages = Stages("*.created", ..., "*.deleted")
    retries_429 = True
    option_types = {"endpoint_id": str}
    sample_type = "contact.created"
    sample_payload = {"data": {"id": "contact_sample"}}

    def configure(self) -> None:
        endpoint_id = self.options.get("endpoint_id", "")
        if "." in endpoint_id:
            raise ImproperlyConfigured("The option 'endpoint_id' cannot contain a dot.")
        self.scheme = dataclasses.replace(self.scheme, endpoint_id=endpoint_id)

    def handshake(self, request: Request, secrets: Sequence[str]) -> Handshake | None:
        if not (secrets and (challenge := request.header("webhook-challenge"))):
            return None
        proof = self.scheme.challenge_response(challenge, secrets[0])
        return Handshake(HttpResponse(content_type="text/plain", headers={"webhook-challenge-response": proof}))
