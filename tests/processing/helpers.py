import itertools
from contextlib import contextmanager

from tests.testapp.models import Effect
from webhook_inbox.models import InboxEvent
from webhook_inbox.processing.registry import registry
from webhook_inbox.testing import send_webhook

_numbers = itertools.count()


def send(event_id=None, event_type="order.paid", slug="shop", **payload):
    event_id = event_id or f"evt_{next(_numbers)}"
    response = send_webhook(slug, {"event_id": event_id, "event_type": event_type, **payload})
    assert response.status_code in (200, 202), response.content
    return InboxEvent.objects.get(endpoint__slug=slug, event_id=event_id)


def send_about(object_id, occurred_at, event_id=None, **payload):
    return send(event_id, data={"id": object_id}, occurred_at=occurred_at, **payload)


def apply(event, handler=""):
    Effect.objects.create(event_id=event.event_id, handler=handler)


def effects(handler=None):
    rows = Effect.objects.order_by("pk")
    return list((rows if handler is None else rows.filter(handler=handler)).values_list("event_id", flat=True))


def status(event):
    return InboxEvent.objects.get(pk=event.pk).status


@contextmanager
def running(*names):
    """Be a release that has only these of the registered handlers."""
    everything = registry.handlers
    registry.handlers = {name: each for name, each in everything.items() if name in names}
    registry.matching.cache_clear()
    try:
        yield
    finally:
        registry.handlers = everything
        registry.matching.cache_clear()
