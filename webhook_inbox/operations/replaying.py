"""Making events due again.

A replay only labels its events. The worker that takes one up resets its attempts and undoes a forced done mark, so
until then the replay can be cancelled without a trace.
"""

import time
from collections.abc import Callable
from dataclasses import dataclass
from math import isfinite

from django.db.models import Count, F, Q, QuerySet
from django.utils import timezone

from webhook_inbox.exceptions import OperationError
from webhook_inbox.models import AuditRecord, InboxEvent, Replay, Status, database
from webhook_inbox.operations.finding.lookup import find_handler_name
from webhook_inbox.operations.finding.selection import id_chunks, refinable
from webhook_inbox.operations.waking import wake_on_commit
from webhook_inbox.storage import modes, replays
from webhook_inbox.text import excerpt

_UNDER_WAY = (Status.RECEIVED, Status.PROCESSING)


@dataclass(frozen=True)
class Preview:
    selected: int
    replayable: int
    without_payload: int
    under_way: int  # Waiting for their first run, running, or waiting for another forced replay.
    declined: int  # No handler may see them, as with test-mode events at a live endpoint.


@dataclass(frozen=True)
class ReplayProgress:
    total: int
    waiting: int
    retrying: int
    failed: int
    cancelled: int

    @property
    def succeeded(self) -> int:
        return self.total - self.waiting - self.retrying - self.failed - self.cancelled


def replay(
    events: QuerySet[InboxEvent],
    *,
    handler: str | None = None,
    force: bool = False,
    rate: float | None = None,
    limit: int | None = None,
    actor: str = "",
    description: str = "",
    on_progress: Callable[[int], None] | None = None,
) -> Replay:
    """Run again the handlers that are not done, behind live traffic and at up to `rate` events a second.

    With `force`, `handler` runs even if it is done. `limit` takes only the oldest so many that can be replayed.
    """
    forced = _forced_handler(handler, force)
    if rate is not None and not (isfinite(rate) and rate >= 0.001):
        raise OperationError("The rate must be a positive number of events a second.")
    with database.atomic():
        record = Replay.objects.create(
            actor=excerpt(actor, 255), description=excerpt(description, 2000), forced_handler=forced, rate=rate
        )
        audit = AuditRecord.write(AuditRecord.Action.REPLAY, actor, replay=record.pk, forced_handler=forced, rate=rate)
    began = time.time()
    for ids in id_chunks(_replayable(refinable(events), forced)):
        _label(record, _without_declined(ids)[: None if limit is None else limit - record.total], began)
        if on_progress:
            on_progress(record.total)
        if limit is not None and record.total >= limit:
            break
    audit.details["events"] = record.total
    audit.save(update_fields=["details"])
    return record


def preview(
    events: QuerySet[InboxEvent], *, handler: str | None = None, force: bool = False, limit: int | None = None
) -> Preview:
    events, forced = refinable(events), _forced_handler(handler, force)
    counts = events.aggregate(selected=Count("pk"), without_payload=Count("pk", filter=~Q(cleared="")))
    candidates = _replayable(events, forced)
    ready, declined = candidates.count(), len(_declined(candidates))
    under_way = counts["selected"] - counts["without_payload"] - ready
    replayable = min(ready - declined, limit or ready)
    return Preview(replayable=replayable, under_way=under_way, declined=declined, **counts)


def progress(record: Replay) -> ReplayProgress:
    is_waiting = ~Q(replayed_from="") | Q(status__in=_UNDER_WAY) | ~Q(hold="")
    unsettled = InboxEvent.objects.filter(replay=record, status__in=[*_UNDER_WAY, Status.RETRYING, Status.FAILED])
    counts = unsettled.aggregate(
        waiting=Count("pk", filter=is_waiting),
        retrying=Count("pk", filter=Q(status=Status.RETRYING) & ~is_waiting),
        failed=Count("pk", filter=Q(status=Status.FAILED)),
    )
    return ReplayProgress(total=record.total, cancelled=record.cancelled, **counts)


def cancel(record: Replay, *, actor: str = "") -> int:
    """Put the events that no worker has begun back as they were, and return their number."""
    waiting = InboxEvent.objects.filter(replay=record, status=Status.RETRYING).exclude(replayed_from="")
    count = sum(replays.cancel(ids, record.pk) for ids in id_chunks(waiting))
    Replay.objects.filter(pk=record.pk).update(cancelled=F("cancelled") + count, cancelled_at=timezone.now())
    record.refresh_from_db()
    AuditRecord.write(AuditRecord.Action.CANCEL_REPLAY, actor, replay=record.pk, events=count)
    return count


def _forced_handler(handler: str | None, force: bool) -> str:
    if force and not handler:
        raise OperationError("Name the handler to force, since a forced replay repeats its effects.")
    return find_handler_name(handler) if force and handler else ""


def _replayable(events: QuerySet[InboxEvent], forced: str) -> QuerySet[InboxEvent]:
    # Taking an event over from a forced replay that has not begun would quietly drop the force.
    other_forced = Replay.objects.exclude(forced_handler__in=["", forced])
    is_free = Q(replayed_from="") | ~Q(replay__in=other_forced)
    return events.filter(is_free, cleared="").exclude(status__in=_UNDER_WAY)


def _label(record: Replay, ids: list[int], began: float) -> None:
    interval = 1 / record.rate if record.rate else 0.0
    start = began + interval * record.total
    with database.atomic():
        record.total += replays.label(ids, record.pk, start, interval)
        record.save(update_fields=["total"])
        wake_on_commit()


def _declined(events: QuerySet[InboxEvent]) -> set[int]:
    """Ask the provider again about the events that it had stored as ignored: its options may have changed."""
    flagged = events.filter(status=Status.IGNORED).exclude(ignored_because="")
    return {
        event.pk
        for ids in id_chunks(flagged, 100)
        for event in InboxEvent.objects.filter(pk__in=ids).select_related("endpoint")
        if _is_still_ignored(event)
    }


def _is_still_ignored(event: InboxEvent) -> bool:
    provider = event.endpoint.get_provider()
    is_live = provider.mode_of(event.payload)
    return bool(provider.reason_to_ignore(event.payload) or modes.reason_to_ignore(event.endpoint, is_live))


def _without_declined(ids: list[int]) -> list[int]:
    declined = _declined(InboxEvent.objects.filter(pk__in=ids))
    return [pk for pk in ids if pk not in declined]
