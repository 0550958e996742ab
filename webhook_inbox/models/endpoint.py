"""An endpoint and its secrets."""

import json
from collections.abc import Mapping
from contextlib import suppress
from datetime import timedelta
from typing import TYPE_CHECKING, Any

from django.core.exceptions import ImproperlyConfigured, ValidationError
from django.core.validators import MaxValueValidator, MinValueValidator
from django.db import models
from django.utils import timezone
from django.utils.translation import gettext_lazy as _
from django.views.decorators.debug import sensitive_variables

from webhook_inbox.conf import config
from webhook_inbox.exceptions import OperationError
from webhook_inbox.models import database, encryption
from webhook_inbox.models.audit import AuditRecord
from webhook_inbox.models.database import InboxModel
from webhook_inbox.models.event import InboxEvent
from webhook_inbox.models.validation import parse_networks, parse_rate, validate_source
from webhook_inbox.providers import Provider
from webhook_inbox.providers.registry import installed_provider_class, provider_class

_A_CENTURY = MaxValueValidator(36500)


class WebhookEndpoint(InboxModel):
    id = models.BigAutoField(primary_key=True)
    slug = models.SlugField(_("slug"), max_length=100, unique=True, help_text=_("The last part of the URL."))
    provider = models.CharField(_("provider"), max_length=100)
    source = models.CharField(
        _("source"),
        max_length=100,
        blank=True,
        validators=[validate_source],
        help_text=_("The name that handlers listen to. By default the slug."),
    )
    options = models.JSONField(_("options"), default=dict, blank=True, help_text=_("The provider's own options."))
    metadata = models.JSONField(_("metadata"), default=dict, blank=True, help_text=_("Yours, such as a tenant id."))
    enabled = models.BooleanField(_("enabled"), default=True, help_text=_("If not, requests get a 404."))
    paused = models.BooleanField(_("paused"), default=False, help_text=_("Events are stored but not processed."))
    ordered = models.BooleanField(_("ordered"), default=False, help_text=_("One event at a time for each object."))
    queue = models.CharField(_("queue"), max_length=100, blank=True, help_text=_("Only its workers process events."))
    max_body_size = models.BigIntegerField(
        _("largest body"),
        null=True,
        blank=True,
        validators=[MinValueValidator(1), MaxValueValidator(500 * 1024 * 1024)],
        help_text=_("In bytes. By default the largest that the provider sends."),
    )
    allowed_ips = models.JSONField(
        _("allowed addresses"), default=list, blank=True, help_text=_("Addresses or networks. By default any.")
    )
    rate_limit = models.CharField(_("rate limit"), max_length=30, blank=True, help_text=_("Such as 100/s."))
    keep_payloads_days = models.PositiveIntegerField(
        _("days to keep payloads"), null=True, blank=True, validators=[_A_CENTURY], help_text=_("By default for ever.")
    )
    keep_keys_days = models.PositiveIntegerField(
        _("days to keep dedupe keys"),
        null=True,
        blank=True,
        validators=[MinValueValidator(1), _A_CENTURY],
        help_text=_("By default for ever. An event that is sent again after this long is handled again."),
    )

    encrypted_options = models.TextField(blank=True, editable=False)
    settings_fields = models.JSONField(default=list, editable=False)  # Empty unless made in settings.
    capture_until = models.FloatField(default=0, editable=False)  # Unix time until which refused requests are kept.
    created_at = models.DateTimeField(_("created"), default=timezone.now, editable=False)

    is_known_to_be_live = False  # Spares the requests that share this instance a query. See storage/modes.py.

    # These two need the layers above the models, so apps.py supplies them.
    if TYPE_CHECKING:

        def get_absolute_url(self) -> str:
            """Return the path to which the sender posts."""

        def ingest(self, payload: Any, event_id: str | int | None = None, event_type: str | None = None) -> InboxEvent:
            """Store a trusted event through the same dedupe as a delivery. Return it, or the one stored before."""

    class Meta(InboxModel.Meta):
        verbose_name = _("endpoint")
        verbose_name_plural = _("endpoints")
        default_permissions = ("add", "change", "delete", "view")
        permissions = [("manage_secrets", "Can manage secrets")]

    def __str__(self) -> str:
        return self.slug

    @sensitive_variables()
    def save(self, **options: Any) -> None:
        # A bad row would answer 503 to senders, some of which never retry, so no row is saved unchecked.
        changed = options.get("update_fields")
        if changed is None or set(changed) - {"enabled", "paused", "capture_until"}:
            self.full_clean(validate_unique=False)
            self._seal_secret_options()
        if changed and "options" in changed:
            options["update_fields"] = {*changed, "encrypted_options"}
        super().save(**options)

    def clean_fields(self, exclude: Any = None) -> None:
        self.source = self.source or self.slug
        self.queue, self.rate_limit = self.queue or "", self.rate_limit or ""
        self.options, self.metadata, self.allowed_ips = self.options or {}, self.metadata or {}, self.allowed_ips or []
        super().clean_fields(exclude)

    def clean(self) -> None:
        rules = {
            "provider": lambda: installed_provider_class(self.provider),
            "options": self._check_options,
            "allowed_ips": lambda: parse_networks(self.allowed_ips),
            "rate_limit": self._check_rate_limit,
            "keep_keys_days": self._check_retention,
        }
        for field, rule in rules.items():
            try:
                rule()
            except ImproperlyConfigured as error:
                raise ValidationError({field: str(error)}) from None
            except ValidationError as error:
                raise ValidationError({field: error}) from None

    @sensitive_variables()
    def add_secret(self, value: str, *, actor: str = "") -> EndpointSecret:
        """Add a secret with no expiry. Raise ValidationError, naming the cause, if it cannot be one."""
        try:
            self.get_provider().check_secret(value or "")
        except ValueError as error:
            raise ValidationError("%(cause)s", params={"cause": error}) from None
        with database.atomic():
            encrypted, fingerprint = encryption.encrypt(value.encode()), encryption.fingerprint(value)
            secret = self.secrets.create(encrypted_value=encrypted, fingerprint=fingerprint)
            AuditRecord.write(AuditRecord.Action.ADD_SECRET, actor, endpoint=self, secret=secret.label)
        return secret

    @sensitive_variables()
    def rotate_secret(self, value: str, grace: timedelta = timedelta(hours=24), *, actor: str = "") -> EndpointSecret:
        """Add a secret, and end the others after the grace. An earlier expiry stays."""
        if "secrets" in self.settings_fields:
            raise OperationError(f"The secrets of {self.slug!r} are given in settings, so they are rotated there.")
        end = timezone.now() + max(grace, timedelta(0))
        with database.atomic():
            # Lock the endpoint, or two rotations at once would each miss the other's new secret.
            WebhookEndpoint.objects.filter(pk=self.pk).update(slug=models.F("slug"))
            secret = self.add_secret(value, actor=actor)
            others = self.secrets.exclude(pk=secret.pk).exclude(expires_at__lte=end)
            if ended := others.update(expires_at=end):
                details = {"secrets": ended, "grace_seconds": grace.total_seconds()}
                AuditRecord.write(AuditRecord.Action.END_SECRETS, actor, endpoint=self, **details)
        return secret

    def get_provider(self) -> Provider:
        return provider_class(self.provider)(self._all_options())

    def declaration(self) -> Mapping[str, Any]:
        """Return this endpoint's entry in settings, empty if this process knows none."""
        return config().ENDPOINTS.get(self.slug, {})

    def settings_secrets(self) -> list[str]:
        given = self.declaration().get("secrets") or []
        return [given] if isinstance(given, str) else [secret or "" for secret in given]

    @sensitive_variables()
    def secret_values(self) -> list[str]:
        """Return every secret that can be read, the ended ones included."""
        values = self.settings_secrets()
        for encrypted in self.secrets.exclude(encrypted_value="").values_list("encrypted_value", flat=True):
            with suppress(encryption.InvalidToken):
                values.append(encryption.decrypt(encrypted).decode())
        return [value for value in values if value.strip()]

    @sensitive_variables()
    def _all_options(self) -> dict[str, Any]:
        if "options" in self.declaration():
            return dict(self.declaration()["options"] or {})
        options = {**self._sealed_options(), **self.options}
        secret_names = provider_class(self.provider).secret_options
        return {name: value for name, value in options.items() if value or name not in secret_names}

    def _sealed_options(self) -> dict[str, Any]:
        try:
            sealed = json.loads(encryption.decrypt(self.encrypted_options)) if self.encrypted_options else {}
        except encryption.InvalidToken:
            return {}  # As good as absent, so that the option can be entered again.
        return {name: sealed[name] for name in provider_class(self.provider).secret_options if name in sealed}

    def _seal_secret_options(self) -> None:
        secret_names = provider_class(self.provider).secret_options
        if not any(name in self.options for name in secret_names):
            return
        sealed = {name: value for name, value in self._all_options().items() if name in secret_names}
        self.options = {name: value for name, value in self.options.items() if name not in secret_names}
        keep = sealed and "options" not in self.declaration()
        self.encrypted_options = encryption.encrypt(json.dumps(sealed).encode()) if keep else ""

    def _check_options(self) -> None:
        if not isinstance(self.options, Mapping):
            raise ValidationError("The options must map names to values.")
        self.get_provider()

    def _check_rate_limit(self) -> None:
        if self.rate_limit and parse_rate(self.rate_limit) and not provider_class(self.provider).retries_429:
            raise ValidationError(f"{self.provider!r} is not known to retry a 429, so a rate limit would lose events.")

    def _check_retention(self) -> None:
        payloads, keys = self.keep_payloads_days, self.keep_keys_days
        if isinstance(keys, int) and isinstance(payloads, int) and keys < payloads:
            raise ValidationError("A dedupe key must be kept at least as long as its payload.")


