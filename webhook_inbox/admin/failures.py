"""Failure groups, and pausing the handler behind one."""

from django.contrib import admin, messages
from django.http import HttpRequest, HttpResponse, HttpResponseRedirect
from django.urls import URLPattern
from django.utils.translation import gettext as _

from webhook_inbox.admin.common import InboxAdmin, actor
from webhook_inbox.models import Failure, PausedHandler
from webhook_inbox.operations import pausing
from webhook_inbox.operations.health.failures import example_of_group, failure_group, failure_groups

GROUPS_SHOWN = 100


@admin.register(Failure)
class FailureAdmin(InboxAdmin):
    def get_urls(self) -> list[URLPattern]:
        return [
            self.page("", self.changelist, "view_events"),
            self.action("pause/", self.pause, "pause_handler"),
            self.action("resume/", self.resume, "pause_handler"),
            self.page("<slug:group>/", self.group, "view_events"),
        ]

    def changelist(self, request: HttpRequest) -> HttpResponse:
        groups = failure_groups(GROUPS_SHOWN + 1)
        return self.render(
            request,
            "failures",
            _("Failures"),
            groups=groups[:GROUPS_SHOWN],
            has_more=len(groups) > GROUPS_SHOWN,
            paused_handlers=PausedHandler.objects.order_by("name"),
        )

    def group(self, request: HttpRequest, group: str) -> HttpResponse:
        if (found := failure_group(group)) is None:
            messages.success(request, _("No event is failing in that way now."))
            return HttpResponseRedirect(self.url("failure_changelist"))
        return self.render(
            request,
            "failure",
            _("%(error)s in %(handler)s") % {"error": found.error_type, "handler": found.handler},
            group=found,
            example=example_of_group(group),
            paused_handlers=PausedHandler.objects.filter(name=found.handler),
        )

    def pause(self, request: HttpRequest) -> HttpResponse:
        pausing.pause_handler(request.POST.get("handler", ""), actor=actor(request))
        return self.back(request)

    def resume(self, request: HttpRequest) -> HttpResponse:
        name = request.POST.get("handler", "")
        pausing.resume_handler(name, actor=actor(request))
        messages.success(request, _("%(handler)s runs again.") % {"handler": name})
        return self.back(request)
