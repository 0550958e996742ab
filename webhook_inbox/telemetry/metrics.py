"""Prometheus metrics. Under PROMETHEUS_MULTIPROC_DIR, those of all processes that share the directory add up."""

import os
from collections.abc import Iterable
from functools import cache

from prometheus_client import REGISTRY, CollectorRegistry, Counter, Histogram, generate_latest
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.multiprocess import MultiProcessCollector
from prometheus_client.registry import Collector

from webhook_inbox.telemetry import sources
from webhook_inbox.telemetry.logs import log_fault
from webhook_inbox.telemetry.reports import Gauge, RequestReport
from webhook_inbox.throttle import Throttle

_STEP_BUCKETS = (0.00025, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.1, 0.25, 1, 2.5, 10)
_HANDLER_BUCKETS = (0.001, 0.005, 0.025, 0.1, 0.25, 1, 2.5, 10, 30, 60, 300)

# Each has labels, so that a process opens no file until it has something to count.
_REQUESTS = Counter("webhook_inbox_requests", "Requests, by outcome or reason for refusing.", ["source", "outcome"])
_EVENTS = Counter("webhook_inbox_events", "Authentic events: stored, or duplicate.", ["source", "outcome"])
_ANSWER = Histogram("webhook_inbox_request_seconds", "Time to answer a request.", ["source"], buckets=_STEP_BUCKETS)
_VERIFY = Histogram("webhook_inbox_verify_seconds", "Time to check a signature.", ["source"], buckets=_STEP_BUCKETS)
_PERSIST = Histogram("webhook_inbox_persist_seconds", "Time to commit events.", ["source"], buckets=_STEP_BUCKETS)
_RUNS = Counter("webhook_inbox_handler_runs", "Events that a handler ran on, by outcome.", ["handler", "outcome"])
_CALL = Histogram("webhook_inbox_handler_seconds", "Time of a handler's call.", ["handler"], buckets=_HANDLER_BUCKETS)

_complaints = Throttle(per_second=1 / 3600)


def count_request(report: RequestReport) -> None:
    source = sources.label(report.source)
    try:
        _series(_REQUESTS, source, report.outcome).inc()
        _series(_ANSWER, source).observe(report.seconds)
        if report.verify_seconds is not None:
            _series(_VERIFY, source).observe(report.verify_seconds)
        if report.persist_seconds is not None:
            _series(_PERSIST, source).observe(report.persist_seconds)
        if report.stored:
            _series(_EVENTS, source, "stored").inc(report.stored)
        if report.duplicates:
            _series(_EVENTS, source, "duplicate").inc(report.duplicates)
    except OSError as error:
        _complain(error)


def count_call(handler: str, outcome: str, seconds: float, events: int) -> None:
    try:
        _series(_RUNS, handler, outcome).inc(events)
        if seconds:  # Zero where a failure is recorded without a call, as after a crash.
            _series(_CALL, handler).observe(seconds)
    except OSError as error:
        _complain(error)


def process_registry() -> CollectorRegistry:
    """Return the registry that holds what this process has counted, and those that share its directory."""
    if "PROMETHEUS_MULTIPROC_DIR" not in os.environ:
        return REGISTRY
    registry = CollectorRegistry()
    MultiProcessCollector(registry)  # type: ignore[no-untyped-call]
    return registry


def exposition(gauges: Iterable[Gauge]) -> bytes:
    return generate_latest(process_registry()) + generate_latest(_Gauges(gauges))


class _Gauges(Collector):
    def __init__(self, gauges: Iterable[Gauge]) -> None:
        self._gauges = gauges

    def collect(self) -> Iterable[GaugeMetricFamily]:
        for gauge in self._gauges:
            family = GaugeMetricFamily(f"webhook_inbox_{gauge.name}", gauge.help, labels=gauge.labels)
            for labels, value in gauge.values.items():
                family.add_metric(labels, value)
            yield family


@cache
def _series[M: (Counter, Histogram)](metric: M, *labels: str) -> M:
    """Looking a series up costs several times as much as counting in it."""
    return metric.labels(*labels)


def _complain(error: OSError) -> None:
    """A missing directory must cost neither an answer nor a worker."""
    if _complaints.allows():
        log_fault("Metrics cannot be written to PROMETHEUS_MULTIPROC_DIR.", error)
