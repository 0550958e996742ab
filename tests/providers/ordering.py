"""Mirroring an object's state with `is_stale`, to see which of its events has the last word."""

from itertools import permutations

from django.db import transaction

from webhook_inbox import handler
from webhook_inbox.models import InboxEvent, WebhookEndpoint
from webhook_inbox.processing.registry import registry
from webhook_inbox.testing import drain, send_webhook


def applied(slug, events, *, ordered=False, one_by_one=True):
    """Send the events in this order, and return the indexes of those that were not stale, in the order of their runs.

    An event is (type or None, payload) or (type or None, payload, headers). Nothing stays in the database.
    """
    fresh, name = [], f"mirror-{slug}"
    handler(slug, name=name)(lambda event: event.is_stale or fresh.append(event.pk))
    with transaction.atomic():
        WebhookEndpoint.objects.filter(slug=slug).update(ordered=ordered)
        for event_type, payload, *headers in events:
            response = send_webhook(slug, payload, event_type=event_type, headers=headers[0] if headers else None)
            assert response.status_code // 100 == 2, response.content
            if one_by_one:
                drain()
        drain()
        ids = list(InboxEvent.objects.filter(endpoint__slug=slug).order_by("pk").values_list("pk", flat=True))
        transaction.set_rollback(True)
    del registry.handlers[name]
    registry.matching.cache_clear()
    assert len(ids) == len(events), "Each must be stored as one event."
    return [ids.index(pk) for pk in fresh]


def assert_in_order(slug, *events):
    """Of each two neighbours the second has the last word, however they arrive and run."""
    for index in range(len(events) - 1):
        earlier, later = events[index : index + 2]
        assert applied(slug, [earlier, later]) == [0, 1], f"Event {index + 1} is stale after event {index}."
        assert applied(slug, [later, earlier]) == [0], f"Event {index} overwrites event {index + 1}."
        assert applied(slug, [later, earlier], ordered=True, one_by_one=False)[-1] == 0


def assert_unrelated(slug, *events):
    """None makes another stale, in any order."""
    for arrival in permutations(events):
        assert applied(slug, arrival) == list(range(len(events)))
