"""Previewing, starting, watching and cancelling a replay."""

import time
from typing import Any

from django import forms
from django.contrib import admin, messages
from django.http import HttpRequest, HttpResponse, HttpResponseRedirect
from django.shortcuts import get_object_or_404
from django.urls import URLPattern
from django.utils.html import format_html
from django.utils.http import urlencode
from django.utils.translation import gettext, ngettext
from django.utils.translation import gettext_lazy as _

from webhook_inbox.admin.charts import progress_bar
from webhook_inbox.admin.common import InboxAdmin, actor
from webhook_inbox.admin.events import MOST_COUNTED
from webhook_inbox.admin.selection import Selection
from webhook_inbox.models import PausedHandler, Replay, database
from webhook_inbox.operations import Filters, replaying
from webhook_inbox.operations.health.status import live_workers
from webhook_inbox.processing.registry import registry
from webhook_inbox.templatetags.webhook_inbox_admin import moment, number

TRIAL_SIZE = 10
REFRESH_SECONDS = 3


class ReplayForm(forms.Form):
    rate = forms.FloatField(
        label=_("Events a second"),
        required=False,
        min_value=0.001,
        widget=forms.NumberInput({"step": "any"}),
        help_text=_("Leave it empty to go as fast as the workers can. Live events go first at any rate."),
    )


class ForceForm(ReplayForm):
    handler = forms.ChoiceField(
        label=_("Handler to force"), choices=lambda: [("", "—"), *((name, name) for name in sorted(registry.handlers))]
    )
    field_order = ["handler", "rate"]


@admin.register(Replay)
class ReplayAdmin(InboxAdmin):
    list_display = ["link", "began", "actor", "description", "forced_handler", "events", "rate", "cancelled_at"]
    list_display_links = None
    ordering = ["-pk"]
    sortable_by = ()

    def get_urls(self) -> list[URLPattern]:
        return [
            self.page("", self.changelist, "view_events"),
            self.form_page("new/", self.start, "replay"),
            self.form_page("force/", self.force, "force"),
            self.page("<int:pk>/", self.detail, "view_events", name="change"),
            self.action("<int:pk>/cancel/", self.cancel, "cancel_replay"),
        ]

    @admin.display(description=_("replay"))
    def link(self, record: Replay) -> str:
        return format_html('<a href="{}">{}</a>', self.url("replay_change", record.pk), record)

    @admin.display(description=_("began"))
    def began(self, record: Replay) -> str:
        return moment(record.created_at)

    @admin.display(description=_("events"))
    def events(self, record: Replay) -> str:
        return number(record.total)

    def changelist(self, request: HttpRequest) -> HttpResponse:
        request.current_app = self.admin_site.name
        return self.changelist_view(request, {"title": _("Replays")})

    def start(self, request: HttpRequest) -> HttpResponse:
        return self._confirm(request, ReplayForm, _("Replay events"))

    def force(self, request: HttpRequest) -> HttpResponse:
        return self._confirm(request, ForceForm, _("Force a handler to run again"))

    def detail(self, request: HttpRequest, pk: int) -> HttpResponse:
        record = get_object_or_404(Replay, pk=pk)
        progress = replaying.progress(record)
        response = self.render(
            request,
            "replay",
            gettext("Replay %(replay)s") % {"replay": record},
            replay=record,
            progress=progress,
            bar=progress_bar(progress),
            rest=request.GET.get("rest"),
            **(_outlook(record) if progress.waiting else {}),
        )
        if progress.waiting:
            response["Refresh"] = str(REFRESH_SECONDS)
        return response

    def cancel(self, request: HttpRequest, pk: int) -> HttpResponse:
        count = replaying.cancel(get_object_or_404(Replay, pk=pk), actor=actor(request))
        message = ngettext("%(count)s event is back as it was.", "%(count)s events are back as they were.", count)
        messages.success(request, message % {"count": number(count)})
        return self.back(request)

    def _confirm(self, request: HttpRequest, form_class: type[ReplayForm], title: Any) -> HttpResponse:
        selection = Selection(request)
        form = form_class(request.POST if request.method == "POST" else None, label_suffix="")
        if form.is_valid():
            return self._begin(request, selection, **form.cleaned_data)
        events = selection.events_to_replay()
        first_uncounted = events.order_by("pk").values_list("pk", flat=True)[MOST_COUNTED : MOST_COUNTED + 1].first()
        preview = replaying.preview(events.filter(pk__lt=first_uncounted) if first_uncounted else events)
        return self.render(
            request,
            "replay_preview",
            title,
            form=form,
            selection=selection,
            preview=preview,
            has_more=first_uncounted is not None,
            is_forced=form_class is ForceForm,
            offers_trial=preview.replayable > TRIAL_SIZE or first_uncounted,
            paused_handlers=PausedHandler.objects.order_by("name"),
        )

    def _begin(self, request: HttpRequest, selection: Selection, rate: float | None, handler: str = "") -> HttpResponse:
        is_trial = "trial" in request.POST
        record = replaying.replay(
            (Filters(handler=handler) if handler else Filters()).events(among=selection.events_to_replay()),
            handler=handler,
            force=bool(handler),
            rate=None if is_trial else rate,
            limit=TRIAL_SIZE if is_trial else None,
            actor=actor(request),
            description=selection.describe(),
        )
        rest = "?" + urlencode({"rest": selection.query(as_of=None, last_replay=record.pk - 1)})
        return HttpResponseRedirect(self.url("replay_change", record.pk) + (rest if is_trial else ""))


def _outlook(record: Replay) -> dict[str, Any]:
    """Tell when a replay should end, and what would hold it up."""
    ends = record.created_at.timestamp() + record.total / record.rate if record.rate else 0
    return {
        "ends_at": database.as_datetime(ends) if time.time() < ends < time.time() + 1e9 else None,
        "has_no_worker": not live_workers(),
        "paused_handlers": PausedHandler.objects.order_by("name"),
    }
