"""Making an event of a trusted payload, which comes with no request."""

import copy
from typing import Any

from webhook_inbox.exceptions import OperationError, Refusal
from webhook_inbox.providers import formats
from webhook_inbox.providers.base import Provider
from webhook_inbox.providers.events import Dedupe, Event
from webhook_inbox.providers.fields import Fixed
from webhook_inbox.providers.request import Request
from webhook_inbox.text import utf8


def backfill(provider: Provider, payload: Any, event_id: str | None, event_type: str | None) -> Event:
    """Return the event that a delivery of this payload would give, so that both have one dedupe key.

    The id is used where the sender has a place for one. Elsewhere it is derived, as a delivery's would be.
    """
    provider = lenient(provider)
    if event_id is not None:
        provider.event_id = provider.event_id.holding(event_id)
    if event_type is not None:
        provider.event_type = Fixed(event_type)
    try:
        if isinstance(payload, str | bytes):
            body = utf8(payload) if isinstance(payload, str) else payload
        else:
            body = formats.encode(provider.envelope(payload), formats.JSON)
        events = list(provider.split(Request("", {}, body, is_authentic=True)))
    except Refusal as refusal:
        raise OperationError(f"The payload cannot be ingested. {refusal.detail}") from None
    if len(events) != 1:
        raise OperationError(f"The payload holds {len(events)} events. Ingest one at a time.")
    (event,) = events
    if event_type is not None:
        event.type = event_type
    if event_id is not None and provider.dedupe is Dedupe.NEVER:  # Deliveries have no key, but backfills can.
        event.id, event.dedupe = event_id, Dedupe.ID
    event.key_lifetime = None  # A backfill comes late by nature, perhaps long after the last retry.
    return event


def lenient(provider: Provider) -> Provider:
    """Return a copy that derives an id where the provider would insist on one."""
    provider = copy.copy(provider)
    provider.id_required = False
    return provider
