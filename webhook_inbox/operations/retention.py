"""Pruning: payloads and dedupe keys as each endpoint asks, and the inbox's own records after a fixed time."""

import time
from collections import Counter
from collections.abc import Callable, Iterator
from datetime import datetime, timedelta
from functools import partial
from itertools import chain
from time import monotonic
from typing import Any, NamedTuple

from django.db.models import Exists, OuterRef, Q, QuerySet

from webhook_inbox import models
from webhook_inbox.models import Attempt, InboxEvent, Rejection, WebhookEndpoint, database
from webhook_inbox.models.declared import sync_endpoints
from webhook_inbox.models.event import UNFINISHED
from webhook_inbox.operations.clearing import clear_bodies
from webhook_inbox.operations.deletion import BATCH, delete_in_batches, unprotected
from webhook_inbox.operations.finding.times import ago
from webhook_inbox.operations.finding.values import by_weight
from webhook_inbox.operations.health.history import End, ends
from webhook_inbox.processing.maintenance import StepResult
from webhook_inbox.storage import removal, sql
from webhook_inbox.telemetry.logs import log_fault

RECORD_DAYS = 90  # Closed attempts, finished replays and expired secrets.
REJECTION_DAYS = 30  # Counts, samples, resolved rejections and notices.
WORKER_DAYS = 7
CAPTURE_DAYS = 1

SECONDS_BETWEEN_ROUNDS = 600
_STEP_SECONDS = 0.05
_FIRST_STEP_SECONDS = 0.25  # Finding the place again takes some of it.
_MAX_STEP_SECONDS = 1
_ENDPOINTS_AT_ONCE = 200


class Place(NamedTuple):
    """Where a pile stands in a round."""

    page: int  # The id that its page of endpoints follows.
    section: int
    number: int
    detail: str


_START = Place(0, 0, 0, "")


class _Pile(NamedTuple):
    """Rows that have had their time."""

    name: str
    count_due: Callable[[], int]  # For a dry run.
    batches: Iterator[int]  # Each does one short transaction, and tells how many rows it took.
    endpoint: str = ""


def prune(
    *,
    dry_run: bool = False,
    on_progress: Callable[[int], None] | None = None,
    on_fault: Callable[[str], None] | None = None,
) -> dict[str, int]:
    """Prune all that is due, and return how many of each kind that was. A fault is logged, and stops nothing else."""
    sync_endpoints()  # Settings may ask to keep things for longer than the rows still say.
    counts: Counter[str] = Counter()
    began = monotonic()
    for _, name, count in _batches(dry_run=dry_run, on_fault=on_fault):
        counts[name] += count
        if on_progress:
            on_progress(counts.total())
        if not dry_run and database.connection().vendor == "sqlite":
            time.sleep(monotonic() - began)  # SQLite has no queue for its write lock, so leave gaps for requests.
        began = monotonic()
    return {name: count for name, count in counts.items() if count}


class Pruner:
    """Workers' pruning, spread over short steps. Any worker can take the next step, from the pile that is stored."""

    def __init__(self) -> None:
        self._position: Any = None
        self._round: Iterator[tuple[Place, str, int]] = iter(())

    def step(self, position: Any) -> StepResult:
        """Prune for a moment. The position is the time at which the round began, and the place in it."""
        began, position = monotonic(), position or [time.time(), list(_START)]
        seconds = _STEP_SECONDS
        if position != self._position:  # Otherwise this process knows how far the pile has come, too.
            self._round, seconds = _batches(Place(*position[1])), _FIRST_STEP_SECONDS
        self._position = None
        for place, _, count in self._round:
            # A process that begins anew must get somewhere, or one that is recycled after each step never would.
            has_come_on = count or list(place) != position[1]
            if monotonic() - began >= (seconds if has_come_on else _MAX_STEP_SECONDS):
                self._position = [position[0], list(place)]
                return StepResult(self._position, 1)
        return StepResult(None, SECONDS_BETWEEN_ROUNDS)


