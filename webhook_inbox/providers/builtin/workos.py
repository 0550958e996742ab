from webhook_inbox.providers import Body, Guide, Hmac, Part, Provider, Stages, Timestamp
from webhook_inbox.providers.lookups import ByKind


class WorkOS(Provider):
    label = "WorkOS"
    guide = Guide(
        secret="In the dashboard, open the webhook endpoint and copy its secret.",
        authenticated="The body and the time of sending, within 180 s.",
        dedupe="The body's `id`.",
        retries="Six times over three days in production, and for only minutes in staging.",
    )
    scheme = Hmac(
        Part("WorkOS-Signature", "v1", separator=", "),
        signed="{timestamp}.{body}",
        timestamp=Timestamp(Part("WorkOS-Signature", "t"), 180, "ms"),
    )
    event_type = Body("event")
    occurred_at = Body("created_at")
    # A role has no id, and nor has a user's membership of a directory's group.
    object_id = Body("data.id") | Body("data.user.id") | Body("data.slug")
    object_scope = ByKind(Body("data.id"), {"": Body("data.group.id") | Body("data.object")})
    stages = Stages("*.created", ..., ("*.deleted", "*.revoked"))
    account = Body("data.organization_id")
    retries_429 = True
    mistaken_secrets = {"sk_": "a WorkOS API key", "client_": "a WorkOS client id"}
    sample_type = "user.created"
    sample_payload = {"data": {"id": "user_sample", "object": "user"}}
