"""What the inbox's admin pages share: permissions, routes and the frame of a page."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from django.contrib import admin, messages
from django.core.exceptions import PermissionDenied
from django.http import HttpRequest, HttpResponse, HttpResponseRedirect
from django.template.response import TemplateResponse
from django.urls import URLPattern, path, reverse
from django.utils.http import url_has_allowed_host_and_scheme
from django.views.decorators.http import require_http_methods

from webhook_inbox.exceptions import OperationError
from webhook_inbox.operations.permissions import PERMISSIONS, missing

if TYPE_CHECKING:
    _ModelAdmin = admin.ModelAdmin[Any]
else:
    _ModelAdmin = admin.ModelAdmin

View = Callable[..., HttpResponse]


def actor(request: HttpRequest) -> str:
    return request.user.get_username()


def can(request: HttpRequest, *operations: str) -> bool:
    return not missing(request.user, *operations)


def require(request: HttpRequest, *operations: str) -> None:
    if not can(request, *operations):
        raise PermissionDenied


def may(request: HttpRequest) -> dict[str, bool]:
    """Return what templates ask before they offer an operation, as in `{% if may.erase %}`."""
    return {operation: can(request, operation) for operation in PERMISSIONS}


class InboxAdmin(_ModelAdmin):
    """Read-only, since every change goes through an operation."""

    viewing = "view_events"  # The operation under which it is listed and read.
    actions = None
    show_facets = admin.ShowFacets.NEVER
    show_full_result_count = False

    class Media:
        css = {"all": ["webhook_inbox/admin.css"]}

    def has_view_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return can(request, self.viewing)

    def has_add_permission(self, request: HttpRequest) -> bool:
        return False

    def has_change_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False

    def has_delete_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False

    def page(self, route: str, view: View, operation: str, name: str = "") -> URLPattern:
        """Route a view that changes nothing. Its URL is named webhook_inbox_<model>_<name, or the view's name>."""
        return self._route(route, view, operation, name, ["GET", "HEAD"])

    def action(self, route: str, view: View, operation: str, name: str = "") -> URLPattern:
        """Route a view that changes something, and so takes only a POST."""
        return self._route(route, view, operation, name, ["POST"])

    def form_page(self, route: str, view: View, operation: str, name: str = "") -> URLPattern:
        """Route a view that shows a form and takes its POST."""
        return self._route(route, view, operation, name, ["GET", "HEAD", "POST"])

    def render(self, request: HttpRequest, template: str, title: Any, **context: Any) -> TemplateResponse:
        request.current_app = self.admin_site.name
        frame = {**self.admin_site.each_context(request), "opts": self.opts, "title": title, "subtitle": None}
        frame["may"] = may(request)
        return TemplateResponse(request, f"webhook_inbox/admin/{template}.html", frame | context)

    def url(self, name: str, *args: Any) -> str:
        """Reverse one of the inbox's admin URLs, such as "inboxevent_change"."""
        return reverse(f"admin:webhook_inbox_{name}", args=args, current_app=self.admin_site.name)

    def back(self, request: HttpRequest) -> HttpResponseRedirect:
        """Return to the page that the request came from, or else to this model's list."""
        referer = request.headers.get("referer", "")
        would_loop = request.method != "POST" and referer == request.build_absolute_uri()
        if not would_loop and url_has_allowed_host_and_scheme(referer, {request.get_host()}):
            return HttpResponseRedirect(referer)
        return HttpResponseRedirect(self.url(f"{self.opts.model_name}_changelist"))

    def _route(self, route: str, view: View, operation: str, name: str, methods: list[str]) -> URLPattern:
        @require_http_methods(methods)
        def guarded(request: HttpRequest, /, **arguments: Any) -> HttpResponse:
            require(request, operation)
            try:
                return view(request, **arguments)
            except OperationError as error:
                messages.error(request, str(error))
                return self.back(request)

        # `admin_view` adds the login, the CSRF check and the ban on caching.
        url_name = f"webhook_inbox_{self.opts.model_name}_{name or view.__name__}"
        return path(route, self.admin_site.admin_view(guarded), name=url_name)
