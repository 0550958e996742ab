"""The thread that watches a worker inside the host's code. It enforces timeouts, and keeps the worker's claim."""

import ctypes
import faulthandler
import signal
import sys
import threading
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import count
from math import inf
from time import monotonic
from types import TracebackType

from django.db import Error
from django.db.backends.base.base import BaseDatabaseWrapper

from webhook_inbox.conf import config
from webhook_inbox.models import Job, Status
from webhook_inbox.models.event import Hold
from webhook_inbox.processing import waking
from webhook_inbox.processing.errors import HandlerTimeout
from webhook_inbox.processing.plan import ClaimedEvent
from webhook_inbox.processing.registry import registry
from webhook_inbox.storage import claims, ordering, sessions, sql
from webhook_inbox.storage.claims import Claim, ClaimLost
from webhook_inbox.telemetry.logs import log_fault, logger

MAX_HOLD_SECONDS = 0.4  # For which a batch may keep events waiting.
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


class ClaimKeeper:
    """Renews a claim's lease, and while a handler is slow, gives back the waiting events for others to run."""

    _probed_at, _has_second_connection = -inf, True  # For the whole process.

    def __init__(self, claim: Claim, *, has_rivals: bool) -> None:
        self.events: list[ClaimedEvent] = []
        self.label = sessions.Label(claim.token)
        self._claim = claim
        self._has_rivals = has_rivals
        self._is_postgresql = sql.is_postgresql()
        self._lock = threading.Lock()
        self._active: Sequence[ClaimedEvent] = ()
        self._suspects: list[int] = []
        self._lease = config().LEASE_TIMEOUT
        self._leased_until = monotonic() + self._lease if has_rivals else inf
        self._give_back_at, self._renew_at = inf, self._leased_until - self._lease * 2 / 3

    def load(self) -> None:
        events, jobs = claims.load(self._claim)
        jobs_of: dict[int, dict[str, Job]] = {}
        for job in jobs:
            jobs_of.setdefault(job.event_id, {})[job.handler] = job
        latest: dict[ordering.Object, ClaimedEvent] = {}
        for event in events:
            each = ClaimedEvent(event, self._claim.endpoints[event.endpoint_id], jobs_of.get(event.id, {}))
            self.events.append(each)
            if each.is_ordered:
                key = event.endpoint_id, event.object_id
                each.predecessor, latest[key] = latest.get(key), each
        if self._has_rivals and self._is_postgresql and monotonic() > self._probed_at + self._lease / 3:
            self._probe()

    def activate(self, events: Sequence[ClaimedEvent], seconds: float) -> list[ClaimedEvent]:
        """Return those of the events that are still held, for a run of up to so many seconds."""
        if (now := monotonic()) > self._leased_until:
            raise ClaimLost  # As after a freeze. Going on would repeat effects outside the database.
        if not self._has_second_connection and self._has_rivals and now + seconds > self._renew_at:
            self._renew(seconds + self._lease)  # Nobody will be able to during the run.
        with self._lock:
            self._active = active = [each for each in events if each.is_held]
            if self._has_rivals and self._is_postgresql:  # SQLite's write lock may be the slow handler's.
                self._give_back_at = now + MAX_HOLD_SECONDS
        return active

    def due_task(self) -> Callable[[], object] | None:
        if (now := monotonic()) >= self._renew_at:
            self._renew_at = now + self._lease / 6  # In case it fails.
            return lambda: self._renew(self._lease)
        if now >= self._give_back_at and len(self.events) > 1 and self._has_second_connection:
            return self.give_back_waiting
        return None

    def give_back_waiting(self) -> None:
        with self._lock:
            self._give_back_at, active = inf, set(self._active)
            others = [each for each in self.events if each not in active]
            waiting = [each for each in others if each.is_held]
            for each in waiting:
                each.is_held = False
        if self._give_back(waiting, others, wait=False) or waiting:
            waking.wake_all(self._claim.queues)

    def suspect_the_active(self) -> None:
        self._suspects = [each.event.id for each in self._active]

    def close(self) -> None:
        """Give back whatever is unfinished, and let the successors of ordered events go."""
        self.label.take_off()
        claims.suspect(self._claim, self._suspects)
        if not self.events:
            claims.give_back(self._claim, self._claim.ids)
        self._give_back([each for each in self.events if each.status == Status.PROCESSING], self.events, wait=True)

    def _give_back(self, events: list[ClaimedEvent], ahead: list[ClaimedEvent], *, wait: bool) -> int:
        behind = {each.event.id for each in events if not each.is_next_of_its_object()}
        claims.give_back(self._claim, behind, wait=wait, hold=Hold.ORDER)
        claims.give_back(self._claim, {each.event.id for each in events} - behind, wait=wait)
        return ordering.release_successors([each.event for each in ahead if each.is_ordered])

    def _renew(self, seconds: float) -> None:
        until = monotonic() + seconds
        claims.renew(self._claim, seconds)
        self._leased_until, self._renew_at = until, until - self._lease * 2 / 3

    @classmethod
    def _probe(cls) -> None:
        def connect() -> None:
            with suppress(Error):
                answers.append(sql.now())

        answers: list[float] = []
        in_background(connect, "The worker could not try a second connection.").join(2)
        if cls._has_second_connection and not answers:
            logger.warning("The database refuses a second connection, so this worker's leases cover a whole timeout.")
        cls._probed_at, cls._has_second_connection = monotonic(), bool(answers)


def in_background(function: Callable[[], object], trouble: str) -> threading.Thread:
    """Call it in a new thread, on a connection of its own, and log this trouble if it fails."""

    def call() -> None:
        try:
            with sessions.own_connection():
                function()
        except Exception as error:
            log_fault(trouble, error)

    thread = threading.Thread(target=call, name="webhook-inbox-helper", daemon=True)
    thread.start()
    return thread
