"""The first page to open in an incident."""

from collections import Counter
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

from django.contrib import admin
from django.core.paginator import Paginator
from django.db.models import Count
from django.http import HttpRequest, HttpResponse
from django.urls import URLPattern
from django.utils.translation import gettext as _

from webhook_inbox.admin.charts import hourly_chart
from webhook_inbox.admin.common import InboxAdmin
from webhook_inbox.models import InboxEvent, Overview, PausedHandler, Status, WebhookEndpoint
from webhook_inbox.operations import rejections
from webhook_inbox.operations.finding.times import ago
from webhook_inbox.operations.health import status
from webhook_inbox.operations.health.failures import UNSETTLED, failure_groups
from webhook_inbox.operations.health.traffic import traffic
from webhook_inbox.text import storable

PAGE_SIZE = 25
GROUPS_SHOWN = 5


@dataclass(frozen=True)
class Row:
    endpoint: WebhookEndpoint
    status: status.EndpointStatus
    waiting_since: datetime | None
    has_worker: bool
    unresolved: int
    received: int
    chart: str


class Trouble:
    """What is unsettled, by endpoint id. Unlike a full status, it is cheap to know for thousands of endpoints."""

    def __init__(self) -> None:
        self.failed, self.retrying, self.backlog, self.unresolved = (Counter[int]() for _ in range(4))
        unsettled = InboxEvent.objects.filter(status__in=UNSETTLED)
        for state, endpoint, count in unsettled.values_list("status", "endpoint").annotate(count=Count("*")):
            (self.failed if state == Status.FAILED else self.backlog)[endpoint] += count
            if state == Status.RETRYING:
                self.retrying[endpoint] = count
        self.unresolved.update(dict(rejections.unresolved().values_list("endpoint").annotate(count=Count("*"))))

    def rank(self, endpoint: tuple[int, str, bool]) -> tuple[Any, ...]:
        """Put first the endpoints that need a person."""
        pk, slug, is_paused = endpoint
        return -self.failed[pk], -self.unresolved[pk], -self.retrying[pk], not is_paused, -self.backlog[pk], slug


@admin.register(Overview)
class OverviewAdmin(InboxAdmin):
    def get_urls(self) -> list[URLPattern]:
        return [self.page("", self.changelist, "view_events")]

    def changelist(self, request: HttpRequest) -> HttpResponse:
        trouble, workers = Trouble(), list(status.live_workers())
        wanted = storable(request.GET.get("q", "").strip())[:100]
        named = WebhookEndpoint.objects.filter(slug__icontains=wanted).values_list("pk", "slug", "paused")
        page = Paginator(sorted(named, key=trouble.rank), PAGE_SIZE).get_page(request.GET.get("page"))
        overdue = status.overdue_seconds()
        return self.render(
            request,
            "overview",
            _("Overview"),
            page=page,
            wanted=wanted,
            totals={name: counts.total() for name, counts in vars(trouble).items()},
            workers=workers,
            overdue_since=ago(timedelta(seconds=overdue)) if overdue > status.OVERDUE_SECONDS else None,
            refused=sum(rejections.rejection_counts().values()),
            groups=failure_groups(GROUPS_SHOWN),
            paused_handlers=PausedHandler.objects.order_by("name"),
            **_table([endpoint[0] for endpoint in page], trouble, [worker.queues for worker in workers]),
        )


def _table(ids: list[int], trouble: Trouble, queues_served: list[list[str] | None]) -> dict[str, Any]:
    endpoints = WebhookEndpoint.objects.in_bulk(ids)
    statuses, charts = status.endpoint_statuses(endpoints.values()), traffic(ids)
    rows = [
        Row(
            endpoint=endpoints[pk],
            status=statuses[pk],
            waiting_since=ago(timedelta(seconds=age)) if (age := statuses[pk].oldest_waiting_seconds) else None,
            has_worker=any(queues is None or endpoints[pk].queue in queues for queues in queues_served),
            unresolved=trouble.unresolved[pk],
            received=sum(hour.events for hour in charts.hours[pk]),
            chart=hourly_chart(charts.hours[pk]),
        )
        for pk in ids
        if pk in endpoints
    ]
    return {"rows": rows, "charts_are_complete": charts.is_complete}
