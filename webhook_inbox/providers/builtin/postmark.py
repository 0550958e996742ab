from webhook_inbox.providers import BasicAuth, Body, Dedupe, Fixed, Guide, Header, Joined, Provider, Stages
from webhook_inbox.providers.fields import Derived, as_text


class Postmark(Provider):
    label = "Postmark"
    guide = Guide(
        secret="Make up a user and a password, and give them to Postmark as the webhook's Basic credentials. "
        "The secret is `user:password`.",
        authenticated="Only the sender. Nothing is signed, so use HTTPS.",
        dedupe="`X-PM-Webhook-Trace-Id` together with the payload, or the payload alone where that header is absent.",
        retries="Inbound mail for 10.5 hours. Other events for about 50 minutes, but not after a 401: add a new secret "
        "here before you give it to Postmark.",
        notes="Inbound mail has the type `Inbound`. The object is the message, which all its recipients share. "
        "`is_stale` looks at each recipient apart.",
    )
    scheme = BasicAuth()
    event_id = Header("X-PM-Webhook-Trace-Id")
    event_type = Body("RecordType") | Fixed("Inbound")
    occurred_at = Body("DeliveredAt") | Body("BouncedAt") | Body("ReceivedAt") | Body("ChangedAt")
    object_id = Body("MessageID")
    object_scope = Derived(lambda item: as_text(item.get("Recipient") or item.get("Email")).lower())
    stages = Stages(
        "Bounce.Transient",  # A delay.
        ...,
        "Bounce*",
        "Open",
        "Click",
        "SpamComplaint*",
        "SubscriptionChange",
        of=[Joined(event_type, Body("Type"))],
    )
    account = Body("ServerID")
    dedupe = Dedupe.ID_AND_CONTENT
    id_required = False
    max_body_size = 64 * 1024 * 1024  # Inbound mail embeds its attachments.
    retries_429 = True
    mistaken_secrets = dict.fromkeys(("https://", "http://"), "the webhook's URL")
    sample_type = "Delivery"
    sample_payload = {"RecordType": "Delivery", "MessageID": "message_sample", "Recipient": "someone@example.com"}