def _batches(
    start: Place = _START, *, dry_run: bool = False, on_fault: Callable[[str], None] | None = None
) -> Iterator[tuple[Place, str, int]]:
    """Do one short transaction for each item that is asked for."""
    for place, pile in _piles(start.page):
        if place < start:
            continue
        try:
            for count in [pile.count_due()] if dry_run else pile.batches:
                yield place, pile.name, count
        except Exception as error:
            if not database.connection().is_usable():
                raise
            what = pile.name.replace("_", " ") + (f" of {pile.endpoint!r}" if pile.endpoint else "")
            log_fault(f"Pruning failed on the {what}, and goes on with the rest.", error)
            if on_fault:
                on_fault(f"the {what} ({type(error).__name__})")


def _piles(last: int) -> Iterator[tuple[Place, _Pile]]:
    """Yield them in the order of their places, from the page of endpoints that follows this id."""
    endpoints = WebhookEndpoint.objects.only("slug", "keep_payloads_days", "keep_keys_days").order_by("pk")
    while page := {endpoint.pk: endpoint for endpoint in endpoints.filter(pk__gt=last)[:_ENDPOINTS_AT_ONCE]}:
        limited = [pk for pk, each in page.items() if each.keep_payloads_days is not None or each.keep_keys_days]
        for oldest in sorted(ends(limited, newest=False)):
            for pile in _old_events(page[oldest.endpoint_id], oldest):
                yield Place(last, 0, oldest.endpoint_id, f"{oldest.status} {oldest.cleared} {pile.name}"), pile
        records = chain(_old_rejections(list(page.values())), _old_records_of_endpoints(list(page)))
        yield from ((Place(last, 1, number, ""), pile) for number, pile in enumerate(records))
        last = max(page)
    attempts = Attempt.objects.filter(is_open=False, created_at__lt=_days_ago(RECORD_DAYS))
    yield Place(last, 2, 0, ""), _deleting("attempts", attempts, "created_at")
    yield Place(last, 2, 1, ""), _deleting("workers", models.Worker.objects.filter(seen_at__lt=_days_ago(WORKER_DAYS)))
    yield from ((Place(last, 3, 0, ""), pile) for pile in _old_replays())


def _old_events(endpoint: WebhookEndpoint, oldest: End) -> Iterator[_Pile]:
    def of_endpoint(pile: _Pile) -> _Pile:
        return pile._replace(batches=_while_unchanged(endpoint, pile.batches), endpoint=endpoint.slug)

    events = InboxEvent.objects.filter(endpoint=endpoint.pk, status=oldest.status, cleared=oldest.cleared)
    keys, payloads = endpoint.keep_keys_days, endpoint.keep_payloads_days
    expired = events.none()
    if keys and oldest.received_at < (before := _days_ago(keys)):
        expired = events.filter(received_at__lt=before)
        yield of_endpoint(_deleting("events", expired, "received_at", weigh=not oldest.cleared))
    # An event that the host protects outlives `keep_keys_days`, but its payload does not.
    before = _days_ago(min(days for days in (keys or None, payloads) if days is not None))
    if not oldest.cleared and oldest.received_at < before:
        old = events.filter(received_at__lt=before)
        count = partial(_count_left, old, expired)
        yield of_endpoint(_Pile("payloads", count, _until_none(partial(_clear_payloads, old))))


def _while_unchanged(as_read: WebhookEndpoint, batches: Iterator[int]) -> Iterator[int]:
    """A round can take long, so stop as soon as the endpoint's retention is changed."""
    days = {"keep_keys_days": as_read.keep_keys_days, "keep_payloads_days": as_read.keep_payloads_days}
    while WebhookEndpoint.objects.filter(pk=as_read.pk, **days).exists() and (count := next(batches, None)) is not None:
        yield count


def _clear_payloads(events: QuerySet[InboxEvent]) -> int:
    with database.atomic():
        sql.take_write_lock()
        # The conditions are in the locking read itself, so an event that is replayed meanwhile is left alone.
        oldest = sql.unlocked(events).order_by("received_at").values_list("pk", "size")[:BATCH]
        if not (ids := next(by_weight(oldest), [])):
            return 0
        removal.prune(ids)
        clear_bodies(ids)
        attempts = Attempt.objects.filter(event__in=ids)
        has_attempts = attempts.update(error="", traceback="")
    if has_attempts:  # Apart from the payloads, so that an attempt which the host protects keeps no payload.
        sum(delete_in_batches(attempts.filter(is_open=False)))
    return len(ids)


