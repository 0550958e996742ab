"""An event, in two tables.

`Message` is what the sender said: wide, indexed for search, and written once. `InboxEvent` inherits it and adds the
narrow row that workers rewrite. So a claim copies no body and touches no search index, and a duplicate delivery,
which meets only the message, never waits for a worker.
"""

import hashlib
from datetime import datetime
from functools import cached_property
from typing import TYPE_CHECKING, Any, Protocol, Self

from django.db import models
from django.db.models import Q
from django.utils.translation import gettext_lazy as _

from webhook_inbox.models.database import InboxModel, InboxQuerySet, as_datetime
from webhook_inbox.models.validation import OUTBOX
from webhook_inbox.providers import formats
from webhook_inbox.text import storable, utf8

if TYPE_CHECKING:
    from webhook_inbox.models.endpoint import WebhookEndpoint  # noqa: F401

# Version 1 has no stages, and its providers read fewer times and scopes.
FORMAT_VERSION = 2


class Status(models.TextChoices):
    RECEIVED = "received", _("Received")
    PROCESSING = "processing", _("Processing")
    RETRYING = "retrying", _("Retrying")
    PROCESSED = "processed", _("Processed")
    IGNORED = "ignored", _("Ignored")
    FAILED = "failed", _("Failed")


WAITING = (Status.RECEIVED, Status.RETRYING)
UNFINISHED = (Status.RECEIVED, Status.PROCESSING, Status.RETRYING)
FINISHED = (Status.PROCESSED, Status.IGNORED, Status.FAILED)


class Priority(models.IntegerChoices):
    """Among one endpoint's due events, the lowest goes first."""

    LIVE = 0
    RETRY = 1
    REPLAY = 2


class Cleared(models.TextChoices):
    """Why the payload is gone."""

    PRUNED = "pruned", _("Pruned")
    ERASED = "erased", _("Erased")


class Hold(models.TextChoices):
    """What an unfinished event waits for, other than a time."""

    HANDLER = "handler", _("A paused handler")
    ORDER = "order", _("An earlier event of its object")
    RELEASE = "release", _("A worker whose code has its handlers")


class Run(Protocol):
    """One handler's run on one event."""

    def idempotency_key(self) -> str: ...
    def is_stale(self) -> bool: ...
    def emit(self, event_type: str, payload: Any) -> None: ...


def hash_of_id(event_id: str) -> int:
    return int.from_bytes(hashlib.sha256(utf8(event_id)).digest()[:8], signed=True)


def _starts_as(value: Any) -> dict[str, Any]:
    """Give the database the default too, so that the INSERT of the receive path need not name the column."""
    return {"default": value, "db_default": value, "editable": False}


class Message(InboxModel):
    id = models.BigAutoField(primary_key=True)
    id_hash = models.BigIntegerField(editable=False)
    dedupe_key = models.UUIDField(editable=False)  # A digest of the endpoint and the provider's key.
    format_version = models.SmallIntegerField(default=FORMAT_VERSION, db_default=1, editable=False)
    event_id = models.TextField(_("event id"))
    body = models.BinaryField(_("body"))
    body_format = models.CharField(max_length=20, default=formats.JSON, editable=False)
    payload_sha256 = models.CharField(_("SHA-256 of the body"), max_length=64, blank=True)
    content_sha256 = models.CharField(max_length=64, blank=True, **_starts_as(""))  # See operations/clearing.py.
    headers = models.JSONField(_("headers"), default=dict)
    occurred_at = models.DateTimeField(_("occurred"), null=True, blank=True)
    object_scope = models.CharField(max_length=255, blank=True, **_starts_as(""))  # Tells apart objects of one id.
    account = models.CharField(_("account"), max_length=255, blank=True)
    schema_version = models.CharField(_("schema version"), max_length=255, blank=True)
    request_id = models.CharField(_("request id"), max_length=128, blank=True)
    traceparent = models.CharField(max_length=55, blank=True, editable=False)
    ignored_because = models.TextField(_("ignored because"), blank=True)
    emitted_by = models.BigIntegerField(_("emitted by"), null=True, blank=True)  # An event's id; it may be pruned.

    class Meta(InboxModel.Meta):
        # The id's hash leads the key, so that this one index also serves a search by event id.
        constraints = [models.UniqueConstraint(fields=["id_hash", "dedupe_key"], name="webhook_inbox_once")]
        indexes = [
            models.Index(fields=["request_id"], name="webhook_inbox_request"),
            models.Index(fields=["account"], condition=~Q(account=""), name="webhook_inbox_account"),
            models.Index(fields=["emitted_by"], condition=Q(emitted_by__isnull=False), name="webhook_inbox_emitted"),
        ]

    def __str__(self) -> str:
        return self.event_id[:100]


