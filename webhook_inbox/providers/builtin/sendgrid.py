from webhook_inbox.providers import Body, Guide, Header, Provider, Stages, Timestamp
from webhook_inbox.providers.fields import Derived, as_text
from webhook_inbox.providers.schemes.public_keys import Ecdsa, ecdsa_key


class SendGrid(Provider):
    label = "SendGrid"
    guide = Guide(
        secret="Turn on signature verification in the Event Webhook's settings, and copy its verification key.",
        authenticated="The body and the time of sending. Its age is not limited, since a retry may keep it.",
        dedupe="Each event's `sg_event_id`, or its payload where it has none.",
        retries="For 24 hours.",
        notes="The object is the message, and `is_stale` looks at each recipient apart. Inbound Parse is not covered.",
    )
    scheme = Ecdsa(
        Header("X-Twilio-Email-Event-Webhook-Signature"),
        encoding="base64",
        signed="{timestamp}{body}",
        timestamp=Timestamp(Header("X-Twilio-Email-Event-Webhook-Timestamp"), tolerance=None),
        key=ecdsa_key,
    )
    batch = ""
    event_id = Body("sg_event_id")
    event_type = Body("event")
    occurred_at = Body("timestamp")
    object_id = Body("sg_message_id")
    object_scope = Derived(lambda item: as_text(item.get("email")).lower())
    # A receiving server may accept a message and then bounce it.
    stages = Stages("processed", "deferred", ..., ("bounce", "dropped"), "open", "click", ("spamreport", "*subscribe"))
    id_required = False
    retries_429 = True
    mistaken_secrets = {"SG.": "a SendGrid API key"}
    sample_type = "delivered"
    sample_payload = {"email": "someone@example.com", "sg_message_id": "message_sample"}
