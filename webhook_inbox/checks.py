"""System checks: what can be known without touching the database. `webhooks doctor` has the rest."""

import sqlite3
from collections.abc import Callable, Iterator, Mapping
from difflib import get_close_matches
from math import inf
from typing import Any

from django.apps import apps
from django.conf import settings
from django.core import checks
from django.core.checks import CheckMessage, Error, Warning
from django.core.exceptions import ImproperlyConfigured, ValidationError
from django.urls import NoReverseMatch, get_resolver
from django.utils.module_loading import import_string
from django.views.decorators.debug import sensitive_variables

from webhook_inbox import views
from webhook_inbox.conf import KEYS, config
from webhook_inbox.models import WebhookEndpoint, database
from webhook_inbox.models.declared import declared_endpoint
from webhook_inbox.models.validation import OUTBOX, parse_networks
from webhook_inbox.processing.registry import registry
from webhook_inbox.providers.registry import provider_class
from webhook_inbox.text import did_you_mean

OLDEST_SQLITE = (3, 35)

_INCLUDE_URLS = 'Add path("webhooks/", include("webhook_inbox.urls")) to urls.py.'
_MOVE_HOST_APPS_TOO = (
    'Route the apps that handlers write to along with it: "once" covers only the inbox\'s database, so a write to any '
    "other can happen twice. In handlers, give transaction.on_commit() and atomic() that alias as using=."
)


@checks.register("webhook_inbox")
def check_inbox(**_: Any) -> list[CheckMessage]:
    if mistakes := list(_settings()):
        return mistakes  # The other checks read these settings.
    return [*_misnamed_setting(), *_database(), *_tenants(), *_providers(), *_endpoints(), *_urls(), *_handlers()]


def _is_seconds(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool) and 0 < value < inf


def _is_delay(value: Any) -> bool:
    return _is_seconds(value) or (value == 0 and value is not False)


def _has_text_keys(value: Any) -> bool:
    return isinstance(value, Mapping) and all(isinstance(key, str) for key in value)


def _are_networks(value: Any) -> bool:
    try:
        parse_networks(value)
    except ValidationError:
        return False
    return True


def _are_keys(value: Any) -> bool:
    keys = [value] if isinstance(value, str) else value
    return isinstance(keys, list | tuple) and bool(keys) and all(isinstance(k, str | bytes) and k.strip() for k in keys)


def _is_function_path(value: Any) -> bool:
    try:
        return isinstance(value, str) and callable(import_string(value))
    except ImportError:
        return False


_SECONDS = (_is_seconds, "a positive number of seconds")
_DELAY = (_is_delay, "a number of seconds")
_RULES: dict[str, tuple[Callable[[Any], bool], str]] = {
    "ENDPOINTS": (_has_text_keys, "a dictionary from slugs to endpoints"),
    "PROVIDERS": (
        lambda value: _has_text_keys(value) and all(isinstance(path, str) for path in value.values()),
        "a dictionary from slugs to dotted paths",
    ),
    "MAX_ATTEMPTS": (lambda value: type(value) is int and value > 0, "a whole number, 1 or more"),
    "RETRY_DELAY": _DELAY,
    "MAX_RETRY_DELAY": _DELAY,
    "HANDLER_TIMEOUT": _SECONDS,
    "LEASE_TIMEOUT": _SECONDS,
    "SWEEP_INTERVAL": _SECONDS,
    "USE_CELERY": (lambda value: isinstance(value, bool | None), "True, False or None"),
    "TRUSTED_PROXIES": (_are_networks, 'a list of addresses or networks, such as ["10.0.0.0/8"]'),
    "ENCRYPTION_KEYS": (lambda value: value is None or _are_keys(value), "a list of keys, none of them blank"),
    "URL_FETCHER": (_is_function_path, "the dotted path of a function that can be imported"),
}


@sensitive_variables()
def _settings() -> Iterator[CheckMessage]:
    given = getattr(settings, "WEBHOOK_INBOX", {})
    if not isinstance(given, Mapping):
        yield Error("WEBHOOK_INBOX must be a dictionary.", id="webhook_inbox.E002")
        return
    for key, value in given.items():
        if key not in KEYS:
            hint = did_you_mean(str(key).upper(), KEYS).strip() or f"The keys are {', '.join(KEYS)}."
            yield Error(f"WEBHOOK_INBOX has the unknown key {key!r}.", hint, id="webhook_inbox.E001")
        elif key in _RULES and not _RULES[key][0](value):
            yield Error(f"WEBHOOK_INBOX[{key!r}] must be {_RULES[key][1]}.", id="webhook_inbox.E002")


def _misnamed_setting() -> Iterator[CheckMessage]:
    if not hasattr(settings, "WEBHOOK_INBOX"):
        for name in get_close_matches("WEBHOOK_INBOX", dir(settings), n=1, cutoff=0.85):
            yield Warning(f"The setting {name} is not read.", "Did you mean WEBHOOK_INBOX?", id="webhook_inbox.W004")


