"""An endpoint's pages for its secrets, which go in and never come out."""

from contextlib import suppress
from typing import Any

from django.contrib import messages
from django.core.exceptions import ValidationError
from django.http import HttpRequest, HttpResponse, HttpResponseRedirect
from django.shortcuts import get_object_or_404
from django.urls import URLPattern
from django.utils.decorators import method_decorator
from django.utils.translation import gettext as _
from django.views.decorators.debug import sensitive_post_parameters, sensitive_variables

from webhook_inbox.admin.common import actor
from webhook_inbox.admin.endpoint_forms import RotationForm
from webhook_inbox.admin.endpoint_parts import EndpointPages, with_code
from webhook_inbox.exceptions import OperationError
from webhook_inbox.models import EndpointSecret, Notice, WebhookEndpoint, database, encryption
from webhook_inbox.operations import secrets
from webhook_inbox.operations.endpoints import working_provider
from webhook_inbox.operations.secrets import Standing
from webhook_inbox.providers import Provider

MOST_ENDED_SHOWN = 3


class SecretPages(EndpointPages):
    def get_urls(self) -> list[URLPattern]:
        return [
            self.form_page("<int:pk>/rotate/", self.rotate, "change_secrets"),
            self.form_page("<int:pk>/secrets/<int:secret>/revoke/", self.revoke, "change_secrets"),
            self.action("<int:pk>/notices/<int:notice>/dismiss/", self.dismiss_notice, "change_secrets"),
            *super().get_urls(),
        ]

    @method_decorator(sensitive_post_parameters())
    @sensitive_variables()
    def rotate(self, request: HttpRequest, pk: int) -> HttpResponse:
        endpoint = get_object_or_404(WebhookEndpoint, pk=pk)
        if "secrets" in endpoint.settings_fields:
            raise OperationError(_("The secrets of this endpoint are given in settings, so they are rotated there."))
        provider = working_provider(endpoint)
        generated = _generate(provider)
        form = RotationForm(request.POST or None, initial={"newest": _newest_secret(endpoint)})
        if form.is_valid():
            is_generated = bool(generated) and "generate" in request.POST
            try:
                secret = _save(request, endpoint, form, generated if is_generated else form.cleaned_data["secret"])
            except ValidationError as error:
                form.add_error("secret", error)
            else:
                return self._show_once(request, secret, generated) if is_generated else self._added(request, secret)
        context = secrets_context(endpoint) | {"form": form, "provider": provider, "can_generate": bool(generated)}
        context["where_to_find"] = provider.guide and with_code(provider.guide.secret)
        title = _("Rotate the secret") if context["has_secret"] else _("Add a secret")
        return self.render(request, "rotate", title, endpoint=endpoint, **context).render()

    def revoke(self, request: HttpRequest, pk: int, secret: int) -> HttpResponse:
        found = get_object_or_404(EndpointSecret, pk=secret, endpoint=pk)
        if request.method == "POST":
            secrets.revoke(found, actor=actor(request))
            messages.success(request, _("The secret %(label)s is revoked.") % {"label": found.label})
            return self.to_endpoint(pk)
        states = {state.id: state for state in secrets.secret_states(found.endpoint)}
        state = states.pop(found.pk)
        is_last = not any(other.is_current for other in states.values())
        title = _("Revoke the secret %(label)s") % {"label": found.label}
        return self.render(request, "revoke", title, endpoint=found.endpoint, secret=state, is_last=is_last)

    def dismiss_notice(self, request: HttpRequest, pk: int, notice: int) -> HttpResponse:
        Notice.objects.filter(pk=notice, endpoint=pk).delete()
        return self.to_endpoint(pk)

    def to_endpoint(self, pk: int) -> HttpResponse:
        return HttpResponseRedirect(self.url("webhookendpoint_change", pk))

    def _added(self, request: HttpRequest, secret: EndpointSecret) -> HttpResponse:
        messages.success(request, _("The secret %(label)s is added.") % {"label": secret.label})
        return self.to_endpoint(secret.endpoint_id)

    def _show_once(self, request: HttpRequest, secret: EndpointSecret, value: str) -> HttpResponse:
        # No redirect, which would need the value in a cookie or the session. Rendered here, out of error reports.
        context = {"endpoint": secret.endpoint, "label": secret.label, "value": value}
        return self.render(request, "generated", _("Copy the new secret"), **context).render()


def secrets_context(endpoint: WebhookEndpoint) -> dict[str, Any]:
    states = secrets.secret_states(endpoint)
    current, ended = [each for each in states if each.is_current], [each for each in states if not each.is_current]
    return {
        "secrets": current + ended[:MOST_ENDED_SHOWN],
        "has_secret": bool(current),
        "has_matched": any(state.last_used_at for state in states),
        "ending_in_use": [state for state in current if state.expires_at and state.standing is Standing.IN_USE],
    }


def readable_notices(endpoint: WebhookEndpoint) -> list[tuple[Notice, str]]:
    readable = []
    for notice in endpoint.notices.order_by("-pk"):
        with suppress(encryption.InvalidToken):
            readable.append((notice, notice.text()))
    return readable


def _generate(provider: Provider) -> str:
    """Return nothing where the secret is the sender's public key or name."""
    secret = provider.generate_secret()
    return secret if provider.can_sign(secret) else ""


def _newest_secret(endpoint: WebhookEndpoint) -> int:
    return endpoint.secrets.order_by("-pk").values_list("pk", flat=True).first() or 0


def _save(request: HttpRequest, endpoint: WebhookEndpoint, form: RotationForm, value: str) -> EndpointSecret:
    with database.atomic():
        # A reload of the page that shows a generated secret must not make another, and so end the one that was copied.
        WebhookEndpoint.objects.select_for_update(no_key=True).get(pk=endpoint.pk)
        if form.cleaned_data["newest"] != _newest_secret(endpoint):
            raise OperationError(_("A secret has been added since this form was opened, so nothing was changed."))
        if (grace := form.grace()) is None:
            return endpoint.add_secret(value, actor=actor(request))
        return endpoint.rotate_secret(value, grace, actor=actor(request))
