from webhook_inbox.providers import Body, Guide, Header, Hmac, Joined, Provider, Stages
from webhook_inbox.providers.lookups import ByKind

OWN_ID = Body("event.data.id")
KIND = Body("event.data.type")
# These parts of an incident have no id of their own.
PARTS = dict.fromkeys(("incident_responder", "incident_conference_bridge"), Body("event.data.incident.id"))


class PagerDuty(Provider):
    label = "PagerDuty"
    guide = Guide(
        secret="Shown once, when the webhook subscription is created.",
        authenticated="The body. No time is signed.",
        dedupe="The body's `event.id`.",
        retries="For 48 hours after a timeout, a 5xx or a 429. Any other 4xx drops the event, so a wrong secret "
        "loses events.",
        notes="Only version 3 webhooks are covered.",
    )
    scheme = Hmac(Header("X-PagerDuty-Signature"), prefix="v1=")
    event_id = Body("event.id")
    event_type = Body("event.event_type")
    occurred_at = Body("event.occurred_at")
    object_id = OWN_ID | ByKind(KIND, PARTS)
    object_scope = ByKind(OWN_ID, {"": Joined(KIND, Body("event.data.user.id"))})  # Each responder is apart.
    stages = Stages(
        ("incident.triggered", "incident.responder.added", "service.created"),
        ...,
        ("incident.resolved", "incident.reopened", "service.deleted"),
    )
    max_body_size = 1024 * 1024  # It promises 256 kB, but would not retry a 413.
    retries_429 = True
    sample_type = "incident.triggered"
    sample_payload = {"event": {"resource_type": "incident", "data": {"id": "PSAMPLE", "type": "incident"}}}
