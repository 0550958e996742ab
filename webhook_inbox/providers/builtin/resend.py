from webhook_inbox.providers import Body, Guide, Stages
from webhook_inbox.providers.builtin.svix import Svix
from webhook_inbox.providers.fields import Derived, as_text


class Resend(Svix):
    label = "Resend"
    guide = Guide(
        secret="In the dashboard, open the webhook and copy its signing secret, which begins with `whsec_`.",
        authenticated="The id, the body and the time of sending, within 300 s.",
        dedupe="`svix-id`. A manual resend keeps it, and so is a duplicate.",
        retries="As Svix does: eight attempts over about 27 hours.",
        notes="An email's events are ordered apart for each recipient, who is the first address in `data.to`.",
    )
    occurred_at = Body("created_at")
    object_id = Body("data.email_id") | Body("data.id")
    object_scope = Derived(lambda item: as_text(Body("data.to.0").find(item)).lower())
    stages = Stages(
        ("*.created", "email.scheduled"),
        "email.sent",
        ...,
        ("email.delivered", "email.failed"),
        ("email.bounced", "email.opened"),
        "email.clicked",
        ("email.complained", "*.deleted"),
    )
    mistaken_secrets = {"re_": "a Resend API key"}
    sample_type = "email.delivered"
    sample_payload = {"data": {"email_id": "email_sample", "to": ["someone@example.com"]}}
