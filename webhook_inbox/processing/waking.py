"""Waking Celery workers. The message carries no event, so losing or repeating it changes nothing but a delay.

A thread does the publishing, so that no request ever waits for the broker.
"""

import atexit
import os
import threading
import time
from contextlib import suppress
from functools import partial
from typing import Any

from celery import Celery, current_app
from celery.app.routes import Router
from celery.exceptions import QueueNotFound
from django.db import transaction
from kombu import Connection

from webhook_inbox import signals
from webhook_inbox.conf import config
from webhook_inbox.models import InboxEvent, WebhookEndpoint, database
from webhook_inbox.telemetry.logs import logger
from webhook_inbox.throttle import Throttle

TASK_NAME = "webhook_inbox.work"
WAKE_UPS_PER_SECOND = 5
BROKER_TIMEOUT = 1
COOL_OFF = 2

_BOUNDED = {"socket_timeout": BROKER_TIMEOUT, "socket_connect_timeout": BROKER_TIMEOUT, "max_retries": 0}


def uses_celery() -> bool:
    chosen = config().USE_CELERY
    return _waker.app_has_broker() if chosen is None else chosen


def wake(queue: str = "") -> None:
    """Ask, without waiting, for a worker of this queue ("" is the default one)."""
    if uses_celery():
        _waker.request(queue)


def state() -> str:
    """Say what becomes of a wake-up asked for now."""
    if not uses_celery():
        return "no_broker"
    return "broker_down" if _waker.is_failing else "queued"


def default_queue(app: Celery) -> str:
    """Return the Celery queue to which the host's routes send the task."""
    queue = app.amqp.router.route({}, TASK_NAME).get("queue")  # A route may give only a priority, say.
    name: str = app.conf.task_default_queue if queue is None else queue.name
    return name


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


class Waker:
    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self.is_failing = False
        self._wanted: dict[str, Celery] = {}
        self._changed = threading.Condition()
        self._publishing = threading.Lock()
        self._thread: threading.Thread | None = None
        self._connections: dict[Celery, Connection] = {}
        self._has_broker: tuple[float, bool] = (0, False)

    def app_has_broker(self) -> bool:
        # Celery's settings are slow to read, and this is asked on every request.
        if (now := time.monotonic()) > self._has_broker[0]:
            conf = current_app.conf
            self._has_broker = (now + 1, bool(conf.broker_write_url and not conf.task_always_eager))
        return self._has_broker[1]

    def request(self, queue: str) -> None:
        if queue in self._wanted:
            return
        with self._changed:
            self._wanted[queue] = current_app._get_current_object()  # type: ignore[attr-defined]
            if self._thread is None:
                self._thread = threading.Thread(target=self._publish_for_ever, name="webhook-inbox-waker", daemon=True)
                self._thread.start()
            self._changed.notify()

    def flush(self) -> None:
        """Publish what is still wanted, as a command that ends must."""
        if self._thread and not self.is_failing and self._publishing.acquire(timeout=BROKER_TIMEOUT):
            self._publishing.release()
            self._publish_wanted()

    def _publish_for_ever(self) -> None:
        throttle = Throttle(per_second=WAKE_UPS_PER_SECOND, burst=WAKE_UPS_PER_SECOND)
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._wanted)
            # What is asked for during this wait is sent after it, so the last event of a burst is not forgotten.
            while not throttle.allows():
                time.sleep(0.25 / WAKE_UPS_PER_SECOND)
            self._publish_wanted()
            if self.is_failing:
                time.sleep(COOL_OFF)

    def _publish_wanted(self) -> None:
        with self._publishing:
            with self._changed:
                wanted, self._wanted = self._wanted, {}
            try:
                for queue, app in wanted.items():
                    self._publish(app, queue)
            except Exception as error:
                if not self.is_failing:
                    logger.warning("The broker cannot be reached (%s). Events wait for it.", type(error).__name__)
                self.is_failing = True
                self._drop_connections()
                with self._changed:
                    self._wanted.update(wanted)
            else:
                self.is_failing = False

    def _publish(self, app: Celery, queue: str) -> None:
        if app not in self._connections:
            self._connections[app] = app.connection_for_write(
                connect_timeout=BROKER_TIMEOUT, transport_options=_BOUNDED
            )
        default = default_queue(app)
        queue = queue or default
        options: dict[str, Any] = {"connection": self._connections[app], "retry": False, "ignore_result": True}
        if queue != default:  # The routing key of a host's route would win over the queue.
            options["router"] = Router(queues=app.amqp.queues, app=app)
        with suppress(QueueNotFound):  # No worker can have it, which `doctor` and `status` report.
            app.send_task(TASK_NAME, (queue, time.time()), queue=queue, add_to_parent=False, **options)

    def _drop_connections(self) -> None:
        connections, self._connections = self._connections, {}
        for connection in connections.values():
            connection.collect(socket_timeout=BROKER_TIMEOUT)


_waker = Waker()
atexit.register(_waker.flush)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_waker.reset)
