"""A worker's hold on the events of one claim: the part that it shares with the watchdog's thread."""

import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from math import inf
from time import monotonic

from django.db import Error

from webhook_inbox.conf import config
from webhook_inbox.models import Job, Status
from webhook_inbox.models.event import Hold
from webhook_inbox.processing import waking
from webhook_inbox.processing.plan import ClaimedEvent
from webhook_inbox.storage import claims, ordering, sessions, sql
from webhook_inbox.storage.claims import Claim, ClaimLost
from webhook_inbox.storage.sessions import in_background
from webhook_inbox.telemetry.logs import logger

MAX_HOLD_SECONDS = 0.4  # For which a batch may keep events waiting.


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
