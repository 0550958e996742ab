"""The worker loop, which Celery's task, `webhooks work` and `testing.drain` share."""

import time
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from math import inf
from time import monotonic

from webhook_inbox.conf import config
from webhook_inbox.models import WebhookEndpoint
from webhook_inbox.models.declared import sync_endpoints, sync_sources
from webhook_inbox.processing import maintenance, waking
from webhook_inbox.processing.batch import Batch
from webhook_inbox.processing.leases import MAX_HOLD_SECONDS
from webhook_inbox.processing.maintenance import PeriodicTask
from webhook_inbox.processing.registry import registry
from webhook_inbox.processing.releases import LiveReleases, Presence
from webhook_inbox.processing.watchdog import Watchdog
from webhook_inbox.storage import claims, waiting, workers
from webhook_inbox.storage.claims import Claim, ClaimLost, Taken

USUAL_SIZE = 500
_FIRST_ORDERED_SIZE = 20  # Until the pace is known, since giving back an object's line costs two writes an event.


class Worker:
    """Without a `presence` it takes no part in deploys, and without rivals it runs all that it claims."""

    def __init__(
        self,
        queues: Collection[str] | None = None,
        *,
        presence: Presence | None = None,
        is_stopping: Callable[[], bool] = lambda: False,
        on_stuck: Callable[[], object] | None = None,
        upkeep: Sequence[PeriodicTask] = (),
        has_rivals: bool = True,
    ) -> None:
        self.first_error: BaseException | None = None  # Kept only without rivals, for a test to raise.
        self._queues = queues
        self._presence = presence
        self._is_stopping = is_stopping
        self._has_rivals = has_rivals
        self._watchdog = Watchdog(on_stuck)
        self._open_to_all = RoundRobin(queues, "", has_rivals)
        self._handed_over = RoundRobin(queues, registry.release().digest, has_rivals)
        self._has_begun = False
        self._unclosed: list[Batch] = []
        # A little short of the interval, so that a wake-up which comes at that pace never finds the sweep not yet due.
        sweep = config().SWEEP_INTERVAL * 0.9
        self._tasks = [
            PeriodicTask(MAX_HOLD_SECONDS, waiting.promote),
            PeriodicTask(min(sweep, config().LEASE_TIMEOUT / 4), maintenance.rescue),
            PeriodicTask(sweep, maintenance.resume_handlers),
            PeriodicTask(sweep, lambda: maintenance.follow_releases(queues, self._releases())),
            *upkeep,
        ]

    @property
    def is_abandoned(self) -> bool:
        return self._watchdog.is_abandoned

    def work(self, seconds: float = inf) -> bool:
        """Run events until none is due, and return False; or until the time is up or a stop is asked for."""
        deadline, has_run = monotonic() + seconds, False
        self._close_batches()  # Those that the database's absence left open, sooner than their leases would end.
        if self._presence and not self._has_begun:
            if self._releases().is_latest(""):  # A recycled process of the old code must not undo the new settings.
                sync_endpoints()
            self._open_to_all.after = workers.position_of(self._open_to_all.name) or 0
            self._has_begun = True
        while not self._is_stopping():
            found_some = self._take_a_turn(self._open_to_all) | self._take_a_turn(self._handed_over)
            has_run |= found_some
            found_more = [task.run_if_due() for task in self._tasks]
            if not (found_some or any(found_more) or waiting.promote() or (has_run and maintenance.resume_handlers())):
                return False
            if monotonic() >= deadline:
                break
        if self._presence:  # So that a process which is recycled after each turn does not begin anew each time.
            workers.save_position(self._open_to_all.name, self._open_to_all.after)
        return True

    def next_due(self) -> float | None:
        """Return when to look again without being woken, which may be for the sake of another release's workers."""
        digests = waiting.distinct(waiting.handed_over(), "handed_to")
        if any(claims.ready_endpoints(self._queues, digest, after=0, floor=0, most=1) for digest in digests):
            return time.time() + 0.25
        return waiting.next_due()

    def _take_a_turn(self, turns: RoundRobin) -> bool:
        most = max([USUAL_SIZE, *(each.size or 0 for each in registry.handlers.values())])
        if self._is_stopping() or not (taken := turns.take(most)):
            return False
        if claim := taken.claim:
            if self._has_rivals and turns.left_some:
                waking.wake_all(claim.queues)
            batch = self._run(claim)
            if self._has_rivals:
                turns.note_turn(batch, claim, most)
            elif self.first_error is None:
                self.first_error = batch.first_error
        return True

    def _run(self, claim: Claim) -> Batch:
        batch = Batch(claim, self._watchdog, has_rivals=self._has_rivals, is_stopping=self._is_stopping)
        self._unclosed.append(batch)
        try:
            with self._watchdog.watching(batch.keeper):
                releases = self._releases()  # After the claim, so that it has every release that was live before.
                if self._presence:
                    latest_on = set(filter(releases.is_latest, claim.queues))
                    sync_sources(each for each in claim.endpoints.values() if each.queue in latest_on)
                batch.plan(releases)
                batch.run()
        except ClaimLost:
            pass
        except Exception:
            batch.keeper.suspect_the_active()
            raise
        finally:
            if not self.is_abandoned:
                self._close_batches()
        return batch

    def _releases(self) -> LiveReleases:
        return self._presence.releases() if self._presence else LiveReleases()

    def _close_batches(self) -> None:
        while self._unclosed:
            self._unclosed[-1].keeper.close()
            self._unclosed.pop()


