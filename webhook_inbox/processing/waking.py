"""Waking Celery workers. The message carries no event, so losing or repeating it changes nothing but a delay.

A thread does the publishing, so that no request ever waits for the broker. It adds nothing to a full queue, whose
workers are busy or absent. The host's tasks may keep it full, so a worker that took a message may `force` one in.
"""

import atexit
import os
import threading
import time
from collections.abc import Iterable
from contextlib import suppress
from functools import partial
from itertools import cycle
from typing import Any

from celery import Celery, current_app
from celery.app import app_or_default
from celery.exceptions import QueueNotFound
from celery.signals import worker_process_shutdown
from django.db import transaction
from kombu import Connection
from kombu.exceptions import ChannelError

from webhook_inbox import signals
from webhook_inbox.conf import config
from webhook_inbox.models import InboxEvent, WebhookEndpoint, database
from webhook_inbox.telemetry.logs import logger
from webhook_inbox.throttle import Throttle

TASK_NAME = "webhook_inbox.work"
TIME_LIMIT = 6 * 3600  # Not more, since prefork keeps even a finished task's timer in memory until it is due.
MAX_QUEUE_LENGTH = 3  # Few, since each wake-up may keep the host's next task waiting for a whole turn.
WAKE_UPS_PER_SECOND = 5
BROKER_TIMEOUT = 1
COOL_OFF = 2
_TIMEOUT_OPTIONS = ["socket_timeout", "socket_connect_timeout", "read_timeout", "write_timeout"]  # Redis's and AMQP's.
# These replace the host's own. A worker would judge an expiry by its own clock, and log each message that it discards.
_OPTIONS = {"expires": None, "time_limit": TIME_LIMIT, "soft_time_limit": TIME_LIMIT, "ignore_result": True}


def uses_celery() -> bool:
    chosen = config().USE_CELERY
    return _waker.app_has_broker() if chosen is None else chosen


def wake(queue: str = "", *, force: bool = False) -> None:
    """Ask, without waiting, for a worker of this queue ("" is the default one)."""
    if uses_celery():
        _waker.request(queue, force)


def wake_all(queues: Iterable[str]) -> None:
    for queue in queues:
        wake(queue)


def state() -> str:
    """Say what becomes of a wake-up asked for now."""
    if not uses_celery():
        return "no_broker"
    return "broker_down" if _waker.is_failing else "queued"


def default_queue(app: Celery) -> str:
    """Return the Celery queue to which the host's routes send the task."""
    queue = app.amqp.router.route({}, TASK_NAME).get("queue")  # A route may give only a priority, say.
    return str(app.conf.task_default_queue if queue is None else queue.name)


def announce(endpoint: WebhookEndpoint, new_ids: list[int]) -> None:
    """Tell workers and the host of committed events."""
    if not new_ids:
        return
    wake(endpoint.queue)
    if signals.event_received.receivers:
        for event in InboxEvent.objects.order_by("pk").in_bulk(new_ids).values():
            signals.event_received.send_robust(InboxEvent, event=event)


def announce_on_commit(endpoint: WebhookEndpoint, new_ids: list[int]) -> None:
    # A worker woken before the commit would look for rows that it cannot see yet.
    transaction.on_commit(partial(announce, endpoint, new_ids), using=database.alias())


def connect(app: Celery, timeout: float) -> Connection:
    """Connect to the first of the app's brokers that answers, trying each of them once."""
    urls = app.conf.broker_write_url or ""
    others = urls.count(";") if isinstance(urls, str) else len(urls) - 1
    options = dict.fromkeys(_TIMEOUT_OPTIONS, timeout) | {"max_retries": 0}
    broker = app.connection_for_write(connect_timeout=timeout, transport_options=options, failover_strategy=cycle)
    return broker.ensure_connection(max_retries=others)


class Waker:
    def __init__(self) -> None:
        self.is_failing = False
        self._wanted: dict[tuple[str, bool], Celery] = {}
        self._asked = threading.Event()
        self._started = threading.Lock()  # Never released: whoever takes it starts the thread.
        self._publishing = threading.Lock()
        self._connections: dict[Celery, Connection] = {}
        self._has_broker: tuple[float, bool] = (0, False)

    def app_has_broker(self) -> bool:
        # Celery's settings are slow to read, and this is asked on every request.
        if (now := time.monotonic()) > self._has_broker[0]:
            conf = current_app.conf
            self._has_broker = (now + 1, bool(conf.broker_write_url and not conf.task_always_eager))
        return self._has_broker[1]

    def request(self, queue: str, force: bool) -> None:
        self._wanted[queue, force] = app_or_default()
        self._asked.set()
        if self._started.acquire(blocking=False):
            threading.Thread(target=self._publish_for_ever, name="webhook-inbox-waker", daemon=True).start()

    def flush(self, **_: Any) -> None:
        """Publish what is still wanted, as a process that ends must."""
        if not self.is_failing and self._publishing.acquire(timeout=BROKER_TIMEOUT):
            self._publishing.release()
            self._publish_wanted()

    def _publish_for_ever(self) -> None:
        throttle = Throttle(per_second=WAKE_UPS_PER_SECOND, burst=WAKE_UPS_PER_SECOND)
        while self.is_failing or self._asked.wait():
            # What is asked for during this wait is sent after it, so the last event of a burst is not forgotten.
            while not throttle.allows():
                time.sleep(0.25 / WAKE_UPS_PER_SECOND)
            self._asked.clear()
            self._publish_wanted()
            if self.is_failing:
                time.sleep(COOL_OFF)

    def _publish_wanted(self) -> None:
        with self._publishing:
            wanted = {key: self._wanted.pop(key) for key in self._wanted.copy()}
            try:
                for (queue, force), app in wanted.items():
                    self._publish(app, queue, force)
                self.is_failing = False
            except Exception as error:
                if not self.is_failing:
                    logger.warning("The broker cannot be reached (%s). Events wait for it.", type(error).__name__)
                self.is_failing = True
                self._wanted.update(wanted)
                while self._connections:
                    self._connections.popitem()[1].collect(socket_timeout=BROKER_TIMEOUT)

    def _publish(self, app: Celery, queue: str, force: bool) -> None:
        broker = self._connections[app] = self._connections.get(app) or connect(app, BROKER_TIMEOUT)
        queue = queue or default_queue(app)
        # Straight to the queue: the host's routes and exchanges could send the message elsewhere, or copy it.
        options: dict[str, Any] = {"queue": queue, "exchange": "", "routing_key": queue, **_OPTIONS}
        with suppress(QueueNotFound):  # No worker can have it, which `doctor` and `status` report.
            bound = app.amqp.router.route({"queue": queue}, TASK_NAME)["queue"].bind(broker.default_channel)
            with suppress(ChannelError):  # Passive only if need be: in Redis it fails if empty or under a key prefix.
                if not force and bound.queue_declare(passive=bound.no_declare).message_count >= MAX_QUEUE_LENGTH:
                    return
            app.send_task(TASK_NAME, (queue, time.time()), connection=broker, retry=False, **options)


_waker = Waker()
atexit.register(_waker.flush)
worker_process_shutdown.connect(_waker.flush)  # A child of prefork ends without running `atexit`.
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=partial(Waker.__init__, _waker))