def _database() -> Iterator[CheckMessage]:
    try:
        connection = database.connection()
    except ImproperlyConfigured as error:
        hint = f"Route the app webhook_inbox to an alias that has it on. {_MOVE_HOST_APPS_TOO}"
        yield Error(str(error), hint, id="webhook_inbox.E009")
        return
    if connection.vendor == "sqlite" and sqlite3.sqlite_version_info < OLDEST_SQLITE:
        message = f"The inbox needs SQLite 3.35 or later, and this Python has {sqlite3.sqlite_version}."
        yield Error(message, "Upgrade SQLite, or use PostgreSQL.", id="webhook_inbox.E008")
    # Django's stand-in for an empty DATABASES, as in a build step, has no vendor.
    elif connection.vendor not in ("postgresql", "sqlite", "unknown"):
        message = f"The inbox does not support {connection.vendor}, which DATABASES[{connection.alias!r}] uses."
        hint = f"Route the app webhook_inbox to PostgreSQL or SQLite. {_MOVE_HOST_APPS_TOO}"
        yield Error(message, hint, id="webhook_inbox.E007")


def _tenants() -> Iterator[CheckMessage]:
    """django-tenants would give each tenant tables of its own, where no worker looks."""
    if not hasattr(settings, "TENANT_MODEL"):  # It needs this setting, whether or not it is an installed app.
        return
    lists = {"TENANT_APPS": getattr(settings, "TENANT_APPS", ())}
    if getattr(settings, "HAS_MULTI_TYPE_TENANTS", False):
        public, types = getattr(settings, "PUBLIC_SCHEMA_NAME", "public"), getattr(settings, "TENANT_TYPES", {})
        lists = {f"TENANT_TYPES[{name!r}]['APPS']": types[name].get("APPS", ()) for name in types if name != public}
    app = apps.get_app_config("webhook_inbox")
    for where, names in lists.items():
        if {app.name, f"{type(app).__module__}.{type(app).__name__}"} & set(names):
            message = f"The inbox is in {where}, so events would be stored in tenants' schemas and never handled."
            hint = "List it among the shared apps only, and name the tenant in each endpoint's metadata."
            yield Error(message, hint, id="webhook_inbox.E010")


def _providers() -> Iterator[CheckMessage]:
    for slug in config().PROVIDERS:
        try:
            provider_class(slug)
        except ImproperlyConfigured as error:
            yield Error(str(error), f"Correct WEBHOOK_INBOX['PROVIDERS'][{slug!r}].", id="webhook_inbox.E003")


def _endpoints() -> Iterator[CheckMessage]:
    for slug in config().ENDPOINTS:
        try:
            endpoint = declared_endpoint(slug)
        except ImproperlyConfigured as error:
            yield Error(str(error), f"Correct WEBHOOK_INBOX['ENDPOINTS'][{slug!r}].", id="webhook_inbox.E004")
            continue
        if endpoint.enabled:
            yield from _secrets(endpoint)
            yield from _route(endpoint)


@sensitive_variables()
def _secrets(endpoint: WebhookEndpoint) -> Iterator[CheckMessage]:
    slug, secrets = endpoint.slug, endpoint.settings_secrets()
    hint = f"Set WEBHOOK_INBOX['ENDPOINTS'][{slug!r}]['secrets'] to the provider's signing secret."
    if "secrets" not in endpoint.declaration():
        message = f"The endpoint {slug!r} has no 'secrets', so it answers 503 unless one is added in the admin."
        yield Warning(message, hint, id="webhook_inbox.W001")
    elif not secrets:
        message = f"The secrets of the endpoint {slug!r} are empty. Is their environment variable set?"
        yield Error(message, hint, id="webhook_inbox.E005")
    for number, secret in enumerate(secrets, start=1):
        try:
            endpoint.get_provider().check_secret(secret)
        except ValueError as error:
            yield Error(f"Secret {number} of the endpoint {slug!r} cannot work. {error}", hint, id="webhook_inbox.E005")


def _route(endpoint: WebhookEndpoint) -> Iterator[CheckMessage]:
    try:
        if getattr(settings, "ROOT_URLCONF", None):
            endpoint.get_absolute_url()
    except NoReverseMatch:
        yield Error(f"No URL leads to the endpoint {endpoint.slug!r}.", _INCLUDE_URLS, id="webhook_inbox.E006")


def _urls() -> Iterator[CheckMessage]:
    """Endpoints that live only in the database are unknown here, but they too need some URL."""
    if config().ENDPOINTS or not getattr(settings, "ROOT_URLCONF", None):
        return
    resolver = get_resolver()
    if "webhook_inbox" not in resolver.app_dict and views.receive not in resolver.reverse_dict:
        yield Warning("No URL leads to the inbox.", _INCLUDE_URLS, id="webhook_inbox.W002")


def _handlers() -> Iterator[CheckMessage]:
    """Report only likely typos, since a source may belong to an endpoint in the database."""
    entries = {slug: entry for slug, entry in config().ENDPOINTS.items() if isinstance(entry, Mapping)}
    sources = {OUTBOX, *(str(entry.get("source") or slug) for slug, entry in entries.items())}
    for handler in registry.handlers.values():
        nearest = get_close_matches(handler.source.lower(), sources, n=1, cutoff=0.8)
        if handler.source not in sources and nearest:
            message = f"The handler {handler.name} listens to {handler.source!r}, which no endpoint in settings has."
            yield Warning(message, f"Did you mean {nearest[0]!r}?", id="webhook_inbox.W003")
