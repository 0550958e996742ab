"""The list of events in one request, and its limits."""

from collections.abc import Iterable
from typing import Any

from webhook_inbox.exceptions import Reason, Refusal
from webhook_inbox.providers.events import Event
from webhook_inbox.providers.request import DEFAULT_MAX_BODY_SIZE, Request

MAX_EVENTS = 50_000  # In one request.
MAX_GROWTH = 4  # How many times the size limit a batch's events may take together.


def check_count(events: int) -> None:
    if events > MAX_EVENTS:
        raise Refusal(Reason.BODY_TOO_LARGE, f"The request holds more than {MAX_EVENTS:,} events.")


def collect(request: Request, events: Iterable[Event]) -> list[Event]:
    """Stop at the first event past a limit. Batches nest, and each event may repeat a part of the envelope."""
    collected, size, limit = [], 0, MAX_GROWTH * max(request.max_size, DEFAULT_MAX_BODY_SIZE)
    for count, event in enumerate(events, 1):
        check_count(count)
        size += len(event.body)
        if count > 1 and size > limit:
            raise Refusal(Reason.BODY_TOO_LARGE, f"The request's events take more than {limit:,} bytes together.")
        collected.append(event)
    return collected


def objects(items: Any) -> list[dict[str, Any]]:
    """Insist on a list of JSON objects."""
    if not isinstance(items, list):
        raise Refusal(Reason.INVALID_PAYLOAD, "The body has no list of events where this provider puts it.")
    check_count(len(items))
    if not all(isinstance(item, dict) for item in items):
        raise Refusal(Reason.INVALID_PAYLOAD, "An event is not a JSON object.")
    return items
