"""Recording a run that went wrong, and deciding what follows."""

import sysconfig
import time
import traceback
from collections.abc import Sequence
from pathlib import Path
from types import FrameType, TracebackType

from django.db.backends.base.base import BaseDatabaseWrapper
from django.db.models import F

from webhook_inbox.conf import config
from webhook_inbox.exceptions import PermanentError, RetryLater
from webhook_inbox.models import Attempt, InboxEvent, database
from webhook_inbox.processing import marks
from webhook_inbox.processing.claims import Claim
from webhook_inbox.processing.handlers import registry
from webhook_inbox.processing.jobs import Job
from webhook_inbox.processing.progress import Retry
from webhook_inbox.providers import formats
from webhook_inbox.telemetry import RunReport, count_call, logs
from webhook_inbox.text import digest, excerpt

_LIBRARIES = (*(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")), str(Path(__file__).parents[1]))


def record_failure(
    connection: BaseDatabaseWrapper, claim: Claim, job: Job, name: str, error: BaseException, seconds: float = 0
) -> BaseException | None:
    """Schedule the handler's next attempt, or fail it. Return the error, unless it only asked to wait."""
    now, before = time.time(), job.progress.retries.get(name, Retry())
    if isinstance(error, RetryLater) and before.has_waited_too_long(now):
        error = PermanentError("The handler has raised RetryLater for three days.").with_traceback(error.__traceback__)
    handler = registry.handlers.get(name)
    retry = before.after(error, now, (handler and handler.max_attempts) or config().MAX_ATTEMPTS)
    outcome = "deferred" if isinstance(error, RetryLater) else "failed" if retry.has_failed else "retrying"
    mark = marks.mark(job, job.progress.with_retry(name, retry), [each for each in job.pending if each.name != name])
    with database.atomic():
        marks.write(connection, claim, [mark])
        if outcome != "deferred":
            marks.close_attempts([job.pk], [name])
            since = database.as_datetime(retry.failing_since or now)
            _add_attempt(
                job, name, error, outcome=outcome, number=retry.attempts, duration=seconds, failing_since=since
            )
    report([job], name, outcome, seconds, error, attempt=retry.attempts)
    marks.committed([mark])
    return None if outcome == "deferred" else error


def record_hook_failure(jobs: Sequence[Job], name: str, error: BaseException) -> None:
    for job in jobs:
        with database.atomic():
            InboxEvent.objects.filter(pk=job.pk).update(step=F("step"))  # Keeps an erasure before this or after it.
            _add_attempt(job, name, error, outcome=Attempt.Outcome.HOOK_FAILED, number=0, duration=0, is_open=False)
    report(jobs, name, "hook_failed", 0, error)


def report(
    jobs: Sequence[Job],
    name: str,
    outcome: str,
    seconds: float,
    error: BaseException | None = None,
    attempt: int | None = None,
) -> None:
    """Tell of one call that did not simply succeed, under the first of its events."""
    count_call(name, outcome, seconds)
    run = _run_report(jobs[0], name, outcome, seconds)
    run.error, run.read_payloads = error, lambda: [_payload(job) for job in jobs]
    run.attempt = run.attempt if attempt is None else attempt
    logs.log_run(run)


def report_success(written: Sequence[marks.Mark], name: str, seconds: float) -> None:
    outcome = written[0].progress.done[name]
    count_call(name, outcome, seconds, len(written))
    if logs.logs_successes():
        for mark in written:
            logs.log_run(_run_report(mark.job, name, outcome, seconds / len(written)))


def _run_report(job: Job, name: str, outcome: str, seconds: float) -> RunReport:
    attempt = job.progress.retries[name].attempts + 1 if name in job.progress.retries else 1
    event_id, request_id, event_type = (job.fields[field] for field in ("event_id", "request_id", "event_type"))
    return RunReport(name, job.source, event_id, job.pk, request_id, attempt, outcome, seconds, event_type=event_type)


def _payload(job: Job) -> object:
    body = bytes(job.fields["body"])
    try:
        return formats.parse(body, job.fields["body_format"])
    except formats.UNREADABLE:
        return formats.parse(body, formats.TEXT)


def _add_attempt(job: Job, name: str, error: BaseException, **fields: object) -> None:
    kind, location = excerpt(type(error).__qualname__, 255), excerpt(_location(error), 255)
    attempt = Attempt(
        event_id=job.pk,
        handler=name,
        error_type=kind,
        location=location,
        group=digest(name, kind, location)[:12],
        **fields,
    )
    # An error may quote the payload, which must not come back if it was erased during the run.
    if InboxEvent.objects.filter(pk=job.pk, cleared="").exists():
        described = traceback.TracebackException(type(error), error, _from_the_handler(error.__traceback__))
        attempt.error = excerpt(str(described), 2000)
        attempt.traceback = excerpt("".join(excerpt(part, 4000) for part in described.format()), 50_000)
    attempt.save()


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
