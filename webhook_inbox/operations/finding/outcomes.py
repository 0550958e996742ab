"""What each handler has made of one event."""

from dataclasses import dataclass
from datetime import datetime

from django.db.models import TextChoices
from django.utils.translation import gettext_lazy as _

from webhook_inbox.models import Attempt, InboxEvent, Job, PausedHandler, Status, database
from webhook_inbox.models.event import UNFINISHED
from webhook_inbox.processing.plan import SKIPPED, Progress, Route
from webhook_inbox.processing.registry import registry

ATTEMPTS_SHOWN = 100


class HandlerState(TextChoices):
    DONE = "done", _("Done")
    SKIPPED = "skipped", _("Skipped: its key was used before")
    WAITING = "waiting", _("Waiting")
    PAUSED = "paused", _("Paused")
    DEFERRED = "deferred", _("Asked to wait")
    RETRYING = "retrying", _("Retrying")
    FAILED = "failed", _("Failed")
    NOT_RUN = "not_run", _("Not run")  # It matches, but the event had finished without it.


@dataclass(frozen=True)
class HandlerOutcome:
    handler: str
    state: HandlerState
    attempts: list[Attempt]  # The runs that went wrong, newest first. Their texts may quote the payload.
    next_retry: datetime | None
    times_forced: int


def handler_outcomes(event: InboxEvent) -> list[HandlerOutcome]:
    """Cover the handlers that match the event now, in their order, and then any others that have run on it."""
    progress = Progress(event.done or {}, event.forced or {}, {job.handler: job for job in event.jobs.order_by("pk")})
    attempts = list(event.attempts.order_by("-pk")[:ATTEMPTS_SHOWN])
    matching = [each.name for each in registry.matching(event.source, event.event_type)]
    names = dict.fromkeys([*matching, *progress.done, *progress.jobs, *(each.handler for each in attempts)])
    paused = set(PausedHandler.objects.values_list("name", flat=True))
    if event.replayed_from:
        route = Route.of(event.source, event.event_type, release := registry.release(), [release])
        progress = progress.replayed(event.pk, route, event.replay.forced_handler if event.replay else "")
    outcomes = []
    for name in names:
        is_expected = name in matching and event.status in UNFINISHED
        state = _state(progress, name, is_expected=is_expected, is_paused=name in paused or event.endpoint.paused)
        own_attempts = [each for each in attempts if each.handler == name]
        next_retry = _next_retry(event, progress.jobs.get(name, Job()), state)
        outcomes.append(HandlerOutcome(name, state, own_attempts, next_retry, (event.forced or {}).get(name, 0)))
    return outcomes


def _state(progress: Progress, name: str, *, is_expected: bool, is_paused: bool) -> HandlerState:
    if name in progress.done:
        return HandlerState.SKIPPED if progress.done[name] == SKIPPED else HandlerState.DONE
    job = progress.jobs.get(name, Job())
    if job.has_failed:
        return HandlerState.FAILED
    if not (is_expected or job.due):
        return HandlerState.NOT_RUN
    if is_paused:
        return HandlerState.PAUSED
    if job.attempts:
        return HandlerState.RETRYING
    return HandlerState.DEFERRED if job.deferred_since else HandlerState.WAITING


def _next_retry(event: InboxEvent, job: Job, state: HandlerState) -> datetime | None:
    if state in (HandlerState.RETRYING, HandlerState.DEFERRED) and job.due:
        return database.as_datetime(job.due)
    return event.next_attempt_at if state == HandlerState.WAITING and event.status == Status.RETRYING else None
