"""Celery's side of the engine: one task, and threads in each worker that sweep without beat and report it alive."""

import multiprocessing
import os
import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from celery import Celery, Task, shared_task, signals
from celery.concurrency import get_implementation
from django.db import Error, connections
from kombu.common import Broadcast

from webhook_inbox.conf import config
from webhook_inbox.operations import working
from webhook_inbox.processing import waking
from webhook_inbox.processing.releases import Presence
from webhook_inbox.processing.watchdog import Abandoned
from webhook_inbox.processing.worker import Worker
from webhook_inbox.storage.sessions import in_background
from webhook_inbox.telemetry.logs import log_fault, logger

TURN_SECONDS = 1  # After which the host's own tasks get their turn.
POOLS = ("prefork", "threads", "solo")
MAX_STUCK_THREADS = 20


class _Node:
    """One Celery worker, as its main process and the children that it forks know it."""

    pid: int | None = None
    presence: Presence | None = None
    has_unfit_pool = False
    stop_flag: Any = None  # Celery does not tell a child that the worker is stopping, so this lives in shared memory.
    was_signalled = False
    stuck_threads: list[threading.Thread] = []
    received: set[str | None] = set()  # Since the last sweep: the queue of each wake-up, and None for any other task.

    def is_stopping(self) -> bool:
        return self.was_signalled or bool(self.stop_flag and self.stop_flag.value)


class _Slot(threading.local):
    """A child process, or a thread of the pool."""

    def __init__(self) -> None:
        self.workers: dict[str, Worker] = {}
        self.is_free = threading.Event()


_node = _Node()
_slot = _Slot()
_alarms: dict[str, threading.Timer] = {}


@shared_task(
    name=waking.TASK_NAME,
    bind=True,
    ignore_result=True,
    time_limit=waking.TIME_LIMIT,
    soft_time_limit=waking.TIME_LIMIT,
)
def work(task: Task[Any, None], queue: str, sent_at: float) -> None:
    """Process the queue's endpoints for one turn."""
    if _node.has_unfit_pool:
        logger.error("This worker's pool cannot run the inbox's queue %r. Use one of %s.", queue, ", ".join(POOLS))
        return
    is_on_main_thread = threading.current_thread() is threading.main_thread()
    if queue not in _slot.workers:
        presence = _node.presence or Presence(lambda: _queues(task.app, queue))
        on_stuck = working.exit_for_restart if is_on_main_thread else _slot.is_free.set
        _slot.workers[queue] = working.make_worker(_queues(task.app, queue), presence, _node.is_stopping, on_stuck)
    if is_on_main_thread:
        with _finishing_before_sigterm():
            _take_a_turn(_slot.workers[queue], queue)
    else:
        _take_a_turn_in_a_new_thread(task.app, _slot.workers[queue], queue)


def _queues(app: Celery, *names: str) -> set[str]:
    """Endpoints that name no queue belong to the default one."""
    return {*names, ""} if waking.default_queue(app) in names else set(names)


def _take_a_turn(worker: Worker, queue: str) -> None:
    try:
        if worker.work(TURN_SECONDS):
            waking.wake(queue, force=True)
            return
        due = worker.next_due()  # Without this, a replay at a steady rate would come in one burst for each sweep.
    except Error as error:
        log_fault("The worker cannot use the database. The next sweep will try again.", error)
        connections.close_all()
        return
    if due is not None and (wait := due - time.time()) < config().SWEEP_INTERVAL:
        if earlier := _alarms.get(queue):
            earlier.cancel()
        alarm = _alarms[queue] = threading.Timer(max(wait, 0.05), waking.wake, [queue])
        alarm.daemon = True
        alarm.start()


