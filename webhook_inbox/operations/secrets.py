"""Retiring secrets, and changing the key that encrypts them. Rotation itself is `endpoint.rotate_secret`."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any, NamedTuple

from django.db.models import Q, QuerySet, TextChoices
from django.utils import timezone
from django.utils.translation import gettext as _
from django.utils.translation import gettext_lazy
from django.views.decorators.debug import sensitive_variables

from webhook_inbox.exceptions import OperationError
from webhook_inbox.models import (
    AuditRecord,
    EndpointSecret,
    Notice,
    Rejection,
    RejectionCopy,
    WebhookEndpoint,
    database,
    encryption,
)
from webhook_inbox.receiving import endpoints

# Senders change over machine by machine, so one match of the new secret does not prove that the old one is done.
QUIET_PERIOD = timedelta(hours=1)


class Standing(TextChoices):
    UNUSED = "unused", gettext_lazy("Not matched yet")
    IN_USE = "in_use", gettext_lazy("In use")
    FADING = "fading", gettext_lazy("Matched within the last hour")
    SAFE_TO_RETIRE = "safe_to_retire", gettext_lazy("Safe to retire")
    ENDED = "ended", gettext_lazy("Ended")
    UNREADABLE = "unreadable", gettext_lazy("Cannot be decrypted")


@dataclass(frozen=True)
class SecretState:
    """All that may be shown of a secret."""

    id: int
    label: str
    in_settings: bool
    created_at: datetime
    expires_at: datetime | None
    last_used_at: datetime | None
    standing: Standing

    @property
    def is_current(self) -> bool:
        return self.standing is not Standing.ENDED

    @property
    def safe_to_retire(self) -> bool:
        return self.standing is Standing.SAFE_TO_RETIRE


def secret_states(endpoint: WebhookEndpoint) -> list[SecretState]:
    """Describe the endpoint's secrets, newest first."""
    secrets = list(endpoint.secrets.order_by("-pk"))
    usable = [secret for secret in secrets if secret.is_current and _is_readable(secret.encrypted_value)]
    return [
        SecretState(
            id=secret.pk,
            label=secret.label,
            in_settings=secret.in_settings,
            created_at=secret.created_at,
            expires_at=secret.expires_at,
            last_used_at=secret.last_used_at,
            standing=_standing(secret, usable),
        )
        for secret in secrets
    ]


def revoke(secret: EndpointSecret, *, actor: str = "") -> None:
    """End a secret now. Its value stays, encrypted, so that a request signed with it can be diagnosed."""
    if secret.in_settings:
        raise OperationError(_("This secret is given in settings, so it is revoked by removing it there."))
    now = timezone.now()
    with database.atomic():
        if EndpointSecret.objects.filter(pk=secret.pk).exclude(expires_at__lte=now).update(expires_at=now):
            secret.expires_at = now
            AuditRecord.write(AuditRecord.Action.END_SECRETS, actor, endpoint=secret.endpoint, secret=secret.label)
    endpoints.forget()


def _standing(secret: EndpointSecret, usable: list[EndpointSecret]) -> Standing:
    if secret not in usable:
        return Standing.UNREADABLE if secret.is_current else Standing.ENDED
    if not any(_has_replaced(other, secret) for other in usable):
        return Standing.IN_USE if secret.last_used_at else Standing.UNUSED
    is_quiet = secret.last_used_at is None or secret.last_used_at < timezone.now() - QUIET_PERIOD
    return Standing.SAFE_TO_RETIRE if is_quiet else Standing.FADING


def _has_replaced(new: EndpointSecret, old: EndpointSecret) -> bool:
    if new.last_used_at is None or new.expires_at is not None:
        return False
    if new.in_settings and old.in_settings:  # Settings do not say which is the newer.
        return old.last_used_at is not None and new.last_used_at > old.last_used_at
    return new.pk > old.pk and (old.last_used_at is None or new.last_used_at > old.last_used_at)


# Encryption keys


class Encrypted(NamedTuple):
    """Names one encrypted value."""

    kind: str
    endpoint: str
    id: int

    def __str__(self) -> str:
        return f"{self.kind} #{self.id} of the endpoint {self.endpoint!r}"


@dataclass(frozen=True)
class _Column:
    kind: str
    rows: QuerySet[Any]
    name: str
    slug: str = "endpoint__slug"
    page_size: int = 1000

    def tokens(self) -> Iterator[tuple[Encrypted, str]]:
        rows = self.rows.exclude(**{self.name: ""}).order_by("pk").values_list("pk", self.slug, self.name)
        last = 0
        while page := list(rows.filter(pk__gt=last)[: self.page_size]):
            yield from ((Encrypted(self.kind, slug, pk), token) for pk, slug, token in page)
            last = page[-1][0]


def undecryptable() -> list[Encrypted]:
    """Return what is still needed, and no key can decrypt."""
    return [value for value, token in _needed_tokens() if not _is_readable(token)]


def needing_fallback_key() -> list[Encrypted]:
    """Return what is still needed, and would be lost if every key but the first were dropped."""
    return [value for value, token in _needed_tokens() if encryption.needs_fallback_key(token) and _is_readable(token)]


@sensitive_variables()
def reencrypt(*, actor: str = "") -> int:
    """Encrypt with the first key whatever needs another, and return how many. What no key reads stays as it is."""
    changed = 0
    for column in _columns():
        for value, token in column.tokens():
            if encryption.needs_fallback_key(token) and _is_readable(token):
                # A value that someone has replaced or erased in the meantime must not come back.
                unchanged = column.rows.filter(pk=value.id, **{column.name: token})
                changed += unchanged.update(**{column.name: encryption.reencrypt(token)})
    if changed:
        AuditRecord.write(AuditRecord.Action.REENCRYPT, actor, values=changed)
    return changed


def _columns(secrets: Q | None = None, rejections: Q | None = None) -> list[_Column]:
    copies = RejectionCopy.objects.filter(rejection__in=Rejection.objects.filter(rejections or Q()))
    return [
        _Column("secret", EndpointSecret.objects.filter(secrets or Q()), "encrypted_value"),
        _Column("secret options", WebhookEndpoint.objects.all(), "encrypted_options", slug="slug"),
        _Column("notice", Notice.objects.all(), "encrypted_text"),
        _Column("rejection", Rejection.objects.filter(rejections or Q()), "sealed_request", page_size=10),
        _Column("rejected copy", copies, "sealed_headers", slug="rejection__endpoint__slug"),
    ]


def _needed_tokens() -> Iterator[tuple[Encrypted, str]]:
    for column in _columns(secrets=~Q(expires_at__lte=timezone.now()), rejections=Q(resolution="")):
        yield from column.tokens()


@sensitive_variables()
def _is_readable(token: str) -> bool:
    try:
        if token:
            encryption.decrypt(token)
    except encryption.InvalidToken:
        return False
    return True
