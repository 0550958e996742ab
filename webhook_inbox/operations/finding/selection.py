"""Walking through any number of events in flat memory."""

from collections.abc import Iterator

from django.db.models import Max, QuerySet

from webhook_inbox.models import InboxEvent, database
from webhook_inbox.storage import sql

CHUNK = 2000


def refinable(events: QuerySet[InboxEvent]) -> QuerySet[InboxEvent]:
    """Return the same events on the write database, in a queryset that can be filtered even if it was sliced."""
    events = events.using(database.alias())
    if events.query.is_sliced or events.query.combinator:
        # Read now, since the slice would move as the events in it change.
        return InboxEvent.objects.filter(pk__in=sql.among(events.values_list("pk", flat=True)))
    return events


def id_chunks(events: QuerySet[InboxEvent], size: int = CHUNK) -> Iterator[list[int]]:
    """Yield the ids in order of arrival. Events that arrive meanwhile are left out."""
    last, newest = 0, InboxEvent.objects.aggregate(pk=Max("pk"))["pk"] or 0
    ids = refinable(events).filter(pk__lte=newest).order_by("pk").values_list("pk", flat=True)
    while chunk := list(ids.filter(pk__gt=last)[:size]):
        yield chunk
        last = chunk[-1]
