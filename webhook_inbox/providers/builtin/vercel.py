from webhook_inbox.providers import Body, Guide, Header, Hmac, Provider, Stages
from webhook_inbox.providers.fields import Slice
from webhook_inbox.providers.lookups import ByKind, id_or_other_kind

# Other events name a configuration too, and are not about it.
CONFIGURATION = ByKind(Slice(Body("type"), r"([^.]+)"), {"integration-configuration": Body("payload.configuration.id")})


class Vercel(Provider):
    label = "Vercel"
    guide = Guide(
        secret="A team webhook shows its secret once, when it is created. An integration uses its client secret.",
        authenticated="The body. No time is signed.",
        dedupe="The body's `id`.",
        retries="For up to 24 hours.",
        notes="Log drains are not covered.",
    )
    scheme = Hmac(Header("X-Vercel-Signature"), algorithm="sha1")
    occurred_at = Body("createdAt")
    object_id, object_scope = id_or_other_kind(
        Body("payload.deployment.id") | Body("payload.project.id") | CONFIGURATION, "payload.invoiceId"
    )
    stages = Stages(
        ("deployment.created", "project.created", "marketplace.invoice.created"),
        ...,
        ("deployment.succeeded", "deployment.error", "deployment.canceled", "marketplace.invoice.paid"),
        "deployment.promoted",
        ("deployment.cleanup", "project.removed", "integration-configuration.removed", "marketplace.invoice.refunded"),
    )
    account = Body("payload.team.id")
    retries_429 = True
    sample_type = "deployment.succeeded"
    sample_payload = {"payload": {"deployment": {"id": "dpl_sample"}}}
