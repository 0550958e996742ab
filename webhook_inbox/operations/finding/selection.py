"""Walking through any number of events in flat memory."""

import json
from collections.abc import Iterator

from django.db.models import Max, QuerySet
from django.db.models.expressions import RawSQL

from webhook_inbox.models import InboxEvent, database

CHUNK = 2000


def refinable(events: QuerySet[InboxEvent]) -> QuerySet[InboxEvent]:
    """Return the same events on the write database, in a queryset that can be filtered even if it was sliced."""
    events = events.using(database.alias())
    if events.query.is_sliced or events.query.combinator:
        # Read now, since the slice would move as the events in it change.
        return InboxEvent.objects.filter(pk__in=list(events.values_list("pk", flat=True)))
    return events


def id_chunks(events: QuerySet[InboxEvent], size: int = CHUNK) -> Iterator[list[int]]:
    """Yield the ids in order of arrival. Events that arrive meanwhile are left out."""
    last, newest = 0, InboxEvent.objects.aggregate(pk=Max("pk"))["pk"] or 0
    ids = refinable(events).filter(pk__lte=newest).order_by("pk").values_list("pk", flat=True)
    while chunk := list(ids.filter(pk__gt=last)[:size]):
        yield chunk
        last = chunk[-1]


def as_one_parameter(ids: list[int]) -> RawSQL:
    """Return the ids for an `in` lookup. Databases take only so many parameters, and each costs time."""
    if database.connection().vendor == "sqlite":
        return RawSQL("SELECT value FROM json_each(%s)", [json.dumps(ids)])
    return RawSQL("SELECT unnest(%s::bigint[])", [ids])
