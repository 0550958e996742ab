"""Endpoints made ready for requests, and cached for a second."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from ipaddress import IPv4Network, IPv6Network
from math import inf
from time import monotonic
from typing import Any

from django.core.exceptions import ImproperlyConfigured, ValidationError
from django.core.signals import setting_changed
from django.db.models.signals import post_delete, post_migrate, post_save
from django.dispatch import receiver

from webhook_inbox.conf import config
from webhook_inbox.exceptions import Reason, Refusal
from webhook_inbox.models import EndpointSecret, WebhookEndpoint, database, encryption
from webhook_inbox.models.declared import DECLARABLE_FIELDS, declared_endpoint, sync_endpoint
from webhook_inbox.models.validation import parse_networks, validate_source
from webhook_inbox.providers import Provider, Request, credentials
from webhook_inbox.receiving.endpoint_rows import CACHE_SECONDS, MOST_CACHED, EndpointRow, SecretRow, Snapshot, read_one
from webhook_inbox.throttle import Throttle

_SLUG = re.compile(r"[-\w]{1,100}", re.ASCII)


@dataclass(slots=True)
class LiveSecret:
    pk: int | None
    label: str
    value: str = field(repr=False)
    expires: float = inf
    use_noted: float = -inf


@dataclass(slots=True, repr=False)
class LiveEndpoint:
    endpoint: WebhookEndpoint
    provider: Provider
    secrets: list[LiveSecret]  # Newest first, the expired ones included.
    networks: list[IPv4Network | IPv6Network]
    row: EndpointRow
    confidential: tuple[str, ...]  # Each spelling of the values that must not be stored.
    read_at: float = -inf

    @property
    def max_body_size(self) -> int:
        return self.endpoint.max_body_size or self.provider.max_body_size

    @property
    def newest_secret_is_unreadable(self) -> bool:
        readable = {secret.pk for secret in self.secrets}
        return any(newest.encrypted_value and newest.id not in readable for newest in self.row.secrets[:1])

    @property
    def has_settled_rejections(self) -> bool:
        """Whether staff have accepted or erased a request that it refused, and which may come again."""
        return self.row.has_settled_rejections

    def safe_headers(self, request: Request) -> dict[str, str]:
        return credentials.safe_headers(request, self.provider.private_headers, self.confidential)

    def current_secrets(self, now: float) -> list[LiveSecret]:
        return [secret for secret in self.secrets if secret.expires > now]


_cache: dict[str, LiveEndpoint] = {}
_snapshot = Snapshot()
_single_reads = Throttle(per_second=50, burst=100)
_second_looks = Throttle(per_second=20, burst=100)


def find(slug: str) -> LiveEndpoint:
    """Return the enabled endpoint of this slug, or raise a Refusal."""
    cached = _cache.get(slug)
    live = cached if cached and monotonic() - cached.read_at < CACHE_SECONDS else _read_recent(slug)
    if not live.endpoint.enabled:
        raise Refusal(Reason.UNKNOWN_ENDPOINT)
    return live


def read(slug: str) -> LiveEndpoint:
    """Read the endpoint afresh. If nothing has changed, the result is the very object that was cached."""
    if not _SLUG.fullmatch(slug):
        raise Refusal(Reason.UNKNOWN_ENDPOINT)
    began = monotonic()
    return _from_row(slug, read_one(slug), began)


def look_again(live: LiveEndpoint) -> LiveEndpoint:
    """Read the endpoint afresh, unless a flood of forgeries has asked for that too often."""
    return read(live.endpoint.slug) if _second_looks.allows() else live


def _read_recent(slug: str) -> LiveEndpoint:
    if not (_single_reads.allows() or database.connection().in_atomic_block) and (row := _snapshot.row(slug)):
        return _from_row(slug, row, _snapshot.true_at)
    return read(slug)


def _from_row(slug: str, row: EndpointRow | None, began: float) -> LiveEndpoint:
    live = _cache.get(slug)
    if live is None or live.row != row:
        try:
            live = _prepare(slug, row, first_sight=live is None)
        except (ImproperlyConfigured, ValidationError) as error:
            raise Refusal(Reason.MISCONFIGURED, f"The endpoint {slug!r} cannot work: {error}") from None
    # What was read inside a transaction may be rolled back, as it is after each test.
    if not database.connection().in_atomic_block:
        if len(_cache) >= MOST_CACHED:
            _cache.clear()
        live.read_at = began
        _cache[slug] = live
    return live


@receiver([post_save, post_delete], sender=WebhookEndpoint)
@receiver([post_save, post_delete], sender=EndpointSecret)
@receiver([setting_changed, post_migrate])
def forget(**_: Any) -> None:
    _cache.clear()
    _snapshot.clear()


def _prepare(slug: str, row: EndpointRow | None, *, first_sight: bool) -> LiveEndpoint:
    is_declared = slug in config().ENDPOINTS
    # Only once in each process, or two releases that run side by side would overwrite each other for ever.
    if is_declared and (first_sight or not row):
        sync_endpoint(slug)
        row = read_one(slug)
    if not row:
        raise Refusal(Reason.UNKNOWN_ENDPOINT)
    endpoint = row.endpoint
    if is_declared:
        _apply_settings(endpoint)
    elif not endpoint.enabled:
        raise Refusal(Reason.UNKNOWN_ENDPOINT)
    elif endpoint.settings_fields:
        raise ImproperlyConfigured("it was made in settings, but the settings of this process do not have it.")
    validate_source(endpoint.source)
    provider, secrets = endpoint.get_provider(), list(_secrets(endpoint, row.secrets))
    networks = parse_networks(endpoint.allowed_ips)
    return LiveEndpoint(endpoint, provider, secrets, networks, row, _confidential(provider, secrets))


def _confidential(provider: Provider, secrets: list[LiveSecret]) -> tuple[str, ...]:
    # A secret that cannot sign only names the sender, as the ARN of an SNS topic does, and handlers may need it.
    values = [secret.value for secret in secrets if provider.can_sign(secret.value)]
    options = [provider.options.get(name) for name in provider.secret_options]
    return credentials.spellings([*values, *(value for value in options if isinstance(value, str))])


def _apply_settings(endpoint: WebhookEndpoint) -> None:
    declared = declared_endpoint(endpoint.slug)
    for name in DECLARABLE_FIELDS:
        # The row may also hold fields that only another release's settings give. Those get their defaults.
        if name in declared.settings_fields or name in endpoint.settings_fields:
            setattr(endpoint, name, getattr(declared, name))


def _secrets(endpoint: WebhookEndpoint, stored: list[SecretRow]) -> Iterator[LiveSecret]:
    for pk, fingerprint, encrypted, expires_at in stored:
        try:
            value = encryption.decrypt(encrypted).decode() if encrypted else ""
        except encryption.InvalidToken:
            continue
        if value.strip():
            yield LiveSecret(pk, fingerprint[:8], value, expires_at.timestamp() if expires_at else inf)
    rows_in_settings = {fingerprint: pk for pk, fingerprint, encrypted, _ in stored if not encrypted}
    for value in endpoint.settings_secrets():
        if value.strip():
            fingerprint = encryption.fingerprint(value)
            yield LiveSecret(rows_in_settings.get(fingerprint), fingerprint[:8], value)
