"""What workers keep beside the events."""

from typing import Any

from django.db import models
from django.db.models import Q
from django.utils import timezone
from django.utils.translation import gettext_lazy as _

from webhook_inbox.models.database import InboxModel
from webhook_inbox.models.event import InboxEvent


class Job(InboxModel):
    """A handler that has not finished with an event. One that succeeds at its first attempt never has a row.

    Only whoever holds the event, by a claim or a lock, writes to its jobs. The times are Unix time.
    """

    class State(models.TextChoices):
        WAITING = "waiting"
        PAUSED = "paused"
        FAILED = "failed"
        BLOCKED = "blocked"  # It has failed without a run, since it may be a known handler under a new name.

    id = models.BigAutoField(primary_key=True)
    event = models.ForeignKey(InboxEvent, models.CASCADE, related_name="jobs", db_constraint=False, db_index=False)
    handler = models.CharField(max_length=255)
    state = models.CharField(max_length=10, choices=State, default=State.WAITING)
    due = models.FloatField(null=True, default=0)  # None once it has failed.
    attempts = models.IntegerField(default=0)
    failing_since = models.FloatField(null=True)
    deferred_since = models.FloatField(null=True)  # When it first raised RetryLater.
    runs_alone = models.BooleanField(default=False)  # Its worker has died, or its list has timed out.
    key_name = models.CharField(max_length=255, blank=True)  # The name in its idempotency key, if 0.1.0 renamed it.

    class Meta(InboxModel.Meta):
        constraints = [
            models.UniqueConstraint(fields=["event", "handler"], name="webhook_inbox_one_job"),
            models.CheckConstraint(
                condition=Q(state__in=["waiting", "paused"], due__isnull=False)
                | Q(state__in=["failed", "blocked"], due__isnull=True),
                name="webhook_inbox_valid_job",
            ),
        ]
        indexes = [models.Index(fields=["state", "handler", "event"], name="webhook_inbox_jobs")]

    def __str__(self) -> str:
        return f"{self.handler}: {self.state}"

    @property
    def has_failed(self) -> bool:
        return self.due is None

    def changed(self, **fields: Any) -> Job:
        """Return a copy, so that this one stays what is stored until the change is committed."""
        kept = {each.attname: getattr(self, each.attname) for each in self._meta.concrete_fields if each.name != "id"}
        return Job(**kept | fields)


class Attempt(InboxModel):
    """A run that went wrong. A success writes none."""

    class Outcome(models.TextChoices):
        RETRYING = "retrying", _("Will be retried")
        FAILED = "failed", _("Failed for good")
        HOOK_FAILED = "hook_failed", _("Done, but a commit hook failed")

    id = models.BigAutoField(primary_key=True)
    event = models.ForeignKey(InboxEvent, models.CASCADE, related_name="attempts", verbose_name=_("event"))
    handler = models.CharField(_("handler"), max_length=255)
    number = models.IntegerField(_("attempt"))
    outcome = models.CharField(_("outcome"), max_length=20, choices=Outcome)
    error_type = models.CharField(_("exception"), max_length=255)
    location = models.CharField(_("location"), max_length=255, blank=True)
    error = models.TextField(_("error"), blank=True)  # This and the traceback may quote the payload.
    traceback = models.TextField(_("traceback"), blank=True)
    duration = models.FloatField(_("seconds"))
    created_at = models.DateTimeField(_("time"), default=timezone.now)
    group = models.CharField(_("failure group"), max_length=12)  # A digest of handler, exception and location.
    is_open = models.BooleanField(default=True)  # The latest failure of a handler that is still not done.
    failing_since = models.DateTimeField(_("failing since"), default=timezone.now)

    class Meta(InboxModel.Meta):
        verbose_name = _("attempt")
        verbose_name_plural = _("attempts")
        indexes = [
            models.Index(
                fields=["group", "outcome", "failing_since", "event"],
                condition=Q(is_open=True),
                name="webhook_inbox_open_failures",
            ),
            models.Index(fields=["created_at"], condition=Q(is_open=False), name="webhook_inbox_old_attempts"),
        ]

    def __str__(self) -> str:
        return f"{self.handler} #{self.number}"


class OnceKey(InboxModel):
    """A `once_per` key that a handler has used. Never pruned."""

    digest = models.UUIDField(primary_key=True)

    def __str__(self) -> str:
        return str(self.digest)


class PausedHandler(InboxModel):
    name = models.CharField(primary_key=True, max_length=255)
    paused_at = models.DateTimeField(default=timezone.now)

    def __str__(self) -> str:
        return self.name


class Lease(InboxModel):
    """More time for a claim whose worker is alive.

    It stands apart from the events because, under REPEATABLE READ, a write to them would fail the handler's commit.
    """

    claim = models.BigIntegerField(primary_key=True)
    expires = models.FloatField()

    def __str__(self) -> str:
        return str(self.claim)


class Release(InboxModel):
    """The names, sources and patterns of the handlers in one version of the host's code."""

    digest = models.CharField(primary_key=True, max_length=32)
    handlers = models.JSONField()
    live_since = models.DateTimeField()  # When a worker last started while the release had no other.

    def __str__(self) -> str:
        return self.digest


class Worker(InboxModel):
    """A Celery worker or a `webhooks work` process. A release is live on a queue while it has one there."""

    name = models.CharField(_("name"), primary_key=True, max_length=255)
    queues = models.JSONField(_("queues"), null=True)  # None is every queue, and "" the default one.
    handlers = models.JSONField(_("handlers"), default=list)
    release = models.ForeignKey(
        Release, models.DO_NOTHING, null=True, related_name="workers", db_constraint=False, db_index=False
    )
    seen_at = models.DateTimeField(_("last seen"))
    expires = models.FloatField(null=True)  # Unix time by the database's clock.

    class Meta(InboxModel.Meta):
        verbose_name = _("worker")
        verbose_name_plural = _("workers")

    def __str__(self) -> str:
        return self.name


class Upkeep(InboxModel):
    """When a task that workers share is next due, and how far it has come."""

    name = models.CharField(primary_key=True, max_length=255)
    due = models.FloatField(default=0)  # Unix time by the database's clock. While it runs, when to give up on it.
    position = models.JSONField(null=True)

    def __str__(self) -> str:
        return self.name


class EventCount(InboxModel):
    """How many events of one block of ids came to an endpoint in an hour. See operations/health/traffic.py."""

    id = models.BigAutoField(primary_key=True)
    endpoint = models.ForeignKey(
        "WebhookEndpoint", models.DO_NOTHING, related_name="+", db_index=False, db_constraint=False
    )
    hour = models.DateTimeField()
    block = models.BigIntegerField(db_index=True)
    count = models.IntegerField()

    class Meta(InboxModel.Meta):
        constraints = [models.UniqueConstraint(fields=["endpoint", "hour", "block"], name="webhook_inbox_counted")]

    def __str__(self) -> str:
        return f"{self.hour}: {self.count}"
