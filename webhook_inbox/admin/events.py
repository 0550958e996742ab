"""Finding an event, reading what became of it, and erasing it."""

from typing import Any

from django.contrib import admin, messages
from django.db.models import Q, QuerySet
from django.http import HttpRequest, HttpResponse, HttpResponseRedirect
from django.shortcuts import get_object_or_404
from django.urls import URLPattern
from django.utils.translation import gettext as _
from django.utils.translation import ngettext

from webhook_inbox.admin.common import InboxAdmin, actor, can
from webhook_inbox.admin.payloads import show_payload
from webhook_inbox.admin.selection import Selection
from webhook_inbox.exceptions import OperationError
from webhook_inbox.models import InboxEvent, Rejection
from webhook_inbox.operations import erase
from webhook_inbox.operations.finding.outcomes import handler_outcomes
from webhook_inbox.operations.health.failures import UNSETTLED
from webhook_inbox.storage import duplicates
from webhook_inbox.templatetags.webhook_inbox_admin import number

PAGE_SIZE = 50
MOST_COUNTED = 50_000
RELATED_SHOWN = 20


@admin.register(InboxEvent)
class EventAdmin(InboxAdmin):
    """It has no page that edits or deletes: deleting an event would reopen its dedupe key."""

    def get_urls(self) -> list[URLPattern]:
        return [
            self.page("", self.changelist, "view_events"),
            self.page("<int:pk>/", self.detail, "view_events", name="change"),
            self.page("<int:pk>/body/", self.body, "download_event"),
            self.form_page("erase/", self.erase, "erase"),
        ]

    def changelist(self, request: HttpRequest) -> HttpResponse:
        selection = Selection(request)
        try:
            found = _page_of(selection.events(), selection.cleaned_data["before"])
        except OperationError as error:
            return self.render(request, "events", _("Events"), selection=selection, mistake=error)
        rejections = _rejections_named(selection.cleaned_data["q"]) if can(request, "view_rejections") else []
        return self.render(request, "events", _("Events"), selection=selection, rejections=rejections, **found)

    def detail(self, request: HttpRequest, pk: int) -> HttpResponse:
        event = get_object_or_404(InboxEvent.objects.defer("body").select_related("endpoint"), id=pk)
        return self.render(
            request,
            "event",
            event.event_type[:100] or _("Event"),
            event=event,
            outcomes=handler_outcomes(event),
            payload=show_payload(event) if can(request, "view_payloads") and not event.cleared else None,
            headers=sorted(event.headers.items()),
            duplicates=duplicates.count(event),
            latest_duplicates=duplicates.latest(event),
            of_object=_of_same_object(event),
            emitted=_rows(InboxEvent.objects.filter(emitted_by=pk).order_by("pk")[:RELATED_SHOWN]),
        )

    def body(self, request: HttpRequest, pk: int) -> HttpResponse:
        event = get_object_or_404(InboxEvent, id=pk, cleared="")
        # Never the sender's own content type, under which a browser might run it.
        headers = {"Content-Disposition": f'attachment; filename="event-{pk}.txt"', "X-Content-Type-Options": "nosniff"}
        return HttpResponse(bytes(event.body), content_type="application/octet-stream", headers=headers)

    def erase(self, request: HttpRequest) -> HttpResponse:
        selection = Selection(request)
        if request.method != "POST":
            counts = _count(selection.events_to_erase())
            return self.render(request, "erase", _("Erase events"), selection=selection, **counts)
        erased = erase(selection.to_erase(), actor=actor(request), description=selection.describe()).events
        message = ngettext("%(count)s event was erased.", "%(count)s events were erased.", erased)
        messages.success(request, message % {"count": number(erased)})
        return HttpResponseRedirect(self.url("inboxevent_changelist"))


def _page_of(events: QuerySet[InboxEvent], before: int | None) -> dict[str, Any]:
    """Go by the last id seen, so that the thousandth page costs what the first does."""
    # One pass gives the count and, where it is complete, the page: a rare filter is not searched for twice.
    some = list(events.order_by().values_list("pk", flat=True)[: MOST_COUNTED + 1])
    if len(some) <= MOST_COUNTED:
        ids = sorted((pk for pk in some if before is None or pk < before), reverse=True)[: PAGE_SIZE + 1]
    else:
        older = events if before is None else events.filter(pk__lt=before)
        ids = list(older.order_by("-pk").values_list("pk", flat=True)[: PAGE_SIZE + 1])
    return {
        "events": _rows(InboxEvent.objects.filter(pk__in=ids[:PAGE_SIZE]).order_by("-pk")),
        "older": ids[PAGE_SIZE - 1] if len(ids) > PAGE_SIZE else None,
        "is_first_page": before is None,
        "count": min(len(some), MOST_COUNTED),
        "has_more": len(some) > MOST_COUNTED,
    }


def _count(events: QuerySet[InboxEvent]) -> dict[str, Any]:
    statuses = list(events.order_by().values_list("status", flat=True)[: MOST_COUNTED + 1])
    unhandled = sum(map(statuses.count, UNSETTLED))
    return {"count": min(len(statuses), MOST_COUNTED), "has_more": len(statuses) > MOST_COUNTED, "unhandled": unhandled}


def _rows(events: QuerySet[InboxEvent]) -> list[InboxEvent]:
    shown = ("event_id", "event_type", "object_id", "status", "cleared", "received_at", "occurred_at", "endpoint__slug")
    return list(events.select_related("endpoint").only(*shown))


def _of_same_object(event: InboxEvent) -> list[InboxEvent]:
    """Return the event among its nearest neighbours in the object's order, or nothing if it is alone."""
    if not event.object_id:
        return []
    same = InboxEvent.objects.filter(endpoint=event.endpoint, object_id=event.object_id).exclude(object_id="")
    order = ("order_at", "stage", "pk")
    in_order = same.order_by(*order).values_list("pk", flat=True)
    wins_the_tie = Q(stage__lt=event.stage) | Q(stage=event.stage, pk__lt=event.pk)
    is_earlier = Q(order_at__lt=event.order_at) | Q(wins_the_tie, order_at=event.order_at)
    half = RELATED_SHOWN // 2
    ids = [*in_order.filter(is_earlier).reverse()[:half], *in_order.exclude(is_earlier)[: half + 1]]
    return _rows(InboxEvent.objects.filter(pk__in=ids).order_by(*order)) if len(ids) > 1 else []


def _rejections_named(text: str) -> list[Rejection]:
    """A request that was answered may have become a rejection and no event."""
    if not text:
        return []
    named = Rejection.objects.filter(Rejection.of_request(text) | Q(event_id=text, authentic=True))
    return list(named.select_related("endpoint").only("reason", "received_at", "endpoint__slug")[:RELATED_SHOWN])
