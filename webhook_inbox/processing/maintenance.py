"""What workers do between batches: finding the work that no wake-up announces."""

from collections.abc import Callable, Collection
from math import inf
from time import monotonic
from typing import Any, NamedTuple

from django.db import Error

from webhook_inbox.conf import config
from webhook_inbox.models import Job, PausedHandler, WebhookEndpoint
from webhook_inbox.processing.releases import LiveReleases
from webhook_inbox.storage import claims, ordering, waiting, workers
from webhook_inbox.telemetry.logs import log_fault, logger

_MAX_SECONDS_AFTER_FAULT = 60


class PeriodicTask:
    """Runs in each worker once in so many seconds, and again at once if its true result says that it found work."""

    def __init__(self, seconds: float, function: Callable[[], object]) -> None:
        self._seconds = seconds
        self._function = function
        self._due = -inf

    def run_if_due(self) -> bool:
        if monotonic() < self._due:
            return False
        self._due = monotonic() + min(self._seconds, _MAX_SECONDS_AFTER_FAULT)
        try:
            found_work, rest = self._run()
        except Error:
            raise  # The caller has the connection to mend.
        except Exception as error:
            log_fault("A periodic task of the worker failed, and will be tried again.", error)
            return False
        self._due = monotonic() + rest
        return found_work

    def _run(self) -> tuple[bool, float]:
        began = monotonic()
        if self._function():
            return True, 0
        return False, max(self._seconds, 20 * (monotonic() - began))  # Looking in vain must not fill the time.


class StepResult(NamedTuple):
    position: Any  # From where the next step goes on, in whichever worker.
    rest: float  # Seconds until then.
    found_work: bool = False


class SharedTask(PeriodicTask):
    """Runs one bounded step at a time, in one worker. Its schedule and its position outlive the process."""

    def __init__(self, name: str, step: Callable[[Any], StepResult]) -> None:
        super().__init__(_MAX_SECONDS_AFTER_FAULT, lambda: None)
        self._name = name
        self._step = step

    def _run(self) -> tuple[bool, float]:
        task, wait = workers.take_upkeep(self._name)
        if task is None:
            return False, wait
        result = self._step(task.position)
        workers.finish_upkeep(task, result.position, result.rest)
        return result.found_work, result.rest


def rescue() -> int:
    if rescued := claims.rescue():
        logger.warning("%d events were taken back from a worker that died or stopped responding.", rescued)
    return rescued


def resume_handlers() -> int:
    """Go on with the events of handlers that are no longer paused."""
    names = waiting.distinct(Job.objects.filter(state=Job.State.PAUSED), "handler")
    return sum(waiting.resume(name) for name in names if not PausedHandler.objects.filter(name=name).exists())


def follow_releases(queues: Collection[str] | None, releases: LiveReleases) -> int:
    """Make ready the events that wait for a release that has ended, or for a handler that no live release has."""
    awaited_releases = set(waiting.distinct(waiting.handed_over(), "handed_to"))
    states = (Job.State.WAITING, Job.State.PAUSED)
    awaited = {
        (name, state) for state in states for name in waiting.distinct(Job.objects.filter(state=state), "handler")
    }
    missing, count = {(name, state) for name, state in awaited if name not in releases.mine.names()}, 0
    if (awaited_releases or missing) and queues is None:
        queues = set(WebhookEndpoint.objects.values_list("queue", flat=True))
    for queue in queues or ():
        live, endpoints = releases.on(queue), WebhookEndpoint.objects.filter(queue=queue)
        count += sum(
            waiting.take_back(digest, endpoints) for digest in awaited_releases - {each.digest for each in live}
        )
        for name, state in missing:
            if not any(name in each.names() for each in live):
                unpaused = set(endpoints.filter(paused=False).values_list("pk", flat=True))
                count += waiting.bring_forward(name, state, unpaused)
    return count


def release_forgotten(position: Any, seconds: float = 0.05) -> StepResult:
    """Look through the held events until some are released, all have been seen, or the time is up."""
    deadline = monotonic() + seconds
    while True:
        released, position = ordering.release_forgotten(position and tuple(position))
        if released or not position or monotonic() >= deadline:
            return StepResult(
                position, 0 if released else 1 if position else config().LEASE_TIMEOUT / 2, bool(released)
            )
