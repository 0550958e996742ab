"""Endpoints: the list, and each one's page with its URL, secrets, rejections and settings."""

from contextlib import suppress
from typing import Any

from django.contrib import admin, messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404
from django.template.response import TemplateResponse
from django.urls import NoReverseMatch, URLPattern
from django.utils.decorators import method_decorator
from django.utils.translation import gettext as _
from django.utils.translation import gettext_lazy
from django.views.decorators.debug import sensitive_post_parameters, sensitive_variables

from webhook_inbox.admin.common import actor, can, may
from webhook_inbox.admin.endpoint_forms import SECRET_OPTION, EndpointForm, write_only_field
from webhook_inbox.admin.endpoint_parts import refusals, with_code
from webhook_inbox.admin.secrets import SecretPages, readable_notices, secrets_context
from webhook_inbox.exceptions import OperationError
from webhook_inbox.models import WebhookEndpoint
from webhook_inbox.operations import endpoints, pausing, rejections
from webhook_inbox.operations.finding.lookup import find_endpoint
from webhook_inbox.operations.health.status import state_of
from webhook_inbox.providers import Provider
from webhook_inbox.templatetags.webhook_inbox_admin import badge


@admin.register(WebhookEndpoint)
class EndpointAdmin(SecretPages):
    viewing = "view_endpoints"
    form = EndpointForm
    change_form_template = "webhook_inbox/admin/endpoint.html"
    list_display = ["slug", "state", "provider", "source", "made_in"]
    list_filter = ["enabled", "paused", "provider"]
    search_fields = ["slug", "source"]
    ordering = ["slug"]
    view_on_site = False

    def get_urls(self) -> list[URLPattern]:
        return [
            self.action("<int:pk>/pause/", self.pause, "pause_endpoint"),
            self.action("<int:pk>/resume/", self.resume, "pause_endpoint"),
            self.action("<int:pk>/adopt/", self.adopt, "change_verification"),
            self.action("<int:pk>/capture/", self.capture, "capture"),
            self.action("<int:pk>/capture/stop/", self.stop_capture, "capture"),
            *super().get_urls(),
        ]

    def has_add_permission(self, request: HttpRequest) -> bool:
        return can(request, "add_endpoint")

    def has_change_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return can(request, "change_endpoint")

    def has_delete_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return can(request, "delete_endpoint")

    # The list

    def lookup_allowed(self, lookup: str, value: str, request: HttpRequest | None = None) -> bool:
        """Django allows a filter on any column, the encrypted one included."""
        return lookup in ("enabled__exact", "paused__exact", "provider")

    def get_changelist_instance(self, request: HttpRequest) -> Any:
        endpoints.add_missing_rows()
        return super().get_changelist_instance(request)

    @admin.display(description=gettext_lazy("state"))
    def state(self, endpoint: WebhookEndpoint) -> str:
        state = state_of(endpoint)
        return badge(state, str(state.label))

    @admin.display(description=gettext_lazy("made in"))
    def made_in(self, endpoint: WebhookEndpoint) -> str:
        return _("Settings") if endpoint.settings_fields else _("Database")

    # One endpoint

    @method_decorator(sensitive_post_parameters())
    @sensitive_variables()
    def changeform_view(self, request: HttpRequest, *args: Any, **kwargs: Any) -> HttpResponse:
        endpoints.add_missing_rows()  # So that a slug from settings counts as taken.
        response = super().changeform_view(request, *args, **kwargs)
        # Rendered here, where error reports show no variables.
        return response.render() if isinstance(response, TemplateResponse) else response

    def get_object(self, request: HttpRequest, object_id: str, from_field: str | None = None) -> Any:
        endpoint = super().get_object(request, object_id, from_field)
        if endpoint and endpoint.declaration():
            with suppress(OperationError):  # The page shows the fault.
                return find_endpoint(endpoint.slug)
        return endpoint

    def get_fieldsets(self, request: HttpRequest, obj: Any = None) -> Any:
        basics = ["slug", "provider", "source", "options", *self._secret_option_fields(request, obj), "enabled"]
        groups = {
            _("Processing"): ["ordered", "queue", "metadata"],
            _("Limits"): ["max_body_size", "allowed_ips", "rate_limit"],
            _("Retention"): ["keep_payloads_days", "keep_keys_days"],
        }
        note = _("What settings give is read-only here.") if obj and obj.settings_fields else None
        return [
            (_("Configuration") if obj else None, {"fields": basics, "description": note}),
            *((title, {"fields": fields, "classes": ["collapse"]}) for title, fields in groups.items()),
        ]

    def get_readonly_fields(self, request: HttpRequest, obj: Any = None) -> list[str]:
        if obj is None:
            return []
        guarded = () if can(request, "change_verification") else endpoints.AS_GOOD_AS_A_SECRET
        # The sender knows the slug, and another would have its events answered with a 404.
        return ["slug", *guarded, *(name for name in obj.settings_fields if name != "secrets")]

    def get_form(self, request: HttpRequest, obj: Any = None, change: bool = False, **kwargs: Any) -> Any:
        may_manage_secrets = can(request, "change_verification" if obj else "add_endpoint_with_secret")
        own = {"may_manage_secrets": may_manage_secrets, **self._secret_option_fields(request, obj)}
        return super().get_form(request, obj, change, **kwargs | {"form": type("EndpointForm", (self.form,), own)})

    def render_change_form(self, request: HttpRequest, context: dict[str, Any], *args: Any, **kwargs: Any) -> Any:
        if endpoint := context["original"]:
            # The form has written what was entered into its own copy, secret options included.
            saved = self.get_object(request, str(endpoint.pk))
            context |= self._overview(request, saved) | {"title": saved.slug, "subtitle": None}
        return super().render_change_form(request, context, *args, **kwargs)

    def save_model(self, request: HttpRequest, obj: Any, form: Any, change: bool) -> None:
        # Only the form's own columns, so that a pause or a new key in the same moment is not undone.
        obj.save(update_fields=[name for name in form.fields if not name.startswith(SECRET_OPTION)] if change else None)

    def response_add(self, request: HttpRequest, obj: Any, post_url_continue: str | None = None) -> HttpResponse:
        response = super().response_add(request, obj, post_url_continue)
        is_plain_save = not request.POST.keys() & {"_addanother", "_popup"}
        return self.to_endpoint(obj.pk) if is_plain_save and self.has_view_permission(request) else response

    def get_deleted_objects(self, objs: Any, request: HttpRequest) -> Any:
        """Django would load every event to list it."""
        (endpoint,) = objs
        going = [_("%(slug)s, with its secrets and rejections") % {"slug": endpoint.slug}]
        return going, {self.opts.verbose_name_plural: 1}, set(), endpoints.obstacles_to_deletion(endpoint)

    def _secret_option_fields(self, request: HttpRequest, endpoint: WebhookEndpoint | None) -> dict[str, Any]:
        if not endpoint or "options" in endpoint.settings_fields:
            return {}
        if not can(request, "change_verification"):
            return {}
        hint = _("A secret option, which is never shown. Leave it empty to keep it.")
        names = endpoints.secret_options_of(endpoint.provider) or ()
        return {SECRET_OPTION + name: write_only_field(label=name, help_text=hint) for name in names}

    def _overview(self, request: HttpRequest, endpoint: WebhookEndpoint) -> dict[str, Any]:
        context = secrets_context(endpoint) | {
            "may": may(request),
            "endpoint": endpoint,
            "state": self.state(endpoint),
            "url": _own_url(request, endpoint),
            "is_orphan": endpoints.is_orphan(endpoint),
            "notices": readable_notices(endpoint) if can(request, "change_secrets") else [],
        }
        try:
            context |= _about(endpoints.working_provider(endpoint))
        except OperationError as error:
            context["fault"] = error
        return context | (refusals(endpoint) if can(request, "view_rejections") else {})

    # Buttons

    def pause(self, request: HttpRequest, pk: int) -> HttpResponse:
        pausing.pause_endpoint(get_object_or_404(WebhookEndpoint, pk=pk), actor=actor(request))
        messages.success(request, _("The endpoint is paused. Its events are still stored and acknowledged."))
        return self.back(request)

    def resume(self, request: HttpRequest, pk: int) -> HttpResponse:
        pausing.resume_endpoint(get_object_or_404(WebhookEndpoint, pk=pk), actor=actor(request))
        messages.success(request, _("The endpoint's events are processed again."))
        return self.back(request)

    def adopt(self, request: HttpRequest, pk: int) -> HttpResponse:
        endpoint = get_object_or_404(WebhookEndpoint, pk=pk)
        endpoints.adopt(endpoint)
        self.log_change(request, endpoint, "Taken over from settings.")
        messages.success(request, _("The endpoint is now managed here. Add a secret, or disable it."))
        return self.to_endpoint(pk)

    def capture(self, request: HttpRequest, pk: int) -> HttpResponse:
        rejections.start_capture(get_object_or_404(WebhookEndpoint, pk=pk), actor=actor(request))
        words = _("Refused requests are kept for the next %(minutes)d minutes. Have the sender try again.")
        messages.success(request, words % {"minutes": rejections.CAPTURE_MINUTES})
        return self.back(request)

    def stop_capture(self, request: HttpRequest, pk: int) -> HttpResponse:
        rejections.stop_capture(get_object_or_404(WebhookEndpoint, pk=pk))
        return self.back(request)


def _about(provider: Provider) -> dict[str, Any]:
    about: dict[str, Any] = {
        "provider": provider,
        "secret_options": [(name, name in provider.options) for name in provider.secret_options],
    }
    if public_url := provider.options.get("public_url"):
        about["url"] = public_url
    if guide := provider.guide:
        sections = {
            _("The secret"): guide.secret,
            _("Authenticated"): guide.authenticated,
            _("Duplicates"): guide.dedupe,
            _("Retries"): guide.retries,
            _("Notes"): guide.notes,
            _("Options"): ", ".join(f"`{name}`" for name in sorted(provider.known_options())),
        }
        about["guide"] = [(heading, with_code(words)) for heading, words in sections.items() if words]
    return about


def _own_url(request: HttpRequest, endpoint: WebhookEndpoint) -> str:
    try:
        return request.build_absolute_uri(endpoint.get_absolute_url())
    except NoReverseMatch:
        return ""
