"""Rejections: why requests are refused, and getting back those that should not have been."""

from collections import Counter
from collections.abc import Callable
from typing import Any

from django.contrib import admin, messages
from django.contrib.admin.views.main import ChangeList
from django.core.paginator import Paginator
from django.db.models import BinaryField, Q, QuerySet
from django.db.models.functions import Substr
from django.http import HttpRequest, HttpResponse, HttpResponseRedirect
from django.shortcuts import get_object_or_404
from django.urls import URLPattern
from django.utils.functional import cached_property
from django.utils.html import format_html
from django.utils.translation import gettext as _
from django.utils.translation import gettext_lazy, ngettext

from webhook_inbox.admin.common import actor, can, may, require
from webhook_inbox.admin.endpoint_parts import EndpointPages, capture_ends, refusals
from webhook_inbox.exceptions import OperationError
from webhook_inbox.models import Rejection, WebhookEndpoint
from webhook_inbox.operations import rejections
from webhook_inbox.templatetags.webhook_inbox_admin import badge, moment
from webhook_inbox.text import storable

MOST_LISTED = 10_000
MOST_AT_ONCE = 500
LONGEST_BODY_SHOWN = 64 * 1024

_CAPTURED = Q(authentic=False) & ~Q(sealed_request="")


class KindFilter(admin.SimpleListFilter):
    title = gettext_lazy("kind")
    parameter_name = "kind"
    kinds = {
        "waiting": (gettext_lazy("Needs a decision"), Q(authentic=True, resolution="")),
        "captured": (gettext_lazy("Captured"), _CAPTURED & Q(resolution="")),
        "resolved": (gettext_lazy("Resolved"), ~Q(resolution="")),
    }

    def lookups(self, request: HttpRequest, model_admin: Any) -> list[tuple[str, Any]]:
        return [(name, label) for name, (label, _condition) in self.kinds.items()]

    def queryset(self, request: HttpRequest, queryset: QuerySet[Rejection]) -> QuerySet[Rejection]:
        kind = self.kinds.get(self.value() or "")
        return queryset.filter(kind[1]) if kind else queryset


class CappedPaginator(Paginator):  # type: ignore[type-arg]
    @cached_property
    def count(self) -> int:
        rows: Any = self.object_list
        return int(rows.order_by().values("pk")[:MOST_LISTED].count())


class RejectionList(ChangeList):
    def get_results(self, request: HttpRequest) -> None:
        super().get_results(request)
        chosen = self.params.get("endpoint__id__exact")
        endpoint = WebhookEndpoint.objects.filter(pk=chosen).first() if chosen else None
        self.is_cut = self.result_count == MOST_LISTED
        self.may = may(request)
        self.refusals = refusals(endpoint)
        self.heading = _("Rejections of %(slug)s") % {"slug": endpoint} if endpoint else _("Rejections")


