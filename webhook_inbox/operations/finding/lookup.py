"""Names as people type them. An unknown one is an error with the nearest match, never an empty result."""

from django.core.exceptions import ImproperlyConfigured

from webhook_inbox.conf import config
from webhook_inbox.exceptions import OperationError
from webhook_inbox.models import Attempt, PausedHandler, WebhookEndpoint
from webhook_inbox.models.declared import sync_endpoint
from webhook_inbox.processing.registry import registry
from webhook_inbox.text import did_you_mean, storable


def find_endpoint(slug: str) -> WebhookEndpoint:
    if slug in config().ENDPOINTS:
        try:
            return sync_endpoint(slug)
        except ImproperlyConfigured as error:
            raise OperationError(str(error)) from None
    if endpoint := WebhookEndpoint.objects.filter(slug=storable(slug)).first():
        return endpoint
    slugs = {*config().ENDPOINTS, *WebhookEndpoint.objects.values_list("slug", flat=True)}
    raise OperationError(f"There is no endpoint {slug!r}.{did_you_mean(slug, slugs)}")


def find_handler_name(name: str) -> str:
    """Accept a handler of this code, or one that is gone but has left a pause or open failures behind."""
    left_behind = (
        PausedHandler.objects.filter(name=storable(name)),
        Attempt.objects.filter(handler=storable(name), is_open=True),
    )
    if name in registry.handlers or any(rows.exists() for rows in left_behind):
        return name
    raise OperationError(f"There is no handler {name!r}.{_nearest_handler(name)}")


def _nearest_handler(name: str) -> str:
    by_function = [known for known in registry.handlers if known.endswith(f".{name}")]
    return f" Did you mean {by_function[0]!r}?" if by_function else did_you_mean(name, registry.handlers)