def _old_rejections(endpoints: list[WebhookEndpoint]) -> Iterator[_Pile]:
    """An authentic rejection stays until it is resolved, and longer if a resend must be recognised by it.

    That is for good if it was erased, and for as long as dedupe keys are kept if it was accepted.
    """
    is_settled = Q(authentic=False) | ~Q(resolution__in=["", Rejection.Resolution.ERASED])
    settled = Rejection.objects.filter(is_settled, endpoint__in=endpoints)
    old = settled.filter(received_at__lt=_days_ago(REJECTION_DAYS))
    is_a_key = Q(resolution=Rejection.Resolution.ACCEPTED, header_digests__isnull=False)
    expired = old.exclude(is_a_key)
    yield _deleting("rejections", expired)
    for days in {each.keep_keys_days for each in endpoints}:
        if days:
            keys = settled.filter(is_a_key, endpoint__keep_keys_days=days, received_at__lt=_days_ago(days))
            yield _deleting("rejections", keys)
    yield _updating("payloads", old.filter(is_a_key).exclude(url=""), headers={}, url="", client_ip="", diagnosis={})
    # These also take the requests out of the expired rejections that the host protects.
    captured = settled.filter(authentic=False, received_at__lt=_days_ago(CAPTURE_DAYS)).exclude(sealed_request="")
    yield _updating("captures", captured, expired, sealed_request="")
    resolved = settled.filter(authentic=True).exclude(body=None, sealed_request="")
    for days in {each.keep_payloads_days for each in endpoints}:
        before = _days_ago(REJECTION_DAYS if days is None else min(days, REJECTION_DAYS))
        due = resolved.filter(endpoint__keep_payloads_days=days, received_at__lt=before)
        yield _updating("payloads", due, expired, body=None, sealed_request="", headers={})


def _old_records_of_endpoints(ids: list[int]) -> Iterator[_Pile]:
    before = _days_ago(REJECTION_DAYS)
    counts = models.RejectionCount.objects.filter(endpoint__in=ids, hour__lt=before.timestamp() // 3600)
    yield _deleting("rejection_counts", counts)
    yield _deleting("notices", models.Notice.objects.filter(endpoint__in=ids, received_at__lt=before))
    expired = models.EndpointSecret.objects.filter(endpoint__in=ids, expires_at__lt=_days_ago(RECORD_DAYS))
    yield _deleting("secrets", expired)


def _old_replays() -> Iterator[_Pile]:
    under_way = InboxEvent.objects.filter(replay=OuterRef("pk"), replay__isnull=False, status__in=UNFINISHED)
    finished = models.Replay.objects.filter(~Exists(under_way), created_at__lt=_days_ago(RECORD_DAYS))
    for pk in finished.values_list("pk", flat=True):
        labelled = InboxEvent.objects.filter(replay=pk, replay__isnull=False)
        yield _updating("replay_labels", labelled.exclude(status__in=UNFINISHED), replay=None)
        yield _deleting("replays", finished.filter(pk=pk))


def _deleting(name: str, rows: QuerySet[Any], order: str = "pk", *, weigh: bool = False) -> _Pile:
    return _Pile(name, lambda: unprotected(rows).count(), delete_in_batches(rows, order, weigh=weigh))


def _updating(name: str, rows: QuerySet[Any], expired: QuerySet[Any] | None = None, /, **values: Any) -> _Pile:
    count = rows.count if expired is None else partial(_count_left, rows, expired)
    return _Pile(name, count, _until_none(partial(_update_some, rows, values)))


def _count_left(rows: QuerySet[Any], expired: QuerySet[Any]) -> int:
    """Count the rows that will still be there once the expired ones have been deleted."""
    return rows.count() - unprotected(rows & expired).count()


def _update_some(rows: QuerySet[Any], values: dict[str, Any]) -> int:
    if not (ids := list(rows.values_list("pk", flat=True)[:BATCH])):
        return 0
    with database.atomic():
        unlocked = rows.filter(pk__in=ids).select_for_update(skip_locked=True, of=["self"]).values("pk")
        return int(rows.model._default_manager.filter(pk__in=unlocked).update(**values))


def _until_none(take_some: Callable[[], int]) -> Iterator[int]:
    while count := take_some():
        yield count
    yield 0  # A worker's step may end here, so that many empty piles do not add up to a long one.


def _days_ago(days: int) -> datetime:
    return ago(timedelta(days=days))
