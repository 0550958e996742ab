"""What the inbox tells logs, metrics and traces. None of it holds a secret, a signature or a payload.

Metrics and traces are optional. The modules that import their libraries are loaded only where these are installed.
"""

from collections.abc import Iterable
from contextlib import AbstractContextManager, nullcontext
from importlib.util import find_spec
from typing import Any

from django.core.exceptions import ImproperlyConfigured

from webhook_inbox.telemetry import logs
from webhook_inbox.telemetry.reports import Gauge, RequestReport, RunReport

__all__ = ["RequestReport", "RunReport", "count_call", "handler_span", "report_request", "request_span", "scrape"]

_HAS_METRICS = bool(find_spec("prometheus_client"))
_HAS_TRACES = bool(find_spec("opentelemetry") and find_spec("opentelemetry.trace"))
_NO_SPAN = nullcontext()

if _HAS_METRICS:
    from webhook_inbox.telemetry import metrics
if _HAS_TRACES:
    from webhook_inbox.telemetry import traces


def report_request(report: RequestReport) -> None:
    logs.log_request(report)
    if _HAS_METRICS:
        metrics.count_request(report)


def count_call(handler: str, outcome: str, seconds: float, events: int = 1) -> None:
    """Count one call of a handler. That of a batch handler has many events."""
    if _HAS_METRICS:
        metrics.count_call(handler, outcome, seconds, events)


def scrape(gauges: Iterable[Gauge]) -> bytes:
    """Return what has been counted, and the gauges, in Prometheus's text format."""
    if not _HAS_METRICS:
        raise ImproperlyConfigured("Metrics need the extra django-webhook-inbox[prometheus].")
    return metrics.exposition(gauges)


def request_span(report: RequestReport) -> AbstractContextManager[None]:
    """Trace a request, and put the `traceparent` to store with its events in the report."""
    return traces.request_span(report) if _HAS_TRACES and traces.is_configured() else _NO_SPAN


def handler_span(handler: str, source: str, events: Iterable[Any]) -> AbstractContextManager[None]:
    """Trace one call of a handler, linked to the requests that brought its events."""
    return traces.handler_span(handler, source, list(events)) if _HAS_TRACES and traces.is_configured() else _NO_SPAN
