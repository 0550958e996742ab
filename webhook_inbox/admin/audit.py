"""Who did what."""

from django.contrib import admin
from django.http import HttpRequest, HttpResponse
from django.urls import URLPattern
from django.utils.html import format_html_join
from django.utils.translation import gettext_lazy as _

from webhook_inbox.admin.common import InboxAdmin
from webhook_inbox.models import AuditRecord
from webhook_inbox.templatetags.webhook_inbox_admin import moment


@admin.register(AuditRecord)
class AuditRecordAdmin(InboxAdmin):
    viewing = "view_audit_records"
    list_display = ["time", "actor", "action", "endpoint_slug", "particulars"]
    list_display_links = None
    list_filter = ["action"]
    search_fields = ["actor__exact", "endpoint_slug__exact"]
    search_help_text = _("A user's name or an endpoint's slug.")
    ordering = ["-pk"]
    sortable_by = ()

    def get_urls(self) -> list[URLPattern]:
        return [self.page("", self.changelist, self.viewing)]

    def changelist(self, request: HttpRequest) -> HttpResponse:
        return self.changelist_view(request, {"title": _("Audit records")})

    @admin.display(description=_("time"))
    def time(self, record: AuditRecord) -> str:
        return moment(record.created_at)

    @admin.display(description=_("details"))
    def particulars(self, record: AuditRecord) -> str:
        given = [(name.replace("_", " "), value) for name, value in record.details.items() if value not in (None, "")]
        return format_html_join(", ", '<span class="inbox-quiet">{}</span> {}', given)
