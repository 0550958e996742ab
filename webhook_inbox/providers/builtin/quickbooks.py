from collections.abc import Iterable
from typing import Any

from webhook_inbox.providers import Body, Dedupe, Event, Guide, Header, Hmac, Joined, Provider, Request, Stages
from webhook_inbox.providers.base import content_digest
from webhook_inbox.providers.batches import collect, objects
from webhook_inbox.providers.fields import Derived, Slice, When, as_text
from webhook_inbox.text import indexable

NOTIFICATIONS, ENTITIES = Body("eventNotifications"), Body("dataChangeEvent.entities")
LEGACY_TYPE = Joined(Body("name"), Body("operation"))


def is_legacy(request: Request) -> bool:
    body = request.payload
    return isinstance(body, dict) and (NOTIFICATIONS.path in body or "specversion" not in body)


def realms(request: Request) -> list[tuple[str, list[dict[str, Any]]]]:
    """Return each company of a legacy body, with its entities."""
    notifications = objects(NOTIFICATIONS.find(request.payload))
    return [(indexable(as_text(each.get("realmId"))), objects(ENTITIES.find(each))) for each in notifications]


class QuickBooks(Provider):
    label = "QuickBooks"
    guide = Guide(
        secret="The verifier token, on the Webhooks page of the app. Development and production tokens differ.",
        authenticated="The body. No time of sending is signed.",
        dedupe="Each CloudEvent's `id`. In the legacy format, the company together with the entity's own content, so "
        "two edits with the same `lastUpdated` are one event.",
        retries="At growing intervals of up to six hours. Later events may wait until the failed one is accepted.",
        notes="A legacy entity gets its `realmId` added, and a type such as `Invoice.Update`. The account is the "
        "company.",
    )
    scheme = Hmac(Header("Intuit-Signature"), encoding="base64")
    batch = ""
    event_type = Body("type") | LEGACY_TYPE
    occurred_at = Body("time") | Body("lastUpdated")
    object_id = When(is_legacy, Body("id"), Body("intuitentityid"))
    object_scope = Slice(Body("type"), r"qbo\.(\w+)") | Derived(lambda item: as_text(item.get("name")).lower())
    stages = Stages(("*.created.*", "*.Create"), ..., ("*.deleted.*", "*.Delete"))
    account = Body("intuitaccountid") | Body("realmId")
    schema_version = Slice(Body("type"), r".*\.(v[0-9]+)$")
    retries_429 = True
    sample_type = "qbo.invoice.updated.v1"
    sample_payload = {"specversion": "1.0", "intuitentityid": "42", "intuitaccountid": "9990001"}

    def split(self, request: Request) -> Iterable[Event]:
        if not is_legacy(request):
            return super().split(request)
        events = (self._legacy_event(request, realm, item) for realm, items in realms(request) for item in items)
        return collect(request, events)

    def items(self, request: Request) -> list[dict[str, Any]]:
        if not is_legacy(request):
            return [request.payload] if isinstance(request.payload, dict) else super().items(request)
        return [item for _, items in realms(request) for item in items]

    def _legacy_event(self, request: Request, realm: str, entity: dict[str, Any]) -> Event:
        item = {"realmId": realm, **entity}
        event = self.event(request, item)
        event.id, event.dedupe = content_digest([realm, item]), Dedupe.CONTENT  # Here `id` names the entity.
        return event

    def envelope(self, payload: Any) -> Any:
        if NOTIFICATIONS.find(payload) is not None:
            return payload
        if Body("operation").find(payload) is None:
            return super().envelope(payload)
        return {NOTIFICATIONS.path: [{"realmId": payload.get("realmId"), "dataChangeEvent": {"entities": [payload]}}]}

    def label_item(self, request: Request, item: dict[str, Any], event_id: str | None, event_type: str | None) -> None:
        if not is_legacy(request):
            super().label_item(request, item, event_id, event_type)
        elif event_type is not None:
            LEGACY_TYPE.write(request, event_type, item)
