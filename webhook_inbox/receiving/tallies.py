"""Counts of rejections and the last use of secrets: gathered in memory, so that a flood writes almost nothing."""

import os
import threading
from collections import Counter
from time import monotonic
from typing import Any

from django.db import Error
from django.db.models import F
from django.db.models.signals import post_migrate
from django.dispatch import receiver

from webhook_inbox.exceptions import Reason
from webhook_inbox.models import EndpointSecret, RejectionCount, WebhookEndpoint, database
from webhook_inbox.receiving.endpoints import LiveSecret
from webhook_inbox.storage import sql
from webhook_inbox.telemetry.logs import log_fault
from webhook_inbox.throttle import Throttle

USE_PRECISION = 30
WRITE_DELAY = 1


class Tallies:
    """Writes at once while the load is light, and otherwise from a timer."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._lock = threading.Lock()
        self._writes = Throttle(per_second=1, burst=30)
        self._timer: threading.Timer | None = None
        self._rejections: Counter[tuple[int, int, str]] = Counter()
        self._uses: dict[int, float] = {}

    def discard(self) -> None:
        if timer := self._timer:
            timer.cancel()
        self.reset()

    def count_rejection(self, endpoint_id: int, reason: Reason, now: float) -> None:
        with self._lock:
            self._rejections[endpoint_id, int(now // 3600), reason.value] += 1
        self._write_soon()

    def note_use(self, secret: LiveSecret, now: float) -> None:
        if secret.pk is None or monotonic() - secret.use_noted < USE_PRECISION:
            return
        secret.use_noted = monotonic()
        with self._lock:
            self._uses[secret.pk] = now
        self._write_soon()

    def _write_soon(self) -> None:
        # Inside a transaction, as in a test, another thread could not see the rows.
        if database.connection().in_atomic_block or self._writes.allows():
            self._write()
            return
        with self._lock:
            if self._timer is None:
                self._timer = threading.Timer(WRITE_DELAY, self._write_from_timer)
                self._timer.start()

    def _write_from_timer(self) -> None:
        with self._lock:
            self._timer = None
        self._write()
        database.connection().close()

    def _write(self) -> None:
        with self._lock:
            rejections, uses, self._rejections, self._uses = self._rejections, self._uses, Counter(), {}
        try:
            for (endpoint_id, hour, reason), count in rejections.items():
                _add_rejections(endpoint_id, hour, reason, count)
            if uses:
                with database.atomic():  # A secret that staff are rotating is skipped, so that no request waits.
                    free = sql.unlocked(EndpointSecret.objects.filter(pk__in=sql.among(uses))).values("pk")
                    moment = database.as_datetime(max(uses.values()))
                    EndpointSecret.objects.filter(pk__in=free).update(last_used_at=moment)
        except Error as error:
            log_fault("Rejection counts and the last use of secrets could not be written.", error)


@database.retried_on_conflict
def _add_rejections(endpoint_id: int, hour: int, reason: str, count: int) -> None:
    key = {"endpoint_id": endpoint_id, "hour": hour, "reason": reason}
    row = RejectionCount.objects.filter(**key)
    if not row.update(count=F("count") + count) and WebhookEndpoint.objects.filter(pk=endpoint_id).exists():
        RejectionCount.objects.bulk_create([RejectionCount(**key, count=0)], ignore_conflicts=True)
        row.update(count=F("count") + count)


tallies = Tallies()


@receiver(post_migrate)
def _forget_after_flush(**_: Any) -> None:
    """What one test has gathered must not be written during the next."""
    tallies.discard()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=tallies.reset)
