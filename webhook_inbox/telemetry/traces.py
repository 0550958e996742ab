"""OpenTelemetry spans. An error gives its span only its type, since its message may quote the payload."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from opentelemetry import trace
from opentelemetry.context import Context
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from webhook_inbox.exceptions import RetryLater
from webhook_inbox.telemetry.logs import short
from webhook_inbox.telemetry.reports import RequestReport

_tracer = trace.get_tracer("webhook_inbox")
_w3c = TraceContextTextMapPropagator()


def is_configured() -> bool:
    return not isinstance(trace.get_tracer_provider(), trace.ProxyTracerProvider | trace.NoOpTracerProvider)


@contextmanager
def request_span(report: RequestReport) -> Iterator[None]:
    with _span("webhook_inbox receive", kind=trace.SpanKind.PRODUCER) as span:
        carrier: dict[str, str] = {}
        _w3c.inject(carrier)
        report.traceparent = carrier.get("traceparent", "")
        yield
        facts = {"endpoint": report.endpoint, "source": report.source, "outcome": report.outcome}
        span.set_attributes(_attributes(**facts, event_id=short(report.event_id), request_id=report.request_id))
        if report.http_status >= 500:
            span.set_status(trace.StatusCode.ERROR)


@contextmanager
def handler_span(handler: str, source: str, events: Sequence[Any]) -> Iterator[None]:
    attributes = _attributes(handler=handler, source=source, events=len(events))
    if len(events) == 1:
        attributes |= _attributes(event_id=short(events[0].event_id), request_id=events[0].request_id)
    links = [_link(parent) for parent in dict.fromkeys(event.traceparent for event in events) if parent]
    # A trace of its own: the task around it descends from whichever request happened to wake the worker.
    options = {"context": Context(), "kind": trace.SpanKind.CONSUMER, "links": links, "attributes": attributes}
    with _span(f"webhook_inbox handle {handler}", **options):
        yield


@contextmanager
def _span(name: str, **options: Any) -> Iterator[trace.Span]:
    with _tracer.start_as_current_span(name, record_exception=False, set_status_on_exception=False, **options) as span:
        try:
            yield span
        except RetryLater:
            raise
        except BaseException as error:
            span.set_attribute("error.type", type(error).__qualname__)
            span.set_status(trace.StatusCode.ERROR)
            raise


def _link(traceparent: str) -> trace.Link:
    return trace.Link(trace.get_current_span(_w3c.extract({"traceparent": traceparent})).get_span_context())


def _attributes(**facts: str | int) -> dict[str, str | int]:
    return {f"webhook_inbox.{name}": value for name, value in facts.items()}
