"""Giving each endpoint in settings its row."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any

from django.core.exceptions import ImproperlyConfigured, ValidationError
from django.views.decorators.debug import sensitive_variables

from webhook_inbox.conf import config
from webhook_inbox.models import encryption
from webhook_inbox.models.endpoint import EndpointSecret, WebhookEndpoint
from webhook_inbox.providers.registry import provider_class
from webhook_inbox.text import did_you_mean

DECLARABLE_FIELDS = (
    "provider",
    "source",
    "options",
    "metadata",
    "enabled",
    "ordered",
    "queue",
    "max_body_size",
    "allowed_ips",
    "rate_limit",
    "keep_payloads_days",
    "keep_keys_days",
)


def sync_endpoints() -> None:
    """Sync every entry that is valid. The system checks report the others."""
    for slug in config().ENDPOINTS:
        try:
            sync_endpoint(slug)
        except ImproperlyConfigured:
            continue


def sync_sources(endpoints: Iterable[WebhookEndpoint]) -> None:
    """Correct the source of any that a process with other settings has synced since, or its events would be ignored."""
    for endpoint in endpoints:
        entry = endpoint.declaration()
        if isinstance(entry, Mapping) and entry and ("source" in entry or "source" in endpoint.settings_fields):
            with suppress(ImproperlyConfigured):
                if endpoint.source != (entry.get("source") or endpoint.slug):
                    endpoint.source = sync_endpoint(endpoint.slug).source


@sensitive_variables()
def sync_endpoint(slug: str) -> WebhookEndpoint:
    """Create or update the row of one entry. Fields that the entry never gave stay as staff set them."""
    declared = declared_endpoint(slug)
    given = {
        name: getattr(declared, name) for name in [*declared.settings_fields, "settings_fields"] if name != "secrets"
    }
    endpoint, _ = WebhookEndpoint.objects.get_or_create(slug=slug, defaults=given)
    dropped = {name: getattr(declared, name) for name in endpoint.settings_fields if name in DECLARABLE_FIELDS}
    if changes := {name: value for name, value in (dropped | given).items() if getattr(endpoint, name) != value}:
        WebhookEndpoint.objects.filter(pk=endpoint.pk).update(**changes)
        endpoint.refresh_from_db()
    _sync_secrets(endpoint)
    return endpoint


@sensitive_variables()
def declared_endpoint(slug: str) -> WebhookEndpoint:
    """Return the unsaved endpoint that an entry describes, or raise ImproperlyConfigured with the cause."""
    entry = config().ENDPOINTS[slug]
    _check_keys(slug, entry)
    fields = {name: value for name, value in entry.items() if name != "secrets"}
    if isinstance(fields.get("allowed_ips"), tuple | set):
        fields["allowed_ips"] = sorted(fields["allowed_ips"])
    endpoint = WebhookEndpoint(slug=slug, settings_fields=sorted(entry), **fields)
    try:
        endpoint.full_clean(validate_unique=False, validate_constraints=False)
    except ValidationError as error:
        causes = " ".join(f"{field}: {messages[0]}" for field, messages in error.message_dict.items())
        raise ImproperlyConfigured(f"The endpoint {slug!r} is invalid. {causes}") from None
    secret_names = provider_class(endpoint.provider).secret_options
    endpoint.options = {name: value for name, value in endpoint.options.items() if name not in secret_names}
    return endpoint


def _check_keys(slug: str, entry: Any) -> None:
    if not isinstance(entry, Mapping) or "provider" not in entry:
        raise ImproperlyConfigured(f"The endpoint {slug!r} must be a dictionary with a 'provider'.")
    known = (*DECLARABLE_FIELDS, "secrets")
    for key in entry:
        if key not in known:
            raise ImproperlyConfigured(f"The endpoint {slug!r} has the unknown key {key!r}.{did_you_mean(key, known)}")
    secrets = entry.get("secrets") or []
    if not isinstance(secrets, str | list | tuple) or not all(isinstance(each, str | None) for each in secrets):
        raise ImproperlyConfigured(f"The secrets of the endpoint {slug!r} must be a string or a list of strings.")


def _sync_secrets(endpoint: WebhookEndpoint) -> None:
    wanted = {encryption.fingerprint(secret) for secret in endpoint.settings_secrets() if secret.strip()}
    known = set(endpoint.secrets.filter(encrypted_value="").values_list("fingerprint", flat=True))
    rows = [EndpointSecret(endpoint=endpoint, fingerprint=fingerprint) for fingerprint in wanted - known]
    EndpointSecret.objects.bulk_create(rows, ignore_conflicts=True)
