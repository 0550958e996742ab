"""Workers as they run in production: seen by the others, pruning as they go, and outliving the database."""

import os
import time
from collections.abc import Callable, Collection
from contextlib import suppress
from math import inf
from typing import Any, NoReturn

from django.db import Error, connections

from webhook_inbox.conf import config
from webhook_inbox.models import database
from webhook_inbox.operations import retention
from webhook_inbox.operations.health import traffic
from webhook_inbox.processing import maintenance
from webhook_inbox.processing.maintenance import SharedTask, StepResult
from webhook_inbox.processing.releases import Presence
from webhook_inbox.processing.worker import Worker
from webhook_inbox.telemetry.logs import log_fault, logger

_POLL_SECONDS = 0.2
_SECONDS_AFTER_FAULT = 1
_TURN_SECONDS = 5


def make_worker(
    queues: Collection[str] | None, presence: Presence, is_stopping: Callable[[], bool], on_stuck: Callable[[], object]
) -> Worker:
    upkeep = [
        SharedTask("release forgotten events", maintenance.release_forgotten),
        SharedTask("prune", retention.Pruner().step),
        SharedTask("count traffic", _count_traffic),
    ]
    return Worker(queues, presence=presence, is_stopping=is_stopping, on_stuck=on_stuck, upkeep=upkeep)


def work(queues: Collection[str] | None, is_stopping: Callable[[], bool], *, drain: bool = False) -> None:
    """Poll until a stop is asked for. With `drain`, return once nothing is due, and raise any fault."""
    presence = Presence(lambda: queues)
    worker = make_worker(queues, presence, is_stopping, exit_for_restart)
    presence.start_heartbeat()
    try:
        while not is_stopping():
            try:
                has_more = worker.work(_TURN_SECONDS) or (drain and maintenance.release_forgotten(None, inf).found_work)
            except Exception as error:
                if drain:
                    raise
                trouble = "cannot use the database" if isinstance(error, Error) else "met a fault"
                log_fault(f"The worker {trouble}, and will try again.", error)
                connections.close_all()
                time.sleep(_SECONDS_AFTER_FAULT)
                continue
            _close_old_connections_of_handlers()
            if not has_more:
                if drain:
                    return
                time.sleep(min(_POLL_SECONDS, config().SWEEP_INTERVAL))
    finally:
        with suppress(Error):
            presence.leave(stays_listed=drain)


def exit_for_restart() -> NoReturn:
    """End a process whose one thread is stuck. The pool or the supervisor starts another."""
    logger.error("A handler is past its timeout and cannot be stopped, so this process ends. Have it restarted.")
    os._exit(1)


def _count_traffic(_: Any) -> StepResult:
    has_counted = traffic.count_next_block()
    return StepResult(None, 2 if has_counted else 10, has_counted)


def _close_old_connections_of_handlers() -> None:
    for connection in connections.all(initialized_only=True):
        if connection.alias != database.alias() and not connection.in_atomic_block:
            connection.close_if_unusable_or_obsolete()