@admin.register(Rejection)
class RejectionAdmin(EndpointPages):
    viewing = "view_rejections"
    change_list_template = "webhook_inbox/admin/rejections.html"
    list_display = ["what", "endpoint", "kind", "received"]
    list_display_links = None
    list_filter = [KindFilter, "reason"]
    list_select_related = ["endpoint"]
    list_per_page = 50
    paginator = CappedPaginator
    sortable_by = ()
    ordering = ["-pk"]
    search_fields = ["request_id"]
    search_help_text = gettext_lazy("A whole request id, or an endpoint's slug.")
    actions = ["try_selected", "accept_selected", "dismiss_selected"]  # type: ignore[assignment]

    def get_urls(self) -> list[URLPattern]:
        return [
            self.action("<int:pk>/check/", self.check_again, "view_rejections"),
            self.action("<int:pk>/try/", self.try_again, "resolve_rejection"),
            self.action("<int:pk>/accept/", self.accept, "resolve_rejection"),
            self.action("<int:pk>/dismiss/", self.dismiss, "resolve_rejection"),
            *super().get_urls(),
        ]

    def has_resolve_permission(self, request: HttpRequest) -> bool:
        return can(request, "resolve_rejection")

    def lookup_allowed(self, lookup: str, value: str, request: HttpRequest | None = None) -> bool:
        """Django allows a filter on any column, with which a kept body could be read letter by letter."""
        return lookup in ("endpoint__id__exact", "reason__exact", "kind")

    def get_queryset(self, request: HttpRequest) -> QuerySet[Rejection]:
        return Rejection.objects.defer("body", "sealed_request", "headers").annotate(is_captured=_CAPTURED)

    # The list

    def get_changelist(self, request: HttpRequest, **kwargs: Any) -> type[ChangeList]:
        return RejectionList

    def get_search_results(self, request: HttpRequest, queryset: Any, search_term: str) -> tuple[Any, bool]:
        if not (text := storable(search_term.strip())):
            return queryset, False
        named = list(WebhookEndpoint.objects.filter(slug=text))
        return queryset.filter(Rejection.of_request(text) | Q(endpoint__in=named)), False

    @admin.display(description=gettext_lazy("reason"))
    def what(self, rejection: Rejection) -> str:
        url, diagnosis = self.url("rejection_change", rejection.pk), rejections.explain(rejection).diagnosis
        return format_html('<a href="{}">{}</a><br><span class="inbox-quiet">{}</span>', url, rejection, diagnosis)

    @admin.display(description=gettext_lazy("received"))
    def received(self, rejection: Rejection) -> str:
        return moment(rejection.received_at)

    @admin.display(description=gettext_lazy("kind"))
    def kind(self, rejection: Any) -> str:
        if rejection.resolution:
            return badge("resolved", rejection.get_resolution_display())
        if rejection.authentic:
            return badge("undecided", _("Needs a decision"))
        return badge("captured", _("Captured")) if rejection.is_captured else badge("sample", _("Sample"))

    @admin.action(description=gettext_lazy("Try again, and store what passes"), permissions=["resolve"])
    def try_selected(self, request: HttpRequest, queryset: QuerySet[Rejection]) -> None:
        self._resolve_each(request, queryset, rejections.try_again)

    @admin.action(description=gettext_lazy("Accept as new events"), permissions=["resolve"])
    def accept_selected(self, request: HttpRequest, queryset: QuerySet[Rejection]) -> None:
        self._resolve_each(request, queryset, rejections.accept)

    @admin.action(description=gettext_lazy("Dismiss"), permissions=["resolve"])
    def dismiss_selected(self, request: HttpRequest, queryset: QuerySet[Rejection]) -> None:
        self._resolve_each(request, queryset, rejections.dismiss)

    def _resolve_each(self, request: HttpRequest, selected: QuerySet[Rejection], resolve: Callable[..., Any]) -> None:
        kept = selected.filter(Q(authentic=True) | _CAPTURED, resolution="")
        ids = list(kept.order_by("pk").values_list("pk", flat=True)[: MOST_AT_ONCE + 1])
        failures: Counter[str] = Counter()
        done = 0
        for pk in ids[:MOST_AT_ONCE]:
            try:
                for rejection in Rejection.objects.filter(pk=pk):  # One body at a time, unless it is gone by now.
                    resolve(rejection, actor=actor(request))
                    done += 1
            except OperationError as error:
                failures[str(error)] += 1
        messages.info(request, ngettext("%d kept request is resolved.", "%d kept requests are resolved.", done) % done)
        for cause, count in failures.most_common(3):
            messages.error(request, _("%(count)d left: %(cause)s") % {"count": count, "cause": cause})
        if len(ids) > MOST_AT_ONCE:
            messages.warning(request, _("Only the oldest %d were taken. Repeat this for the rest.") % MOST_AT_ONCE)

    # One rejection

    def change_view(self, request: HttpRequest, object_id: str, *args: Any, **kwargs: Any) -> HttpResponse:
        require(request, "view_rejections")
        rejection: Any = self.get_object(request, object_id)
        if rejection is None:
            messages.warning(request, _("That rejection is gone. Newer samples push out older ones."))
            return HttpResponseRedirect(self.url("rejection_changelist"))
        is_open = rejection.resolution in ("", Rejection.Resolution.DISMISSED)
        return self.render(
            request,
            "rejection",
            rejection.get_reason_display(),
            rejection=rejection,
            endpoint=rejection.endpoint,
            kind=self.kind(rejection),
            explanation=rejections.explain(rejection),
            is_kept=is_open and (rejection.authentic or rejection.is_captured),
            capture_ends=capture_ends(rejection.endpoint),
            **(_contents(rejection) if can(request, "view_payloads") else {}),
        )

    def check_again(self, request: HttpRequest, pk: int) -> HttpResponse:
        verdict = rejections.check_again(get_object_or_404(Rejection, pk=pk))
        if found := verdict.explanation:
            words = _("It is still refused. %(diagnosis)s %(fix)s")
            messages.warning(request, words % {"diagnosis": found.diagnosis, "fix": found.fix})
        else:
            messages.success(request, _("It verifies now, so the fix works. You can store it."))
        return self._to_rejection(pk)

    def try_again(self, request: HttpRequest, pk: int) -> HttpResponse:
        _report_stored(request, rejections.try_again(get_object_or_404(Rejection, pk=pk), actor=actor(request)))
        return self._to_rejection(pk)

    def accept(self, request: HttpRequest, pk: int) -> HttpResponse:
        _report_stored(request, rejections.accept(get_object_or_404(Rejection, pk=pk), actor=actor(request)))
        return self._to_rejection(pk)

    def dismiss(self, request: HttpRequest, pk: int) -> HttpResponse:
        rejections.dismiss(get_object_or_404(Rejection, pk=pk), actor=actor(request))
        return self._to_rejection(pk)

    def _to_rejection(self, pk: int) -> HttpResponse:
        return HttpResponseRedirect(self.url("rejection_change", pk))


def _contents(rejection: Rejection) -> dict[str, Any]:
    start = Substr("body", 1, LONGEST_BODY_SHOWN, output_field=BinaryField())
    body = Rejection.objects.filter(pk=rejection.pk).values_list(start, flat=True).first()
    return {
        "headers": sorted(rejection.headers.items()),
        "body": body and storable(bytes(body).decode(errors="backslashreplace")),
        "is_cut": rejection.size > LONGEST_BODY_SHOWN,
    }


def _report_stored(request: HttpRequest, new_ids: list[int]) -> None:
    stored = ngettext("%d new event is stored.", "%d new events are stored.", len(new_ids)) % len(new_ids)
    messages.success(request, stored if new_ids else _("Nothing new was stored: its events are here already."))
