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
        found_work = bool(self._function())
        return found_work, 0 if found_work else self._seconds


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
    endpoints, count = WebhookEndpoint.objects.filter(paused=False), 0

    def without(has_it: Callable[[Any], bool]) -> list[str]:
        served = endpoints.values_list("queue", flat=True).distinct() if queues is None else queues
        return [queue for queue in served if not any(map(has_it, releases.on(queue)))]

    for digest in waiting.distinct(waiting.handed_over(), "handed_to"):
        if left := without(lambda release: release.digest == digest):  # noqa: B023
            count += waiting.take_back(digest, endpoints.filter(queue__in=left))
    for state in (Job.State.WAITING, Job.State.PAUSED):
        for name in set(waiting.distinct(Job.objects.filter(state=state), "handler")) - releases.mine.names():
            if left := without(lambda release: name in release.names()):  # noqa: B023
                count += waiting.bring_forward(name, state, endpoints.filter(queue__in=left))
    return count


def release_forgotten(position: Any) -> StepResult:
    released, position = ordering.release_forgotten(position and tuple(position))
    rest = 0 if released else 0.2 if position else config().LEASE_TIMEOUT / 2
    return StepResult(position, rest, bool(released))


def release_all_forgotten() -> bool:
    """Take steps until one has found work, or all held events have been looked at."""
    result = release_forgotten(None)
    while result.position and not result.found_work:
        result = release_forgotten(result.position)
    return result.found_work
