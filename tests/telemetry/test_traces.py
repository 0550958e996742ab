import pytest
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from tests.processing.helpers import send
from webhook_inbox import RetryLater, batch_handler, handler
from webhook_inbox.telemetry import traces
from webhook_inbox.testing import drain


@pytest.fixture
def spans(endpoint, monkeypatch):
    """Trace during one test, and return a function that lists the finished spans of a name."""
    provider, exporter = TracerProvider(), InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    # `set_tracer_provider` cannot be undone.
    monkeypatch.setattr(trace, "get_tracer_provider", lambda: provider)
    monkeypatch.setattr(traces, "_tracer", provider.get_tracer("webhook_inbox"))
    return lambda name: [span for span in exporter.get_finished_spans() if span.name.endswith(name)]


def linked(span):
    return [(link.context.trace_id, link.context.span_id) for link in span.links]


def identity(span):
    return span.context.trace_id, span.context.span_id


def test_a_handler_links_to_its_request_and_holds_the_spans_of_its_work(spans):
    tracer = trace.get_tracer("host")
    handler("shop", name="charge")(lambda event: tracer.start_span("query").end())
    with tracer.start_as_current_span("server") as server:
        send("evt_1")
    with tracer.start_as_current_span("task"):
        drain()

    (request,), (run,), (query,) = spans("receive"), spans("handle charge"), spans("query")
    assert request.parent.span_id == server.context.span_id
    assert request.attributes["webhook_inbox.outcome"] == "accepted"
    assert linked(run) == [identity(request)]
    assert run.parent is None
    assert run.attributes["webhook_inbox.event_id"] == "evt_1"
    assert query.parent.span_id == run.context.span_id


def test_a_batch_has_one_span_that_links_to_every_request(spans):
    batch_handler("shop", name="ledger")(lambda events: None)
    send(), send(), send()
    drain()

    (run,) = spans("handle ledger")
    assert linked(run) == [identity(request) for request in spans("receive")]
    assert run.attributes["webhook_inbox.events"] == 3


def test_an_emitted_event_links_to_the_first_request(spans):
    handler("shop", name="charge")(lambda event: event.emit("ship", {}))
    handler("outbox", name="ship")(lambda event: None)
    send()
    drain()

    assert linked(*spans("handle ship")) == [identity(*spans("receive"))]


@pytest.mark.parametrize(("error", "kind"), [(ValueError("card-4242"), "ValueError"), (RetryLater(), None)])
def test_an_error_marks_the_span_without_its_message(spans, error, kind):
    @handler("shop", name="charge")
    def charge(event):
        raise error

    send()
    drain(raise_errors=False)

    (run,) = spans("handle charge")
    assert (run.attributes.get("error.type"), run.status.is_ok) == (kind, kind is None)
    assert "card-4242" not in run.to_json()


def test_nothing_is_stored_while_tracing_is_not_configured(endpoint):
    assert send().traceparent == ""