class EventQuerySet(InboxQuerySet["InboxEvent"]):
    def with_event_id(self, event_id: str) -> Self:
        """Like `filter(event_id=...)`, through an index."""
        return self.filter(id_hash=hash_of_id(storable(event_id)), event_id=storable(event_id))


class InboxEvent(Message):
    message = models.OneToOneField(
        Message, models.CASCADE, parent_link=True, primary_key=True, db_constraint=False, related_name="+"
    )
    endpoint = models.ForeignKey(
        "WebhookEndpoint", models.PROTECT, related_name="events", db_index=False, verbose_name=_("endpoint")
    )
    event_type = models.TextField(_("type"), blank=True)
    object_id = models.CharField(_("object id"), max_length=255, blank=True)
    status = models.CharField(_("status"), max_length=10, choices=Status, default=Status.RECEIVED)
    received_at = models.DateTimeField(_("received"))
    finished_at = models.DateTimeField(_("finished"), null=True, blank=True)
    size = models.IntegerField(_("size"), default=0)
    cleared = models.CharField(max_length=10, choices=Cleared, blank=True, **_starts_as(""))

    # Its place among its object's events is (order_at, stage, id).
    order_at = models.FloatField(editable=False)
    stage = models.SmallIntegerField(**_starts_as(0))

    # When it runs. The times are Unix time, which no time zone setting can bend.
    ready = models.BooleanField(default=True, editable=False)  # A worker may claim it now.
    due = models.FloatField(null=True, editable=False)  # When it will be ready, or since when it is.
    priority = models.SmallIntegerField(choices=Priority, **_starts_as(Priority.LIVE.value))
    hold = models.CharField(max_length=10, choices=Hold, blank=True, **_starts_as(""))
    handed_to = models.CharField(max_length=32, blank=True, **_starts_as(""))  # The release, while that is the hold.

    # Who runs it. A worker's write must match `claim` and `step`, and moves `step` on.
    claim = models.BigIntegerField(null=True, editable=False)
    step = models.IntegerField(**_starts_as(0))
    lease_expires = models.FloatField(null=True, editable=False)
    suspect = models.BooleanField(**_starts_as(False))  # A worker died while holding it.
    running = models.TextField(blank=True, **_starts_as(""))  # The handler to blame if its worker dies.

    # By the handler's name. One that has been tried or paused, and is not done, has a Job instead.
    done = models.JSONField(null=True, editable=False)  # "done", or "skipped" for a `once_per` key that was used.
    forced = models.JSONField(null=True, editable=False)  # How many times it was forced to run again.

    # The last replay. It has not begun while `replayed_from` holds the status to which cancelling returns.
    replay = models.ForeignKey(
        "Replay", models.DO_NOTHING, null=True, related_name="events", db_index=False, db_constraint=False
    )
    replayed_from = models.CharField(max_length=10, blank=True, **_starts_as(""))

    objects = EventQuerySet.as_manager()  # type: ignore[misc]

    parsed: Any  # What the handler's `parse` made of the payload.
    _run: Run | None = None

    class Meta(InboxModel.Meta):
        verbose_name = _("event")
        verbose_name_plural = _("events")
        default_permissions = ("view",)
        permissions = [
            ("view_payload", "Can view payloads and error texts"),
            ("replay_inboxevent", "Can replay events"),
            ("force_inboxevent", "Can force a done handler to run again"),
            ("erase_inboxevent", "Can erase events"),
        ]
        indexes = [
            models.Index(
                fields=["endpoint", "priority", "message"], condition=Q(ready=True), name="webhook_inbox_ready"
            ),
            models.Index(
                fields=["due"],
                condition=Q(claim__isnull=True, due__isnull=False, ready=False),
                name="webhook_inbox_scheduled",
            ),
            models.Index(fields=["status", "endpoint", "cleared", "received_at"], name="webhook_inbox_status"),
            models.Index(
                fields=["object_id", "endpoint", "status", "order_at", "stage", "message"],
                condition=~Q(object_id=""),
                name="webhook_inbox_object_order",
            ),
            models.Index(
                fields=["hold", "endpoint", "object_id", "order_at", "stage", "message"],
                condition=~Q(hold=""),
                name="webhook_inbox_held_order",
            ),
            models.Index(fields=["replay", "status"], condition=Q(replay__isnull=False), name="webhook_inbox_replayed"),
            models.Index(
                fields=["handed_to", "endpoint", "priority", "message"],
                condition=Q(hold=Hold.RELEASE.value),
                name="webhook_inbox_handed_over",
            ),
        ]
        constraints = [
            models.CheckConstraint(
                # A claim begins at step 1. One of 0.1.0 begins at 0, so a worker of that release can take nothing.
                condition=Q(status="processing", claim__isnull=False, ready=False, step__gt=0)
                # A waiting event has a way on, and a finished one has none.
                | Q(status__in=["received", "retrying"], claim__isnull=True) & ~Q(ready=False, due=None, hold="")
                | Q(status__in=["processed", "ignored", "failed"], claim__isnull=True, ready=False, due=None, hold=""),
                name="webhook_inbox_valid_state",
            )
        ]

    def save(self, **options: Any) -> None:
        if self._run is not None:
            raise TypeError("A handler cannot save its event: that would overwrite the done marks.")
        super().save(**options)

    def delete(self, using: Any = None, keep_parents: bool = False) -> tuple[int, dict[str, int]]:
        if self._run is not None:
            raise TypeError("A handler cannot delete its event: a resend would be handled again. Erase it instead.")
        return super().delete(using, keep_parents)

    def refresh_from_db(self, using: Any = None, fields: Any = None, from_queryset: Any = None) -> None:
        if fields is None:
            vars(self).pop("payload", None)  # It may have been erased.
        super().refresh_from_db(using, fields, from_queryset)

    @cached_property
    def payload(self) -> Any:
        """The parsed body, or None once it is pruned or erased."""
        return None if self.cleared else formats.parse(bytes(self.body), self.body_format)

    @property
    def source(self) -> str:
        return self.endpoint.source if self.emitted_by is None else OUTBOX

    @property
    def next_attempt_at(self) -> datetime | None:
        return None if self.due is None else as_datetime(self.due)

    @property
    def idempotency_key(self) -> str:
        """A key for calls to other services, the same on every attempt of this handler on this event."""
        return self._current_run().idempotency_key()

    @property
    def is_stale(self) -> bool:
        """Whether this handler has already completed a strictly later event of the same object."""
        return self._current_run().is_stale()

    def emit(self, type: str, payload: Any) -> None:
        """Store an event for the handlers of the source "outbox", in this handler's transaction."""
        self._current_run().emit(type, payload)

    def _current_run(self) -> Run:
        if self._run is None:
            raise RuntimeError("This is only known to the event that a handler is given.")
        return self._run