class RoundRobin:
    """Claims from the endpoints in turn, so that one's backlog does not starve another.

    While an old snapshot is open elsewhere, the index keeps an entry for each event that was ever ready. So a busy
    worker mostly searches from the lowest id of its last round, and from the start only for a small part of its time.
    """

    def __init__(self, queues: Collection[str] | None, handed_to: str, starts_small: bool) -> None:
        self.name = f"turn {'*' if queues is None else sorted(queues)}"[:255]
        self._handed_to = handed_to
        self.after = 0  # The id of the endpoint whose turn was last.
        self.left_some = False
        self._starts_small = starts_small
        self._queues = queues  # None is every queue.
        self._sizes: dict[int, int] = {}  # By endpoint, so that a slow one slows no other.
        self._has_only_held = False
        self._floor, self._floor_expires = 0, -inf
        self._lowest_ids: list[int] = []  # Of each claim of this round.

    def take(self, most: int) -> Taken | None:
        if self.after and (taken := self._take_onward(most)):
            return taken
        # A floor lasts for a whole round, so that a round without one gives every endpoint's older events a turn.
        self._floor = min(self._lowest_ids, default=0) if monotonic() < self._floor_expires else 0
        self.after, self._lowest_ids = 0, []
        if (taken := self._take_onward(most)) or not self._floor:
            return taken
        self._floor = 0
        return self._take_onward(most)

    def note_turn(self, batch: Batch, claim: Claim, most: int) -> None:
        """Learn how many events to take next time, and go on with the first endpoint whose events only waited."""
        served = Counter(each.event.endpoint_id for each in batch.keeper.events if each.has_changed)
        pace = batch.events_run / batch.seconds if batch.seconds else inf
        size = max(1, int(min(most, pace * MAX_HOLD_SECONDS * 0.75)))
        for pk, endpoint in claim.endpoints.items():
            # A retry sends back the whole line behind it, so for ordered events the size follows how far lines get.
            if endpoint.ordered and served.total() < len(claim.ids):
                self._sizes[pk] = min(size, 2 * served.total() + 2)
            elif endpoint.ordered:
                self._sizes[pk] = min(size, max(self._sizes.get(pk, 0), 4 * served.total()))
            elif pk in served or pk not in self._sizes:
                self._sizes[pk] = size
        if passed_over := [pk for pk in sorted(claim.endpoints)[1:] if pk not in served]:
            self.after = passed_over[0] - 1

    def _take_onward(self, most: int) -> Taken | None:
        after, began = self.after, monotonic()
        # One endpoint more than can be served tells whether the round ends with this claim.
        ids = claims.ready_endpoints(self._queues, self._handed_to, after=after, floor=self._floor, most=most + 1)
        if not (after or self._floor):
            self._floor_expires = monotonic() + min(max(200 * (monotonic() - began), 0.25), 5)
        if not ids:
            return None
        size = self._sizes.get(ids[0]) or (_FIRST_ORDERED_SIZE if self._starts_small and _is_ordered(ids[0]) else most)
        look_at = most if self._has_only_held else size
        if taken := claims.claim(ids, self._handed_to, floor=self._floor, look_at=look_at, most=size):
            self.after = taken.last_endpoint if taken.last_endpoint < ids[-1] else 0
            self.left_some = taken.looked_at >= size or bool(after or self.after)
            self._has_only_held = taken.claim is None
            self._lowest_ids.append(taken.lowest_id)
        return taken


def _is_ordered(endpoint_id: int) -> bool:
    return WebhookEndpoint.objects.filter(pk=endpoint_id, ordered=True).exists()
