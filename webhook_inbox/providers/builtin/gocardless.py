from typing import Any

from webhook_inbox.providers import Body, Event, Guide, Header, Hmac, Joined, Provider, Request, Stages
from webhook_inbox.providers.fields import Derived, as_text


def linked_resource(item: Any) -> Any:
    """An event of `payments` links to its `payment`, and perhaps to others."""
    return Body(f"links.{as_text(item.get('resource_type')).removesuffix('s')}").find(item)


class GoCardless(Provider):
    label = "GoCardless"
    guide = Guide(
        secret="In the dashboard, under Developers, open the webhook endpoint and copy its secret.",
        authenticated="The body. No time of sending is signed.",
        dedupe="Each event's `id`.",
        retries="Eight times.",
        notes="Each of `events` is an event, with `meta.webhook_id` added. The type is the resource type and the "
        "action, as in `payments.confirmed`.",
    )
    scheme = Hmac(Header("Webhook-Signature"))
    batch = "events"
    event_type = Joined(Body("resource_type"), Body("action"))
    occurred_at = Body("created_at")
    object_id = Derived(linked_resource)
    stages = Stages(
        "*.created",
        "*.submitted",
        ...,
        ("*.cancelled", "*.expired", "*.failed", "*.finished", "*.fulfilled", "*.paid_out"),
        "*.charged_back",
    )
    account = Body("links.organisation")
    retries_429 = True
    mistaken_secrets = dict.fromkeys(("live_", "sandbox_"), "a GoCardless access token")
    sample_type = "payments.confirmed"
    sample_payload = {"links": {"payment": "PMSAMPLE"}}

    def event(self, request: Request, item: dict[str, Any]) -> Event:
        if webhook_id := Body("meta.webhook_id").read(request):
            item = {"meta": {"webhook_id": webhook_id[:255]}, **item}
        return super().event(request, item)
