"""One structured record for each request and each handler run. The fields are attributes of the record."""

import logging
import traceback

from django.core.exceptions import ImproperlyConfigured
from django.db import DataError, Error

from webhook_inbox.exceptions import Refusal
from webhook_inbox.telemetry.masking import masked
from webhook_inbox.telemetry.reports import RequestReport, RunReport
from webhook_inbox.text import excerpt, printable

logger = logging.getLogger("webhook_inbox")
request_logger = logging.getLogger("webhook_inbox.requests")
run_logger = logging.getLogger("webhook_inbox.handlers")

_LEVELS = {"failed": logging.ERROR, "hook_failed": logging.ERROR, "retrying": logging.WARNING, "lost": logging.WARNING}
# The message of any other error may quote what it stumbled over: a signature, a secret or a payload.
_ABOUT_THE_SYSTEM = (Error, OSError, ImportError, ImproperlyConfigured, Refusal)


def log_request(report: RequestReport) -> None:
    if not request_logger.isEnabledFor(logging.INFO):
        return
    skew = report.timestamp_skew_seconds
    fields = {
        "request_id": report.request_id,
        "endpoint": report.endpoint,
        "source": report.source,
        "outcome": report.outcome,
        "event_id": short(report.event_id),
        "stored": report.stored,
        "duplicates": report.duplicates,
        "signature_valid": report.signature_valid,
        "matched_secret": report.matched_secret,
        "timestamp_skew_seconds": None if skew is None else round(skew, 3),
        "http_status": report.http_status,
        "ingress_latency_ms": round(report.seconds * 1000, 3),
        "enqueue_result": report.enqueue_result,
    }
    message = "%(endpoint)s: %(outcome)s (%(http_status)s) event=%(event_id)s request=%(request_id)s"
    request_logger.info(message, fields, extra=fields)


def log_run(report: RunReport) -> None:
    level = _LEVELS.get(report.outcome, logging.INFO)
    if not run_logger.isEnabledFor(level):
        return
    fields = {
        "handler": report.handler,
        "source": report.source,
        "event_id": short(report.event_id),
        "event_pk": report.event_pk,
        "request_id": report.request_id,
        "attempt": report.attempt,
        "outcome": report.outcome,
        "duration_ms": round(report.seconds * 1000, 3),
        "error_type": type(report.error).__name__ if report.error is not None else "",
    }
    message = "%(handler)s: %(outcome)s on attempt %(attempt)s event=%(event_id)s %(error_type)s"
    error = None
    if report.error is not None and level == logging.ERROR:
        error = masked(report.error, report.read_payloads(), public=f"{report.event_id} {report.event_type}")
    run_logger.log(level, message, fields, extra=fields, exc_info=error)


def logs_successes() -> bool:
    return run_logger.isEnabledFor(logging.INFO)


def log_fault(what: str, error: BaseException) -> None:
    """Log a fault of ours."""
    is_quotable = isinstance(error, _ABOUT_THE_SYSTEM) and not isinstance(error, DataError)
    # A database's further lines quote the statement and the row.
    summary = ": " + short(str(error).partition("\n")[0]) if is_quotable else ""
    logger.error("%s\n%s%s", what, _frames(error), summary)


def _frames(error: BaseException) -> str:
    """Return a traceback without messages. With `exc_info`, mails and error trackers would get those and the locals."""
    errors = [error.__cause__, error] if error.__cause__ else [error]
    return "\n".join("".join(traceback.format_tb(each.__traceback__)) + type(each).__name__ for each in errors)


def short(text: str) -> str:
    return printable(excerpt(text, 200))
