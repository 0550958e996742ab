"""What is to be done with a claimed event, and in which state each run leaves it."""

import json
import time
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Self

from webhook_inbox.models import Job, Status, WebhookEndpoint
from webhook_inbox.models.event import FINISHED, Hold
from webhook_inbox.models.validation import OUTBOX
from webhook_inbox.processing.errors import BlockedHandler, EventErased, UnknownHandler, WorkerDied
from webhook_inbox.processing.registry import Handler, Release, registry
from webhook_inbox.storage.claims import FIRST_STEP, EventRow
from webhook_inbox.storage.outcomes import Change

DONE, SKIPPED = "done", "skipped"


class Route(NamedTuple):
    """Which of the live releases on a queue handle the events of one source and type."""

    handlers: Sequence[Handler]  # This worker's, in the order of their registration.
    owner: Release | None  # The release that such an event goes to, unless it is this worker's.
    wanted: Collection[str]  # The owner's matching handlers.
    known: Collection[str]  # All of the owner's handlers.
    homes: Mapping[str, str]  # For each matching handler of any release, the digest of the latest that has it.
    anywhere: Collection[str]  # All handlers of all of them.

    @classmethod
    def of(cls, source: str, event_type: str, mine: Release, live: Sequence[Release]) -> Self:
        """Take the live releases, this worker's among them, in the order in which they became live."""
        matching = {each.digest: each.matching(source, event_type) for each in live}
        homes = {name: digest for digest, names in matching.items() for name in names}
        owner = next((each for each in (mine, *reversed(live)) if matching[each.digest] == homes.keys()), live[-1])
        if matching[owner.digest] == matching[mine.digest]:
            owner = mine
        anywhere = {name for each in live for name in each.names()}
        handlers, wanted = registry.matching(source, event_type), sorted(matching[owner.digest])
        return cls(handlers, None if owner is mine else owner, wanted, owner.names(), homes, anywhere)


class Progress(NamedTuple):
    """How far each handler has come with one event, by name."""

    done: Mapping[str, str]  # DONE or SKIPPED.
    forced: Mapping[str, int]
    jobs: Mapping[str, Job]
    pending: Sequence[Handler] = ()  # Yet to run under this claim, in order.

    def with_done(self, handler: Handler, mark: str) -> Progress:
        jobs = self.jobs
        if handler.name in jobs:
            jobs = {name: job for name, job in jobs.items() if name != handler.name}
        return Progress({**self.done, handler.name: mark}, self.forced, jobs, self.pending[1:])

    def with_job(self, job: Job) -> Progress:
        pending = [each for each in self.pending if each.name != job.handler]
        return Progress(self.done, self.forced, {**self.jobs, job.handler: job}, pending)

    def replayed(self, event_id: int, route: Route, forced_handler: str) -> Progress:
        """Give the handlers that are not done a fresh set of attempts, and undo the done mark of a forced one."""
        done, forced = dict(self.done), dict(self.forced)
        jobs = {name: job for name, job in self.jobs.items() if job.state != Job.State.BLOCKED}
        if forced_handler in route.homes:
            done.pop(forced_handler, None)
            forced[forced_handler] = forced.get(forced_handler, 0) + 1
            jobs.setdefault(forced_handler, Job(event_id=event_id, handler=forced_handler))
        # A missing handler is let go, unless it may live on under a new name: then it must go on blocking that one.
        has_new = any(name not in done and name not in jobs for name in route.wanted)
        fresh = {"state": Job.State.WAITING, "due": 0, "attempts": 0, "deferred_since": None}
        jobs = {
            name: job.changed(**fresh)
            for name, job in jobs.items()
            if name in route.homes or (has_new and name not in route.known)
        }
        return Progress(done, forced, jobs)


