"""Making waiting events ready. Each call changes a bounded number of them, and returns that number."""

import time
from collections.abc import Collection, Iterator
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
        event_ids = _next_jobs(handler, Job.State.PAUSED, after=0)
        # A worker writes the jobs of an event that it holds as it remembers them, so those wait for the next step.
        free = [each for each in _lock_events(event_ids) if each.claim is None]
        _make_ready(sql.among(each.pk for each in free if each.hold == Hold.HANDLER))
        stored = Job.objects.filter(event__in=sql.among(each.pk for each in free)).values_list("pk", "handler", "state")
        ids = sql.among(pk for pk, name, state in stored if (name, state) == (handler, Job.State.PAUSED))
        return Job.objects.filter(pk__in=ids).update(state=Job.State.WAITING)


def bring_forward(handler: str, state: str, endpoint_ids: Collection[int]) -> int:
    """Have a worker look now at the events that would wait longer for this handler."""
    after = count = 0
    while not count:
        with sql.short_transaction():
            if not (event_ids := _next_jobs(handler, state, after)):
                return 0
            events = [each for each in _lock_events(event_ids) if each.status in WAITING and not each.replayed_from]
            asleep = [each for each in events if not each.ready and each.hold in ("", Hold.HANDLER)]
            after, count = event_ids[-1], _make_ready(sql.among(e.pk for e in asleep if e.endpoint_id in endpoint_ids))
    return count


def take_back(release: str, endpoints: QuerySet[Any]) -> int:
    """Let any worker have the events of these endpoints that were handed to a release."""
    if not (stranded := handed_over().filter(handed_to=release, endpoint__in=endpoints)).exists():
        return 0
    with sql.short_transaction():
        return _make_ready(sql.lock_ids(stranded, sql.STEP))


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


def _next_jobs(handler: str, state: str, after: int) -> list[int]:
    jobs = Job.objects.filter(state=state, handler=handler, event__gt=after).order_by("event_id")
    return list(jobs.values_list("event_id", flat=True)[: sql.STEP])


def _lock_events(ids: list[int]) -> list[Any]:
    """Callers choose among them in Python. With their conditions in SQL, the planner may read a whole backlog."""
    columns = ("pk", "endpoint_id", "status", "ready", "hold", "claim", "replayed_from")
    return list(sql.unlocked(InboxEvent.objects.filter(pk__in=sql.among(ids))).values_list(*columns, named=True))


def _make_ready(ids: RawSQL) -> int:
    return InboxEvent.objects.filter(pk__in=ids).update(ready=True, hold="", handed_to="", due=time.time())
