"""A run that went wrong: when the handler is next tried, and what staff are told."""

import random
import sysconfig
import time
import traceback
from collections.abc import Sequence
from pathlib import Path
from types import FrameType, TracebackType

from webhook_inbox.conf import config
from webhook_inbox.exceptions import PermanentError, RetryLater
from webhook_inbox.models import Attempt, Job, database
from webhook_inbox.processing.errors import BlockedHandler, WorkerDied
from webhook_inbox.processing.plan import ClaimedEvent
from webhook_inbox.processing.registry import registry
from webhook_inbox.providers import formats
from webhook_inbox.storage.claims import EventRow
from webhook_inbox.telemetry import RunReport, logs
from webhook_inbox.text import digest, excerpt

MAX_DEFERRAL = 3 * 86400
MIN_DEFERRAL = 0.1

_LIBRARIES = (*(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")), str(Path(__file__).parents[1]))


def after_error(claimed: ClaimedEvent, name: str, error: BaseException, *, in_list: bool) -> tuple[Job, BaseException]:
    """Return the handler's job as this error leaves it, and the error that counts."""
    now, job = time.time(), claimed.progress.jobs.get(name) or Job(event_id=claimed.event.id, handler=name)
    if isinstance(error, RetryLater):
        since = job.deferred_since or now
        if now < since + MAX_DEFERRAL:
            due = min(now + max(error.after, MIN_DEFERRAL), since + MAX_DEFERRAL)
            return job.changed(due=due, deferred_since=since), error
        error = PermanentError("The handler has raised RetryLater for three days.").with_traceback(error.__traceback__)
    handler = registry.handlers.get(name)
    max_attempts = (handler and handler.max_attempts) or config().MAX_ATTEMPTS
    has_died = isinstance(error, WorkerDied)
    # A first crash cannot be pinned on one event of a batch. It is counted once that event has crashed alone.
    attempts = job.attempts + (2 if has_died and not job.runs_alone and job.attempts + 1 < max_attempts else 1)
    job = job.changed(attempts=attempts, failing_since=job.failing_since or now)
    job.runs_alone = job.runs_alone or has_died or in_list
    # No event fails for good for what may have been another one's fault.
    if isinstance(error, PermanentError) or (attempts >= max_attempts and not in_list):
        job.state, job.due = Job.State.BLOCKED if isinstance(error, BlockedHandler) else Job.State.FAILED, None
    else:
        job.due = now + backoff(attempts)
    return job, error


def backoff(attempts: int) -> float:
    """Double the delay with each attempt. The jitter only shortens it, so the settings are upper bounds."""
    delay = min(config().RETRY_DELAY * 2.0 ** min(attempts - 1, 100), config().MAX_RETRY_DELAY)
    return delay * random.uniform(0.8, 1)


def attempt_of(job: Job, error: BaseException, seconds: float) -> Attempt:
    outcome = Attempt.Outcome.FAILED if job.has_failed else Attempt.Outcome.RETRYING
    since = database.as_datetime(job.failing_since or time.time())
    facts = {"outcome": outcome, "number": job.attempts, "duration": seconds, "failing_since": since}
    return _attempt(job.event_id, job.handler, error, **facts)


def attempt_of_hook(event_id: int, name: str, error: BaseException) -> Attempt:
    return _attempt(event_id, name, error, outcome=Attempt.Outcome.HOOK_FAILED, number=0, duration=0, is_open=False)


def log(
    claimed: Sequence[ClaimedEvent],
    name: str,
    outcome: str,
    seconds: float,
    error: BaseException | None = None,
    attempt: int | None = None,
) -> None:
    """Log one call, under the first of its events."""
    event, job = claimed[0].event, claimed[0].progress.jobs.get(name)
    if attempt is None:
        attempt = job.attempts + 1 if job else 1
    report = RunReport(
        name, claimed[0].source, event.event_id, event.id, event.request_id, attempt, outcome, seconds, error
    )
    report.event_type, report.read_payloads = event.event_type, lambda: [_payload(each.event) for each in claimed]
    logs.log_run(report)


def _payload(event: EventRow) -> object:
    try:
        return formats.parse(bytes(event.body), event.body_format)
    except formats.UNREADABLE:
        return formats.parse(bytes(event.body), formats.TEXT)


def _attempt(event_id: int, name: str, error: BaseException, **fields: object) -> Attempt:
    kind, location = excerpt(type(error).__qualname__, 255), excerpt(_location(error), 255)
    described = traceback.TracebackException(type(error), error, _from_the_handler(error.__traceback__))
    return Attempt(
        event_id=event_id,
        handler=name,
        error_type=kind,
        location=location,
        group=digest(name, kind, location)[:12],
        error=excerpt(str(described), 2000),
        traceback=excerpt("".join(excerpt(part, 4000) for part in described.format()), 50_000),
        **fields,
    )


def _from_the_handler(whole: TracebackType | None) -> TracebackType | None:
    """Leave out the engine's own frames on the way to the handler, unless the error arose in them."""
    rest = whole
    while rest and rest.tb_frame.f_globals.get("__package__") == __package__:
        rest = rest.tb_next
    return rest or whole


def _location(error: BaseException) -> str:
    """Name the deepest line of the host's own code, or else the deepest line."""
    frames: list[tuple[FrameType, int]] = list(traceback.walk_tb((error.__cause__ or error).__traceback__))
    frames = list(traceback.walk_tb(error.__traceback__)) + frames
    own = [entry for entry in frames if not entry[0].f_code.co_filename.startswith(_LIBRARIES)]
    if not frames:
        return ""
    frame, line = (own or frames)[-1]
    return f"{frame.f_globals.get('__name__')}.{frame.f_code.co_qualname}:{line}"