@dataclass(eq=False, slots=True)
class ClaimedEvent:
    """An event as its worker holds it."""

    event: EventRow
    endpoint: WebhookEndpoint
    stored_jobs: Mapping[str, Job]
    progress: Progress = field(init=False)
    step: int = FIRST_STEP
    status: str = Status.PROCESSING
    is_held: bool = True  # False once it is settled, given back or lost.
    has_changed: bool = False
    has_moved_eraser: bool = False
    predecessor: ClaimedEvent | None = None  # The event before it, of the same object and claim.

    def __post_init__(self) -> None:
        done, forced = self.event.done, self.event.forced
        self.progress = Progress(
            json.loads(done) if done else {}, json.loads(forced) if forced else {}, self.stored_jobs
        )

    @property
    def source(self) -> str:
        return self.endpoint.source if self.event.emitted_by is None else OUTBOX

    @property
    def is_ordered(self) -> bool:
        return bool(self.event.object_id) and self.endpoint.ordered

    def plan(
        self, route: Route, paused: set[str], forced_handler: str, now: float
    ) -> tuple[str, dict[str, BaseException]]:
        """Work out the handlers to run here.

        Return the release to hand the event to instead, if any, and the handlers that fail without a run.
        """
        event, progress = self.event, self.progress
        has_past = progress.done or progress.jobs or progress.forced or event.running or event.replayed_from
        if not (has_past or event.cleared or route.owner) and paused.isdisjoint(route.wanted):
            self.progress = Progress(progress.done, progress.forced, progress.jobs, route.handlers)
            return "", {}
        if event.replayed_from:
            progress = progress.replayed(event.id, route, forced_handler)
        # A worker that starts before `migrate` has ended can finish a handler whose job is made afterwards.
        jobs = {name: job for name, job in progress.jobs.items() if job.has_failed or name not in progress.done}
        if event.running and event.running not in progress.done:  # It may have had effects, so it is not new.
            jobs.setdefault(event.running, Job(event_id=event.id, handler=event.running))
        new = [name for name in route.wanted if name not in progress.done and name not in jobs]
        failures = dict(self._failures(progress.done, jobs, new, route))
        if event.replayed_from and forced_handler and not (forced_handler in route.anywhere or forced_handler in jobs):
            failures[forced_handler] = BlockedHandler(f"No live worker has the forced handler {forced_handler!r}.")
        new = [name for name in new if name not in failures]
        if new and route.owner and not failures:
            return route.owner.digest, {}

        if route.owner:  # It is due again at once, and then goes to its owner.
            jobs.update({name: Job(event_id=event.id, handler=name) for name in new})
        jobs.update({name: Job(event_id=event.id, handler=name) for name in new if name in paused})
        for name, job in jobs.items():
            if not job.has_failed and job.state != (state := Job.State.PAUSED if name in paused else Job.State.WAITING):
                jobs[name] = job.changed(state=state)
        now = max(now, event.due or 0)  # Whoever made the event ready may have a clock that is ahead of ours.
        due = {name for name, job in jobs.items() if job.state == Job.State.WAITING and (job.due or 0) <= now}
        due = due.union(name for name in new if name not in jobs) - failures.keys()
        pending = [each for each in route.handlers if each.name in due]
        if due and not (pending or failures):
            return route.homes[min(due)], {}
        self.progress = Progress(progress.done, progress.forced, jobs, pending)
        return "", failures

    def _failures(
        self, done: Collection[str], jobs: Mapping[str, Job], new: list[str], route: Route
    ) -> Iterator[tuple[str, BaseException]]:
        unfinished = [name for name, job in jobs.items() if not job.has_failed]
        if self.event.cleared:  # By one of its own handlers, since any other erasure ends the event.
            yield from ((name, EventErased()) for name in (*unfinished, *new))
            return
        if self.event.running in unfinished and self.event.running in route.homes:
            yield self.event.running, WorkerDied()
        tried = [name for name, job in jobs.items() if job.state != Job.State.BLOCKED]
        advice = "Replay the event to go on without it."
        if new and (missing := [name for name in (*done, *tried) if name not in route.known]):
            advice = (
                f"It has state of {_listed(missing)}, which the new code lacks, so {_listed(new)} did not start. "
                "If a handler was moved, give it the old name with name= and replay. If not, force a replay."
            )
            yield from ((name, BlockedHandler(f"The handler {name!r} is new to the event. {advice}")) for name in new)
        for name in unfinished:
            if name not in route.homes:
                yield name, UnknownHandler(f"The event waits for {name!r}, which no live worker has for it. {advice}")

    def change(self, progress: Progress, running: str = "") -> Change:
        """Return the state that says this of the event."""
        event, jobs = self.event, progress.jobs.values()
        facts = progress.done, progress.forced, None if progress.jobs is self.stored_jobs else jobs
        if progress.pending:
            return Change(event.id, self.step, Status.PROCESSING, *facts, event.due, "", event.suspect, running)
        if not jobs:
            is_plain = not (progress.forced or event.suspect or event.running or event.replayed_from)
            status = Status.PROCESSED if progress.done else Status.IGNORED
            return Change(event.id, self.step, status, *facts, is_plain=is_plain)
        if all(job.has_failed for job in jobs):
            status = Status.FAILED
        else:
            has_begun = progress.done or any(job.failing_since or job.deferred_since for job in jobs)
            status = Status.RETRYING if has_begun else Status.RECEIVED
        dues = [job.due or time.time() for job in jobs if job.state == Job.State.WAITING]
        hold = Hold.HANDLER if any(job.state == Job.State.PAUSED for job in jobs) else ""
        suspect = any(job.runs_alone for job in jobs)
        return Change(event.id, self.step, status, *facts, min(dues, default=None), hold, suspect)

    def advance(self, progress: Progress, change: Change) -> None:
        """Take on a state that is committed."""
        self.progress, self.stored_jobs, self.status = progress, progress.jobs, change.status
        self.step, self.has_changed = self.step + 1, True
        self.is_held = self.is_held and change.status == Status.PROCESSING

    def move_eraser_to_the_end(self) -> None:
        eraser, *others = self.progress.pending
        self.progress, self.has_moved_eraser = self.progress._replace(pending=[*others, eraser]), True

    def is_next_of_its_object(self) -> bool:
        while self.predecessor is not None and self.predecessor.status in FINISHED:
            self.predecessor = self.predecessor.predecessor
        return self.predecessor is None


def _listed(names: Collection[str]) -> str:
    return ", ".join(map(repr, names))