class EndpointSecret(InboxModel):
    """One secret and its last use. The row of a secret that is given in settings holds no value."""

    id = models.BigAutoField(primary_key=True)
    endpoint = models.ForeignKey(WebhookEndpoint, models.CASCADE, related_name="secrets")
    encrypted_value = models.TextField(blank=True, editable=False)
    fingerprint = models.CharField(max_length=16, editable=False)
    created_at = models.DateTimeField(_("added"), default=timezone.now)
    expires_at = models.DateTimeField(_("expires"), null=True, blank=True)
    last_used_at = models.DateTimeField(_("last matched"), null=True, blank=True)

    class Meta(InboxModel.Meta):
        verbose_name = _("secret")
        verbose_name_plural = _("secrets")
        constraints = [
            models.UniqueConstraint(
                fields=["endpoint", "fingerprint"],
                condition=models.Q(encrypted_value=""),
                name="webhook_inbox_settings_secret",
            )
        ]

    def __str__(self) -> str:
        return self.label

    @property
    def label(self) -> str:
        return self.fingerprint[:8]

    @property
    def in_settings(self) -> bool:
        return not self.encrypted_value

    @property
    def is_current(self) -> bool:
        if self.in_settings:
            return self.fingerprint in map(encryption.fingerprint, self.endpoint.settings_secrets())
        return self.expires_at is None or self.expires_at > timezone.now()
