"""How the inbox is doing, and whether anything needs a person. The cost does not grow with the finished events."""

import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import datetime

from django.db.models import Count, Exists, Max, Min, OuterRef, QuerySet, TextChoices
from django.utils.translation import gettext_lazy as _

from webhook_inbox.exceptions import Reason
from webhook_inbox.models import InboxEvent, Lease, PausedHandler, Status, WebhookEndpoint, Worker
from webhook_inbox.models.event import UNFINISHED, Hold
from webhook_inbox.operations.endpoints import is_orphan
from webhook_inbox.operations.health.failures import FailureGroup, failure_groups
from webhook_inbox.operations.health.history import ends
from webhook_inbox.operations.rejections import rejection_counts, unresolved
from webhook_inbox.operations.secrets import needing_fallback_key
from webhook_inbox.storage import workers
from webhook_inbox.text import counted

OVERDUE_SECONDS = 300

_FEW_ENDPOINTS = 500


class State(TextChoices):
    ACTIVE = "active", _("Active")
    PAUSED = "paused", _("Paused")
    DISABLED = "disabled", _("Disabled")
    REMOVED = "removed", _("No longer in settings")


@dataclass
class EndpointStatus:
    slug: str
    source: str
    queue: str
    state: State
    backlog: int = 0  # Received, processing or retrying.
    oldest_waiting_seconds: float | None = None  # Since the arrival of the oldest in the backlog.
    failed: int = 0
    last_event_at: datetime | None = None

    def note_event(self, received_at: datetime) -> None:
        self.last_event_at = max(received_at, self.last_event_at or received_at)


@dataclass(frozen=True)
class InboxStatus:
    endpoints: list[EndpointStatus]
    failure_groups: list[FailureGroup]
    rejections: dict[Reason, int]  # Of the last day.
    unresolved_rejections: int
    workers: list[Worker]
    paused_handlers: list[str]
    overdue_seconds: float  # For how long the longest-due work has waited, other than for a pause.
    needing_fallback_key: int

    @property
    def backlog(self) -> int:
        return sum(endpoint.backlog for endpoint in self.endpoints)

    @property
    def failed(self) -> int:
        return sum(endpoint.failed for endpoint in self.endpoints)

    @property
    def oldest_waiting_seconds(self) -> float | None:
        return max((each.oldest_waiting_seconds or 0 for each in self.endpoints if each.backlog), default=None)

    @property
    def problems(self) -> list[str]:
        """Say what needs a person, in words that name no endpoint, event or handler."""
        return list(self._problems())

    def _problems(self) -> Iterator[str]:
        if self.failed:
            yield f"{counted(self.failed, 'event')} failed. Fix the cause, then replay."
        if count := self.unresolved_rejections:
            yield f"{counted(count, 'authentic request')} could not be used. See the rejections in the admin."
        if self.overdue_seconds > OVERDUE_SECONDS:
            yield f"Work is overdue by {self.overdue_seconds // 60:.0f} minutes. Start a worker, or add more."
        if count := self.needing_fallback_key:
            yield f"A fallback key is still needed for {counted(count, 'encrypted value')}. Run `webhooks reencrypt`."


def inbox_status() -> InboxStatus:
    return InboxStatus(
        endpoints=list(endpoint_statuses(WebhookEndpoint.objects.order_by("slug")).values()),
        failure_groups=failure_groups(),
        rejections=rejection_counts(),
        unresolved_rejections=unresolved().count(),
        workers=list(live_workers()),
        paused_handlers=sorted(PausedHandler.objects.values_list("name", flat=True)),
        overdue_seconds=overdue_seconds(),
        needing_fallback_key=len(needing_fallback_key()),
    )


def endpoint_statuses(endpoints: Iterable[WebhookEndpoint]) -> dict[int, EndpointStatus]:
    """Return each endpoint's status by its id, in two queries."""
    statuses = {each.pk: EndpointStatus(each.slug, each.source, each.queue, state_of(each)) for each in endpoints}
    _add_unsettled(statuses)
    for newest in ends(list(statuses), newest=True):
        statuses[newest.endpoint_id].note_event(newest.received_at)
    return statuses


def state_of(endpoint: WebhookEndpoint) -> State:
    if endpoint.paused:  # First, since this alone stops the backlog.
        return State.PAUSED
    if not endpoint.enabled:
        return State.DISABLED
    return State.REMOVED if is_orphan(endpoint) else State.ACTIVE


def live_workers() -> QuerySet[Worker]:
    return workers.live().order_by("name")


def overdue_seconds() -> float:
    now = time.time()
    unpaused = InboxEvent.objects.exclude(endpoint__in=WebhookEndpoint.objects.filter(paused=True))
    is_renewed = Exists(Lease.objects.filter(claim=OuterRef("claim"), expires__gte=now - OVERDUE_SECONDS))
    moments = (
        unpaused.filter(ready=True).aggregate(at=Min("due")),
        unpaused.filter(claim=None, due__isnull=False, ready=False, due__lt=now).aggregate(at=Min("due")),
        unpaused.filter(~is_renewed, status=Status.PROCESSING).aggregate(at=Min("lease_expires")),
        unpaused.filter(hold=Hold.RELEASE).aggregate(at=Min("lease_expires")),  # Of the claim that handed it over.
    )
    return max(0.0, *(now - (moment["at"] or now) for moment in moments))


def _add_unsettled(statuses: dict[int, EndpointStatus]) -> None:
    events = InboxEvent.objects.filter(status__in=[*UNFINISHED, Status.FAILED])
    if len(statuses) <= _FEW_ENDPOINTS:
        events = events.filter(endpoint__in=list(statuses))
    rows = events.values_list("status", "endpoint").annotate(Min("received_at"), Max("received_at"), count=Count("*"))
    for event_status, endpoint_id, oldest, newest, count in rows:
        if not (status := statuses.get(endpoint_id)):
            continue
        status.note_event(newest)
        if event_status == Status.FAILED:
            status.failed = count
        else:
            status.backlog += count
            status.oldest_waiting_seconds = max(time.time() - oldest.timestamp(), status.oldest_waiting_seconds or 0)
