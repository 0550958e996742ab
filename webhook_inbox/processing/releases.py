"""Telling other workers which handlers this one has, and learning which they have."""

import os
import secrets
import socket
import threading
from collections.abc import Callable, Collection, Sequence
from functools import lru_cache

from webhook_inbox import models
from webhook_inbox.conf import config
from webhook_inbox.processing.registry import Release, registry
from webhook_inbox.storage import workers
from webhook_inbox.storage.sessions import in_background
from webhook_inbox.storage.workers import LiveWorker

_MAX_SECONDS_BETWEEN_BEATS = 15


class LiveReleases:
    """The releases as they were at one moment."""

    def __init__(self, live_workers: Sequence[LiveWorker] = ()) -> None:
        self.mine = registry.release()
        self._workers = live_workers

    def on(self, queue: str) -> list[Release]:
        """Return those that serve the queue and this worker's own, in the order in which they became live."""
        digests = [each.release for each in self._workers if each.serves(queue) or each.release == self.mine.digest]
        in_order = dict.fromkeys([*digests, self.mine.digest])
        return [self.mine if digest == self.mine.digest else _stored_release(digest) for digest in in_order]

    def is_latest(self, queue: str) -> bool:
        return self.on(queue)[-1] is self.mine


@lru_cache(maxsize=32)
def _stored_release(digest: str) -> Release:
    return Release(digest, models.Release.objects.get(digest=digest).handlers)


class Presence:
    """A worker's row. The children of a Celery worker share their parent's, so recycling one ends no release."""

    def __init__(self, queues: Callable[[], Collection[str] | None]) -> None:
        self.name = f"{socket.gethostname()}:{os.getpid()} {secrets.token_hex(3)}"[-255:]  # Containers can share both.
        self.beating = threading.Lock()
        self._queues = queues
        self._has_left = threading.Event()

    def releases(self) -> LiveReleases:
        """Return the live releases, having checked in if that is overdue."""
        releases = LiveReleases(live := workers.by_age_of_release())
        if any((each.name, each.release, each.is_punctual) == (self.name, releases.mine.digest, True) for each in live):
            return releases
        self._check_in()
        return LiveReleases(workers.by_age_of_release())

    def start_heartbeat(self, *, at_once: bool = False) -> None:
        """Keep checking in, also while every handler or task is busy."""
        threading.Thread(target=self._beat, args=[at_once], name="webhook-inbox-heartbeat", daemon=True).start()

    def leave(self, *, stays_listed: bool = False) -> None:
        self._has_left.set()
        if self.beating.acquire(timeout=5):  # A beat that is under way would bring the row back.
            self.beating.release()
        workers.check_out(self.name, stays_listed=stays_listed)

    def _beat(self, at_once: bool) -> None:
        while not self._has_left.wait(0 if at_once else min(config().LEASE_TIMEOUT / 3, _MAX_SECONDS_BETWEEN_BEATS)):
            at_once = False
            with self.beating:
                if not self._has_left.is_set():
                    in_background(self._check_in, "The worker could not report that it is alive.").join()

    def _check_in(self) -> None:
        workers.check_in(self.name, self._queues(), *registry.release())
