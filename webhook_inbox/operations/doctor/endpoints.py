"""Whether the endpoints, their secrets and the handlers fit together."""

from collections.abc import Iterator
from datetime import timedelta

from django.core.cache import caches
from django.core.cache.backends.dummy import DummyCache
from django.core.cache.backends.locmem import LocMemCache
from django.db.models import Exists, OuterRef
from django.utils import timezone

from webhook_inbox.models import EndpointSecret, WebhookEndpoint
from webhook_inbox.models.validation import OUTBOX
from webhook_inbox.operations.doctor.findings import Finding, error, warning
from webhook_inbox.operations.finding.times import ago
from webhook_inbox.operations.health.status import State, endpoint_statuses
from webhook_inbox.operations.secrets import needing_fallback_key, undecryptable
from webhook_inbox.processing.registry import registry
from webhook_inbox.text import did_you_mean, some_of

QUIET_DAYS = 7


def handlers() -> Iterator[Finding]:
    statuses = endpoint_statuses(WebhookEndpoint.objects.all()).values()
    sources = {status.source for status in statuses}
    heard = {handler.source for handler in registry.handlers.values()}
    if unheard := {status.source for status in statuses if status.last_event_at} - heard:
        fix = "Add a @handler in an installed app's webhooks.py, then replay the ignored events."
        yield warning("handlers", f"No handler listens to the events of {some_of(unheard)}.", fix)
    for handler in registry.handlers.values():
        if handler.source not in sources and handler.source != OUTBOX:
            message = f"No endpoint has the source {handler.source!r} of the handler {handler.name}."
            fix = "Correct the name, or add the endpoint."
            yield warning("handlers", message + did_you_mean(handler.source, sources), fix)


def secrets() -> Iterator[Finding]:
    if lost := undecryptable():
        fix = "Add the old key to SECRET_KEY_FALLBACKS or ENCRYPTION_KEYS and run `webhooks reencrypt`."
        yield error("secrets", f"No key decrypts what is stored for {some_of({each.endpoint for each in lost})}.", fix)
    if old := needing_fallback_key():
        message = f"A fallback key is needed for {some_of({each.endpoint for each in old})}."
        yield warning("secrets", message, "Run `webhooks reencrypt` before you drop that key.")
    stored = EndpointSecret.objects.exclude(encrypted_value="").exclude(expires_at__lte=timezone.now())
    bare = WebhookEndpoint.objects.filter(~Exists(stored.filter(endpoint=OuterRef("pk"))), enabled=True)
    without = [each for each in bare if not any(map(str.strip, each.settings_secrets()))]
    if removed := [each.slug for each in without if each.settings_fields and not each.declaration()]:
        message = f"The settings no longer have {some_of(removed)}, so senders get a 503."
        yield warning("secrets", message, "Disable the endpoint in the admin, or give it its entry back.")
    if slugs := {each.slug for each in without} - set(removed):
        message = f"There is no current secret for {some_of(slugs)}, so senders get a 503."
        yield error("secrets", message, "Give it in settings, in the admin, or with `webhooks rotate SLUG`.")


def silence() -> Iterator[Finding]:
    since = ago(timedelta(days=QUIET_DAYS))
    statuses = endpoint_statuses(WebhookEndpoint.objects.filter(enabled=True, created_at__lt=since)).values()
    if quiet := [
        each.slug
        for each in statuses
        if each.state is not State.REMOVED and (each.last_event_at is None or each.last_event_at < since)
    ]:
        fix = "See whether the provider has switched the webhook off, and look at the rejections."
        yield warning("traffic", f"No event has come to {some_of(quiet)} for {QUIET_DAYS} days.", fix)


def rate_limits() -> Iterator[Finding]:
    limited = list(WebhookEndpoint.objects.exclude(rate_limit="").values_list("slug", flat=True))
    if limited and isinstance(caches["default"], LocMemCache | DummyCache):
        message = f"The rate limit of {some_of(limited)} is counted in a cache that processes do not share."
        yield warning("rate limits", message, 'Make CACHES["default"] Redis or Memcached.')
