from webhook_inbox.providers import Body, Guide, Stages
from webhook_inbox.providers.builtin.svix import Svix


class Clerk(Svix):
    label = "Clerk"
    guide = Guide(
        secret="In the dashboard, open the endpoint under Webhooks and copy its signing secret, which begins with "
        "`whsec_`.",
        authenticated="The id, the body and the time of sending, within 300 s.",
        dedupe="`svix-id`. A manual resend keeps it, and so is a duplicate.",
        retries="As Svix does: eight attempts over about 27 hours.",
    )
    occurred_at = Body("timestamp") | Body("data.updated_at")  # Older events have no `timestamp`.
    stages = Stages(
        "*.created", ..., ("*.deleted", "session.ended", "session.removed", "session.revoked"), without_times=True
    )
    account = Body("instance_id")
    mistaken_secrets = {"sk_": "a Clerk secret key", "pk_": "a Clerk publishable key"}
    sample_type = "user.created"
    sample_payload = {"object": "event", "data": {"id": "user_sample", "object": "user"}}
