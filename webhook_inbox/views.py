from collections.abc import Callable

from django.contrib.auth.decorators import login_not_required
from django.db import Error
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.urls import NoReverseMatch, reverse
from django.utils.crypto import constant_time_compare
from django.views.decorators.cache import never_cache
from django.views.decorators.csrf import csrf_exempt
from django.views.decorators.debug import sensitive_variables
from django.views.decorators.http import require_safe

from webhook_inbox import telemetry
from webhook_inbox.models import WebhookEndpoint
from webhook_inbox.operations.health import monitoring
from webhook_inbox.operations.permissions import missing
from webhook_inbox.receiving.intake import Intake


class _EveryAlias(set[str]):
    def __contains__(self, alias: object) -> bool:
        return True


def outside_transactions[View: Callable[..., HttpResponse]](view: View) -> View:
    """`non_atomic_requests` for all databases. Inside ATOMIC_REQUESTS, one that is down would give a 500."""
    view._non_atomic_requests = _EveryAlias()  # type: ignore[attr-defined]
    return view


@outside_transactions  # Or workers would be woken before the commit.
@csrf_exempt
@login_not_required
def receive(request: HttpRequest, slug: str) -> HttpResponse:
    """Verify a webhook, store it and answer."""
    return Intake(request, slug).respond()


def endpoint_url(endpoint: WebhookEndpoint) -> str:
    """Return the path to which the sender posts. This is an endpoint's `get_absolute_url`."""
    try:
        return reverse(receive, kwargs={"slug": endpoint.slug})
    except NoReverseMatch:
        return reverse("webhook_inbox:receive", kwargs={"slug": endpoint.slug})


@outside_transactions
@login_not_required
@never_cache
@require_safe
@sensitive_variables()
def health(request: HttpRequest, token: str = "") -> HttpResponse:
    """Answer 200, or 503 when something needs a person. A stranger is not told what, and may get a recent answer."""
    if _may_monitor(request, token):
        problems = monitoring.problems()
        return _for_monitor(JsonResponse({"ok": not problems, "problems": problems}, status=503 if problems else 200))
    is_well = monitoring.verdict.is_well()
    return _for_monitor(JsonResponse({"ok": is_well}, status=200 if is_well else 503))


@outside_transactions
@login_not_required
@never_cache
@require_safe
@sensitive_variables()
def metrics(request: HttpRequest, token: str = "") -> HttpResponse:
    """Give Prometheus metrics to the bearer of the token, or to a user who may view events."""
    if not _may_monitor(request, token):
        return HttpResponse(status=401, headers={"WWW-Authenticate": "Bearer"})
    return HttpResponse(telemetry.scrape(monitoring.gauges()), content_type="text/plain; version=0.0.4; charset=utf-8")


def _may_monitor(request: HttpRequest, token: str) -> bool:
    if token and token.strip() and constant_time_compare(request.headers.get("Authorization", ""), f"Bearer {token}"):
        return True
    try:
        return hasattr(request, "user") and not missing(request.user, "view_events")
    except Error:  # The session is in a database that is down.
        return False


def _for_monitor(response: HttpResponse) -> HttpResponse:
    response._has_been_logged = True  # type: ignore[attr-defined]  # Or Django would mail the admins at each 503.
    return response
