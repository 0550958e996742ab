"""Making waiting events ready. Each call changes a bounded number of them, and returns that number."""

import time
from collections.abc import Iterator
from typing import Any

from django.db.models import F, QuerySet
from django.db.models.expressions import RawSQL

from webhook_inbox.models import InboxEvent, Job
from webhook_inbox.models.event import WAITING, Hold
from webhook_inbox.storage import sql


def scheduled() -> QuerySet[InboxEvent]:
    return InboxEvent.objects.filter(due__isnull=False, ready=False, claim=None).order_by("due")


def handed_over() -> QuerySet[InboxEvent]:
    return InboxEvent.objects.filter(hold=Hold.RELEASE).order_by("handed_to", "endpoint_id", "priority", "pk")


def next_due() -> float | None:
    return scheduled().values_list("due", flat=True).first()


def promote() -> int:
    """Make scheduled events ready once their time has come."""
    due, now = next_due(), time.time()  # Asked first, since on SQLite even an empty UPDATE takes the lock.
    if due is None or due > now:
        return 0
    with sql.short_transaction():
        ids = sql.lock_ids(scheduled().filter(due__lte=now), sql.STEP)
        return InboxEvent.objects.filter(pk__in=ids).update(ready=True, hold="")


def resume(handler: str) -> int:
    """Let a handler's paused jobs wait for a worker again."""
    with sql.short_transaction():
        ids = _lock_events_of(paused := Job.objects.filter(state=Job.State.PAUSED, handler=handler))
        resumed = paused.filter(event__in=ids).update(state=Job.State.WAITING)
        _make_ready(InboxEvent.objects.filter(pk__in=ids, hold=Hold.HANDLER))
    return resumed


def bring_forward(handler: str, state: str, endpoints: QuerySet[Any]) -> int:
    """Have a worker look now at the events that would wait longer for this handler."""
    is_asleep = {"event__ready": False, "event__hold__in": ["", Hold.HANDLER], "event__endpoint__in": endpoints}
    jobs = Job.objects.filter(state=state, handler=handler, **is_asleep)
    with sql.short_transaction():
        ids = _lock_events_of(jobs.filter(event__status__in=WAITING, event__replayed_from=""))
        return _make_ready(InboxEvent.objects.filter(pk__in=ids, status__in=WAITING))


def take_back(release: str, endpoints: QuerySet[Any]) -> int:
    """Let any worker have the events of these endpoints that were handed to a release."""
    if not (stranded := handed_over().filter(handed_to=release, endpoint__in=endpoints)).exists():
        return 0
    with sql.short_transaction():
        return _make_ready(InboxEvent.objects.filter(pk__in=sql.lock_ids(stranded, sql.STEP)))


def skip_time(event_id: int, seconds: float) -> None:
    """Make a scheduled event due now, as if so many seconds had passed for it."""
    open_jobs = Job.objects.filter(event=event_id, due__isnull=False)
    open_jobs.update(due=F("due") - seconds, deferred_since=F("deferred_since") - seconds)
    InboxEvent.objects.filter(pk=event_id).update(due=time.time())


def distinct(rows: QuerySet[Any], field: str) -> Iterator[str]:
    """Yield the values of an indexed field, with one probe for each however many rows have it."""
    value: str | None = ""
    while value := rows.filter(**{f"{field}__gt": value}).order_by(field).values_list(field, flat=True).first():
        yield value


def _lock_events_of(jobs: QuerySet[Job]) -> RawSQL:
    """Leave out the events that a worker holds: it writes their jobs as it remembers them."""
    ids = jobs.filter(event__claim=None).order_by("event_id").values_list("event_id", flat=True)[: sql.STEP]
    return sql.lock_ids(InboxEvent.objects.filter(pk__in=sql.among(ids), claim=None))


def _make_ready(events: QuerySet[InboxEvent]) -> int:
    return events.update(ready=True, hold="", handed_to="", due=time.time())
