"""Requests that became no event."""

import json

from django.db import models
from django.db.models import Q
from django.utils import timezone
from django.utils.translation import gettext
from django.utils.translation import gettext_lazy as _

from webhook_inbox.exceptions import Reason
from webhook_inbox.models import encryption
from webhook_inbox.models.database import InboxModel
from webhook_inbox.models.endpoint import WebhookEndpoint
from webhook_inbox.providers import Request


class Rejection(InboxModel):
    """A sample of the unauthenticated requests, or an authentic one that could not be used."""

    class Resolution(models.TextChoices):
        STORED = "stored", _("Tried again and stored")
        ACCEPTED = "accepted", _("Accepted as a new event")
        DISMISSED = "dismissed", _("Dismissed")
        ERASED = "erased", _("Erased")

    id = models.BigAutoField(primary_key=True)
    endpoint = models.ForeignKey(WebhookEndpoint, models.CASCADE, related_name="rejections", verbose_name=_("endpoint"))
    reason = models.CharField(_("reason"), max_length=30, choices=Reason)
    detail = models.TextField(_("detail"), blank=True)
    diagnosis = models.JSONField(default=dict, editable=False)
    authentic = models.BooleanField(_("authentic"), default=False)
    resolution = models.CharField(_("resolution"), max_length=10, choices=Resolution, blank=True)
    received_at = models.DateTimeField(_("received"), default=timezone.now)
    times = models.IntegerField(_("times"), default=1)
    request_id = models.CharField(_("request id"), max_length=128, blank=True, db_index=True)
    event_id = models.TextField(_("event id"), blank=True)
    client_ip = models.CharField(_("address"), max_length=45, blank=True)
    method = models.CharField(_("method"), max_length=10)
    url = models.TextField(_("URL"))  # Without the query's values.
    headers = models.JSONField(_("headers"), default=dict)  # Without credentials.
    size = models.BigIntegerField(_("size"), default=0)
    body_sha256 = models.CharField(max_length=64, blank=True, editable=False)
    # What an authentic request is recognised by when it comes again, even after erasure. See receiving/resends.py.
    content_sha256 = models.CharField(max_length=64, blank=True, default="", db_default="", editable=False)
    headers_sha256 = models.CharField(max_length=64, blank=True, default="", db_default="", editable=False)
    header_digests = models.JSONField(null=True, editable=False)
    body = models.BinaryField(_("body"), null=True)  # Only if authentic, and free of credentials.
    # The whole request, encrypted: during a capture, or where the plain columns cannot rebuild an authentic one.
    sealed_request = models.TextField(blank=True, editable=False)

    class Meta(InboxModel.Meta):
        verbose_name = _("rejection")
        verbose_name_plural = _("rejections")
        default_permissions = ("view",)
        constraints = [
            models.UniqueConstraint(
                fields=["endpoint", "body_sha256", "headers_sha256"],
                condition=Q(authentic=True),
                name="webhook_inbox_kept_delivery",
            )
        ]
        indexes = [
            models.Index(fields=["reason", "id"], name="webhook_inbox_reason"),
            models.Index(fields=["id"], condition=~Q(sealed_request=""), name="webhook_inbox_sealed"),
            models.Index(fields=["id"], condition=~Q(resolution=""), name="webhook_inbox_resolved"),
            models.Index(
                fields=["endpoint", "content_sha256"],
                condition=Q(resolution="accepted") | Q(resolution="erased"),
                name="webhook_inbox_settled",
            ),
        ]

    def __str__(self) -> str:
        return self.get_reason_display()

    @staticmethod
    def of_request(request_id: str) -> Q:
        """Match what became of this request: a rejection of its own, or one that it was a copy of."""
        copied = RejectionCopy.objects.filter(request_id=request_id).values_list("rejection", flat=True).distinct()
        return Q(request_id=request_id) | Q(pk__in=list(copied[:500]))  # With a subquery, the OR could use no index.

    def seal(self, request: Request) -> None:
        head = json.dumps([request.url, request.headers, request.method, request.arrived])
        self.sealed_request = encryption.encrypt(head.encode() + b"\n" + request.body)

    def request(self) -> Request | None:
        """Rebuild the request as it arrived, if it was kept. Raise InvalidToken if its key is gone."""
        if self.sealed_request:
            head, _, body = encryption.decrypt(self.sealed_request).partition(b"\n")
            url, headers, method, arrived = json.loads(head)
            return Request(url, headers, body, method, arrived)
        if self.body is None:
            return None
        return Request(self.url, dict(self.headers), bytes(self.body), self.method, self.received_at.timestamp())


class RejectionCopy(InboxModel):
    """One of the latest requests that were counted in a rejection's `times`."""

    id = models.BigAutoField(primary_key=True)
    rejection = models.ForeignKey(Rejection, models.CASCADE, related_name="copies", db_constraint=False)
    request_id = models.CharField(_("request id"), max_length=128, db_index=True)
    # Encrypted, and kept until the rejection is resolved: one of them may turn out to hold an id of its own.
    sealed_headers = models.TextField(blank=True, editable=False)

    def __str__(self) -> str:
        return self.request_id

    def seal(self, headers: dict[str, str]) -> None:
        self.sealed_headers = encryption.encrypt(json.dumps(headers).encode())

    def headers(self) -> dict[str, str]:
        """Raise InvalidToken if their key is gone."""
        return dict(json.loads(encryption.decrypt(self.sealed_headers)))


class RejectionCount(InboxModel):
    """How many requests were refused in one hour. Samples are capped; counts are not."""

    id = models.BigAutoField(primary_key=True)
    endpoint = models.ForeignKey(WebhookEndpoint, models.CASCADE, related_name="rejection_counts", db_index=False)
    reason = models.CharField(max_length=30, choices=Reason)
    hour = models.IntegerField()  # Unix time divided by 3600.
    count = models.BigIntegerField()

    class Meta(InboxModel.Meta):
        constraints = [models.UniqueConstraint(fields=["endpoint", "hour", "reason"], name="webhook_inbox_hourly")]
        indexes = [models.Index(fields=["hour"], name="webhook_inbox_refused_hour")]

    def __str__(self) -> str:
        return f"{self.reason}: {self.count}"


class Notice(InboxModel):
    """What a handshake leaves for staff, such as a link to confirm. Encrypted, since it may be a future secret."""

    id = models.BigAutoField(primary_key=True)
    endpoint = models.ForeignKey(WebhookEndpoint, models.CASCADE, related_name="notices")
    encrypted_text = models.TextField(editable=False)
    verified = models.BooleanField(_("verified"))  # If not, anyone may have sent it.
    received_at = models.DateTimeField(_("received"), default=timezone.now)

    class Meta(InboxModel.Meta):
        verbose_name = _("notice")
        verbose_name_plural = _("notices")

    def __str__(self) -> str:
        return f"#{self.pk}"

    def text(self) -> str:
        """Return the text, less any part of it that has since become a secret of the endpoint."""
        text = encryption.decrypt(self.encrypted_text).decode()
        for secret in self.endpoint.secret_values():
            text = text.replace(secret, gettext("(hidden: it is now a secret of this endpoint)"))
        return text
