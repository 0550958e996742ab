"""Erasing what events say about someone. The dedupe keys stay, so that a resend restores nothing."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from itertools import islice
from typing import Any

from django.db.models import Count, Exists, OuterRef, Q, QuerySet

from webhook_inbox.models import AuditRecord, InboxEvent, Message, Rejection, RejectionCopy, database
from webhook_inbox.models.event import Cleared
from webhook_inbox.operations.clearing import clear_bodies
from webhook_inbox.operations.finding.filters import Filters
from webhook_inbox.operations.finding.kept import kept_requests
from webhook_inbox.operations.finding.selection import id_chunks, refinable
from webhook_inbox.storage import erasing, sql
from webhook_inbox.storage.dedupe import Key

_BATCH = 500


@dataclass
class Erasure:
    """What was erased, or in a dry run would be. What had been erased before is not counted."""

    events: int = 0
    emitted: int = 0  # Further events, which the handlers of those had emitted.
    unfinished: int = 0  # Those among both that now will never be handled.
    rejections: int = 0
    receipt: int | None = None  # The id of the audit record.


def erase(
    events: QuerySet[InboxEvent] | Filters,
    *,
    actor: str = "",
    dry_run: bool = False,
    description: str = "",
    on_progress: Callable[[int], None] | None = None,
) -> Erasure:
    """Clear the events, their error texts, the events they emitted and the rejections that copy them.

    Given Filters, also clear the kept requests that match but never became an event. Inside a handler it commits
    with the handler. The description goes into the receipt, so it must not name what is erased.
    """
    rejection_ids: list[int] = []
    if isinstance(events, Filters):
        events.check(for_erasure=True)
        description, rejection_ids = description or events.describe(), list(events.rejection_ids())
        events = events.events_to_erase()
    eraser = _Eraser(refinable(events), dry_run)
    if not dry_run:
        eraser.open_receipt(actor, description)
    for ids in _batches(rejection_ids):
        eraser.erase_rejections(ids)
    for ids in id_chunks(events, _BATCH):
        eraser.erase_with_descendants(ids)
        if on_progress:
            on_progress(eraser.counts.events)
    return eraser.counts


class _Eraser:
    def __init__(self, selected: QuerySet[InboxEvent], dry_run: bool) -> None:
        self.counts = Erasure()
        self._selected = selected
        self._dry_run = dry_run
        self._rejections_seen: set[int] = set()
        self._carriers: dict[int, dict[str, list[int]]] = {}  # By endpoint, and then by dedupe key.
        self._description = ""

    def open_receipt(self, actor: str, description: str) -> None:
        self._description = description
        self.counts.receipt = AuditRecord.write(AuditRecord.Action.ERASE, actor, **self._details()).pk

    def erase_rejections(self, ids: list[int]) -> None:
        with self._transaction():
            self._clear_rejections(ids)

    def erase_with_descendants(self, ids: list[int]) -> None:
        """In one transaction: once the parents are erased, no filter may find the way to their children again."""
        with self._transaction():
            self.counts.events += self._clear_events(ids)
            parents = [ids]
            while parents:
                for children in _batches(self._emitted_by(parents.pop())):
                    self.counts.emitted += self._clear_events(children)
                    parents.append(children)

    @contextmanager
    def _transaction(self) -> Iterator[None]:
        if self._dry_run:
            yield
            return
        receipt = AuditRecord.objects.filter(pk=self.counts.receipt or 0)
        with database.atomic():
            # Two handlers that erased each other's event would each wait to mark its own as done.
            sql.lock("erasure")
            yield
            receipt.update(details=self._details())

    def _details(self) -> dict[str, Any]:
        counts = {name: count for name, count in asdict(self.counts).items() if name != "receipt"}
        return {"selection": self._description, **counts}

    def _emitted_by(self, ids: list[int]) -> list[int]:
        children = Message.objects.filter(emitted_by__in=ids, emitted_by__isnull=False).order_by("pk")
        if self._dry_run:  # These are counted in their own turn.
            children = children.exclude(Exists(self._selected.filter(pk=OuterRef("pk"))))
        return list(children.values_list("pk", flat=True))

    def _clear_events(self, ids: list[int]) -> int:
        events = InboxEvent.objects.filter(pk__in=ids)
        if not self._dry_run:
            erasing.lock_events(ids)
        fresh = events.exclude(cleared=Cleared.ERASED)
        is_stopped = Q(status__in=erasing.STOPPED_BY_ERASURE, pk__in=erasing.others_among(ids))
        counts = fresh.aggregate(all=Count("pk"), unfinished=Count("pk", filter=is_stopped))
        self.counts.unfinished += counts["unfinished"]
        self._clear_rejections([*_copies_of(events), *self._carriers_of(events)])
        if not self._dry_run:
            erasing.erase(ids)
            clear_bodies(ids)
        return int(counts["all"])

    def _carriers_of(self, events: QuerySet[InboxEvent]) -> Iterator[int]:
        """Yield the kept requests that hold one of these events among others, gzipped, or sealed by a capture."""
        for endpoint_id, key in events.values_list("endpoint", "dedupe_key"):
            if endpoint_id not in self._carriers:
                self._carriers[endpoint_id] = _kept_requests_by_key(endpoint_id)
            yield from self._carriers[endpoint_id].get(key.hex, ())

    def _clear_rejections(self, ids: Iterable[int]) -> None:
        for batch in _batches(set(ids) - self._rejections_seen):
            self._rejections_seen.update(batch)
            self.counts.rejections += len(batch)
            if not self._dry_run:
                blank = dict.fromkeys(("sealed_request", "detail", "client_ip", "url"), "")
                Rejection.objects.filter(pk__in=batch).update(
                    resolution=Rejection.Resolution.ERASED, body=None, headers={}, diagnosis={}, **blank
                )
                RejectionCopy.objects.filter(rejection__in=batch).update(sealed_headers="")


def _kept_requests_by_key(endpoint_id: int) -> dict[str, list[int]]:
    by_key = defaultdict(list)
    for kept in kept_requests(Rejection.objects.filter(endpoint=endpoint_id).exclude(body=None, sealed_request="")):
        for event in kept.events:
            by_key[Key.of(endpoint_id, event.id, event.scope).dedupe_key].append(kept.pk)
    return by_key


def _copies_of(events: QuerySet[InboxEvent]) -> list[int]:
    """Return the kept requests that had one of these events' ids or bodies, or from which one was stored."""
    kept = Rejection.objects.filter(authentic=True).exclude(resolution=Rejection.Resolution.ERASED)
    found: list[int] = []
    for endpoint in kept.filter(endpoint__in=events.values("endpoint")).values_list("endpoint", flat=True).distinct():
        own = events.filter(endpoint=endpoint)
        was_stored = Q(resolution__in=[Rejection.Resolution.STORED, Rejection.Resolution.ACCEPTED])
        is_copy = (
            Q(event_id__in=own.values("event_id"))
            | Q(body_sha256__in=own.values("payload_sha256"))
            | (was_stored & Q(request_id__in=own.exclude(request_id="").values("request_id")))
        )
        found += kept.filter(is_copy, endpoint=endpoint).values_list("pk", flat=True)
    return found


def _batches(ids: Iterable[int]) -> Iterator[list[int]]:
    remaining = iter(ids)
    while batch := list(islice(remaining, _BATCH)):
        yield batch
