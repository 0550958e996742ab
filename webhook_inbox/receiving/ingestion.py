"""Events that the host brings itself. `ingest` is the method of that name on an endpoint."""

from typing import Any

from webhook_inbox.models import InboxEvent, WebhookEndpoint
from webhook_inbox.processing import waking
from webhook_inbox.providers.backfill import backfill
from webhook_inbox.storage import store


def ingest(
    endpoint: WebhookEndpoint, payload: Any, event_id: str | int | None = None, event_type: str | None = None
) -> InboxEvent:
    """Store a trusted event through the same dedupe as a delivery. Return it, or the one stored before."""
    event = backfill(endpoint.get_provider(), payload, None if event_id is None else str(event_id), event_type)
    stored = store.store(endpoint, [event], store.Arrival())
    waking.announce_on_commit(endpoint, stored.new_ids)
    return InboxEvent.objects.get(pk=(stored.new_ids or stored.duplicate_ids)[0])
