"""The thread that watches a worker inside the host's code. It enforces timeouts, and has the claim kept."""

import ctypes
import faulthandler
import signal
import sys
import threading
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import count
from time import monotonic
from types import TracebackType

from django.db.backends.base.base import BaseDatabaseWrapper

from webhook_inbox.conf import config
from webhook_inbox.processing.errors import HandlerTimeout
from webhook_inbox.processing.leases import ClaimKeeper
from webhook_inbox.processing.registry import registry
from webhook_inbox.storage import sessions
from webhook_inbox.storage.claims import ClaimLost
from webhook_inbox.storage.sessions import in_background

TICK = 0.05
# Seconds past the timeout. First the query is cancelled or the coroutine, which ends a run more gently.
_INTERRUPTIONS = (0.1, 0.6, 1.1, 1.6)
_ABANDON_AFTER = 2
_EXIT_AFTER = 10

# Hardly used, and ignored by default, so one that comes late does no harm. Windows has none.
_SIGNAL = getattr(signal, "SIGURG", None)


class Abandoned(BaseException):
    """Ends a thread that has come back from the host's code after the worker went on without it."""


@dataclass(slots=True)
class _Limit:
    seconds: float
    deadline: float
    connection: BaseDatabaseWrapper
    record: Callable[[BaseException], object]
    stops_sent: int = 0

    def error(self) -> HandlerTimeout:
        return HandlerTimeout(f"The handler ran past its timeout of {self.seconds:g} s.")


class Watchdog:
    """Its own thread never waits for the database, so no lock or full pool can keep a timeout from firing.

    `on_stuck` is called once a run that cannot be stopped has been cut off and recorded. Without it, as in a test,
    such a run is waited for.
    """

    def __init__(self, on_stuck: Callable[[], object] | None) -> None:
        self._on_stuck = on_stuck
        self._lock = threading.Lock()
        self._limit: _Limit | None = None
        self.is_abandoned = False
        self._thread_id = 0

    @contextmanager
    def watching(self, keeper: ClaimKeeper) -> Iterator[None]:
        self._thread_id, ended = threading.get_ident(), threading.Event()
        previous = signal.signal(_SIGNAL, self._on_signal) if _SIGNAL and self._is_on_main_thread() else None
        self._exit_if_frozen(ended)
        thread = threading.Thread(target=self._watch, args=[keeper, ended], name="webhook-inbox-watchdog", daemon=True)
        thread.start()
        try:
            yield
        finally:
            if self.is_abandoned:
                thread.join()  # Or the process could end before the timeout is recorded.
            ended.set()
            self._exit_if_frozen(ended, is_last=True)
            if _SIGNAL and previous is not None:
                signal.signal(_SIGNAL, previous)

    @contextmanager
    def limit(
        self, seconds: float, connection: BaseDatabaseWrapper, record: Callable[[BaseException], object]
    ) -> Iterator[None]:
        """Raise HandlerTimeout if the block takes too long, however it ends. If it never does, `record` gets that."""
        limit = _Limit(seconds, monotonic() + seconds, connection, record)
        try:
            try:
                self._limit = limit
                yield
            finally:
                self.disarm()
        except (Exception, HandlerTimeout) as error:
            self.disarm()  # Again, since the interruption may have struck the first time.
            if monotonic() < limit.deadline:
                raise
            raise limit.error() from error
        if monotonic() >= limit.deadline:
            raise limit.error()

    def disarm(self) -> None:
        with self._lock:
            if self._limit and self._limit.stops_sent:
                self._raise_in_thread(None)  # Takes back an interruption that has not been raised yet.
            self._limit = None
            if self.is_abandoned:
                raise Abandoned

    def _watch(self, keeper: ClaimKeeper, ended: threading.Event) -> None:
        helper = None
        for tick in count(1):
            if ended.wait(TICK):
                return
            if (limit := self._limit) and monotonic() >= limit.deadline and self._stop(limit):
                self._go_on_without(limit, keeper, ended)
                return
            if not (helper and helper.is_alive()) and (task := keeper.due_task()):
                helper = in_background(task, "The worker could not renew its lease, or give back its waiting events.")
            if tick % 20 == 0:
                self._exit_if_frozen(ended)

    def _stop(self, limit: _Limit) -> bool:
        """Take the next step against a run that is past its timeout, and say whether it has been abandoned."""
        overdue = monotonic() - limit.deadline
        with self._lock:
            if self._limit is not limit:
                return False
            if not limit.stops_sent:
                limit.stops_sent = 1
                sessions.cancel_query(limit.connection)
            elif limit.stops_sent <= sum(overdue >= each for each in _INTERRUPTIONS):
                limit.stops_sent += 1
                self._interrupt()
            elif self._on_stuck and overdue >= _ABANDON_AFTER:
                self.is_abandoned = True
                sessions.cut_off(limit.connection)
        return self.is_abandoned

    def _go_on_without(self, limit: _Limit, keeper: ClaimKeeper, ended: threading.Event) -> None:
        def record() -> None:
            with suppress(ClaimLost):
                limit.record(error)
            keeper.close()

        error = limit.error().with_traceback(self._where_it_is())
        in_background(record, "A handler is stuck, and that could not be recorded.").join(_EXIT_AFTER / 2)
        ended.set()
        self._exit_if_frozen(ended, is_last=True)
        if self._on_stuck:
            self._on_stuck()

    def _exit_if_frozen(self, ended: threading.Event, *, is_last: bool = False) -> None:
        """A regular expression can keep the GIL, and so stop this thread too. faulthandler's timer needs no GIL."""
        with self._lock:
            if self._on_stuck and self._is_on_main_thread():
                if is_last:
                    faulthandler.cancel_dump_traceback_later()
                elif not ended.is_set():
                    longest = max([config().HANDLER_TIMEOUT, *(each.seconds for each in registry.handlers.values())])
                    faulthandler.dump_traceback_later(min(longest, 10**8) + _EXIT_AFTER, exit=True, file=2)

    def _interrupt(self) -> None:
        """A signal ends even a sleep or a system call. Any other thread notices only when it next runs Python code."""
        if _SIGNAL and self._is_on_main_thread():
            signal.pthread_kill(self._thread_id, _SIGNAL)
        else:
            self._raise_in_thread(ctypes.py_object(HandlerTimeout))

    def _on_signal(self, *_: object) -> None:
        if self._limit and self._limit.stops_sent > 1:
            raise HandlerTimeout

    def _raise_in_thread(self, error: object) -> None:
        ctypes.pythonapi.PyThreadState_SetAsyncExc(ctypes.c_ulong(self._thread_id), error)

    def _is_on_main_thread(self) -> bool:
        return self._thread_id == threading.main_thread().ident

    def _where_it_is(self) -> TracebackType | None:
        """Return a traceback from the engine's last frame to the line at which the thread is stuck."""
        found, innermost = None, sys._current_frames().get(self._thread_id)
        for frame, line in traceback.walk_stack(innermost) if innermost else ():
            found = TracebackType(found, frame, frame.f_lasti, line)
            if frame.f_globals.get("__package__") == __package__:
                break
        return found