def _take_a_turn_in_a_new_thread(app: Celery, worker: Worker, queue: str) -> None:
    """A thread of the pool cannot be replaced, so it only waits for one that can be left behind if it gets stuck."""
    is_free = _slot.is_free

    def take() -> None:
        app.set_current()
        try:
            _take_a_turn(worker, queue)
        except Abandoned:
            pass
        except Exception as error:
            log_fault("The worker met a fault. The next sweep will try again.", error)
        finally:
            is_free.set()
            connections.close_all()

    thread = threading.Thread(target=take, name="webhook-inbox-worker", daemon=True)
    thread.start()
    is_free.wait()
    is_free.clear()
    if worker.is_abandoned:
        _slot.workers, _slot.is_free = {}, threading.Event()
        waking.wake(queue, force=True)
        _node.stuck_threads = [each for each in (*_node.stuck_threads, thread) if each.is_alive()]
        if len(_node.stuck_threads) >= MAX_STUCK_THREADS and not _node.is_stopping():
            logger.error("%d handlers cannot be stopped, so this worker shuts down. Restart it.", MAX_STUCK_THREADS)
            os.kill(os.getpid(), signal.SIGTERM)


@contextmanager
def _finishing_before_sigterm() -> Iterator[None]:
    """A SIGTERM to the whole process group would raise SystemExit inside a forked child's handler."""
    if _node.pid in (None, os.getpid()):
        yield
        return
    previous = signal.signal(signal.SIGTERM, lambda *_: setattr(_node, "was_signalled", True))
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, previous)
        _node.was_signalled = False


@signals.worker_init.connect
def _prepare(sender: Any, **_: Any) -> None:
    app = sender.app
    _node.pid, _node.stop_flag = os.getpid(), multiprocessing.RawValue("b", 0)
    pool = get_implementation(sender.pool_cls)
    _node.has_unfit_pool = not issubclass(pool, tuple(map(get_implementation, POOLS)))
    if not waking.uses_celery():
        return
    if not _node.has_unfit_pool:
        _node.presence = Presence(lambda: _queues(app, *app.amqp.queues.consume_from))
        _wait_to_fork_for(_node.presence.beating)
        return
    needed = {waking.default_queue(app), *(entry.get("queue") or "" for entry in config().ENDPOINTS.values())}
    if served := sorted(needed.intersection(app.amqp.queues.consume_from)):
        raise SystemExit(  # Celery would only log any other error.
            f"The pool {pool.__module__.rpartition('.')[2]} cannot enforce the timeouts of webhook handlers. "
            f"Use one of {', '.join(POOLS)}, or keep this worker from {', '.join(served)} with -X."
        )


def _wait_to_fork_for(lock: threading.Lock) -> None:
    """A child that is forked during a heartbeat would inherit the driver's locks."""
    held: list[Callable[[], None]] = []
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(
            before=lambda: held.append(lock.release if lock.acquire(timeout=5) else lambda: None),
            after_in_parent=lambda: held.pop()(),
            after_in_child=lambda: held.pop()(),
        )


@signals.worker_ready.connect
def _start(sender: Any, **_: Any) -> None:
    # Threads, because Celery's own timer stops during a broker outage.
    if _node.presence:
        _node.presence.start_heartbeat(at_once=True)
        threading.Thread(target=_sweep, args=[sender.app], name="webhook-inbox-sweep", daemon=True).start()


@signals.task_received.connect
def _note_task(request: Any, **_: Any) -> None:
    _node.received.add(request.args[0] if request.name == waking.TASK_NAME and request.args else None)


def _sweep(app: Celery) -> None:
    app.set_current()
    while not _node.is_stopping():
        received, _node.received = _node.received, set()
        for name, queue in list(app.amqp.queues.consume_from.items()):
            if not isinstance(queue, Broadcast):
                # A queue that the host's own tasks keep long must still get a wake-up, as long as it is being read.
                waking.wake(name, force=None in received and name not in received)
        time.sleep(config().SWEEP_INTERVAL)


@signals.worker_shutting_down.connect
def _begin_shutdown(**_: Any) -> None:
    if _node.stop_flag is not None:
        _node.stop_flag.value = 1


@signals.worker_shutdown.connect
def _leave(**_: Any) -> None:
    if _node.presence and _node.pid == os.getpid():
        in_background(_node.presence.leave, "The worker could not report that it has stopped.").join(10)
