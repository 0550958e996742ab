"""Who did what. These records hold no secret and no erased value."""

from typing import TYPE_CHECKING, Any

from django.db import models
from django.utils import timezone
from django.utils.translation import gettext_lazy as _

from webhook_inbox.models.database import InboxModel
from webhook_inbox.text import excerpt

if TYPE_CHECKING:
    from webhook_inbox.models.endpoint import WebhookEndpoint


class AuditRecord(InboxModel):
    class Action(models.TextChoices):
        REPLAY = "replay", _("Replayed events")
        CANCEL_REPLAY = "cancel_replay", _("Cancelled a replay")
        ERASE = "erase", _("Erased events")
        ADD_SECRET = "add_secret", _("Added a secret")
        END_SECRETS = "end_secrets", _("Ended secrets")
        REENCRYPT = "reencrypt", _("Encrypted secrets again")
        PAUSE = "pause", _("Paused")
        RESUME = "resume", _("Resumed")
        CAPTURE = "capture", _("Began a capture")
        RESOLVE_REJECTION = "resolve_rejection", _("Resolved a rejection")

    id = models.BigAutoField(primary_key=True)
    action = models.CharField(_("action"), max_length=30, choices=Action)
    # A name and no foreign key, since users may live in another database, and may be deleted.
    actor = models.CharField(_("who"), max_length=255, blank=True)
    endpoint_slug = models.CharField(_("endpoint"), max_length=100, blank=True, db_index=True)
    details = models.JSONField(_("details"), default=dict)
    created_at = models.DateTimeField(_("time"), default=timezone.now)

    class Meta(InboxModel.Meta):
        verbose_name = _("audit record")
        verbose_name_plural = _("audit records")
        default_permissions = ("view",)

    def __str__(self) -> str:
        return self.get_action_display()

    @classmethod
    def write(
        cls, action: Action, actor: str, *, endpoint: WebhookEndpoint | None = None, **details: Any
    ) -> AuditRecord:
        slug = endpoint.slug if endpoint else ""
        return cls.objects.create(action=action, actor=excerpt(actor, 255), endpoint_slug=slug, details=details)


class Replay(InboxModel):
    id = models.BigAutoField(primary_key=True)
    actor = models.CharField(_("who"), max_length=255, blank=True)
    description = models.TextField(_("what"), blank=True)
    forced_handler = models.CharField(_("forced handler"), max_length=255, blank=True)
    rate = models.FloatField(_("events a second"), null=True, blank=True)
    total = models.IntegerField(_("events"), default=0)
    cancelled = models.IntegerField(_("events cancelled"), default=0)
    created_at = models.DateTimeField(_("began"), default=timezone.now)
    cancelled_at = models.DateTimeField(_("cancelled"), null=True, blank=True)

    class Meta(InboxModel.Meta):
        verbose_name = _("replay")
        verbose_name_plural = _("replays")

    def __str__(self) -> str:
        return f"#{self.pk}"
