import functools
import uuid
from datetime import UTC, datetime

import pytest
from django.core.exceptions import ImproperlyConfigured

from tests.processing.helpers import apply, effects, send, send_about, status
from tests.testapp.models import Effect
from webhook_inbox import batch_handler, handler, signals
from webhook_inbox.models import Attempt, InboxEvent
from webhook_inbox.operations import replay
from webhook_inbox.testing import drain

pytestmark = pytest.mark.usefixtures("endpoint")


def test_an_event_is_handled_once_however_often_it_is_sent():
    assert handler("shop", "order.*")(apply) is apply
    for _ in range(3):
        event = send("evt_1")
        drain()

    assert effects() == ["evt_1"]
    assert status(event) == "processed"
    assert InboxEvent.objects.get().finished_at
    assert not Attempt.objects.exists()


@pytest.mark.parametrize(
    ("patterns", "matches"),
    [((), True), (("order.paid",), True), (("x", "*.paid"), True), (("order",), False), (("Order.*",), False)],
)
def test_patterns_are_globs(patterns, matches):
    handler("shop", *patterns)(apply)
    event = send()
    drain()
    assert status(event) == ("processed" if matches else "ignored")


def test_an_ignored_event_can_be_replayed_once_a_handler_matches():
    event = send()
    drain()
    handler("shop")(apply)
    replay(InboxEvent.objects.all())
    drain()
    assert (status(event), effects()) == ("processed", [event.event_id])


def test_endpoints_can_share_a_source(make_endpoint):
    seen = []
    handler("tenants")(lambda event: seen.append((event.source, event.endpoint.metadata["tenant"])))
    for tenant in (1, 2):
        make_endpoint(f"t{tenant}", source="tenants", metadata={"tenant": tenant})
        send("same", slug=f"t{tenant}")
    drain()
    assert seen == [("tenants", 1), ("tenants", 2)]


def test_events_run_in_order_of_arrival_and_handlers_in_order_of_registration():
    seen = []
    handler("shop", "b", "c", name="z")(lambda event: seen.append(("z", event.event_type)))
    handler("shop", "a", "c", name="y")(lambda event: seen.append(("y", event.event_type)))
    for event_type in "acb":
        send(event_type=event_type)
    drain()
    assert seen == [("y", "a"), ("z", "c"), ("y", "c"), ("z", "b")]


def test_each_handler_gets_an_untouched_event():
    seen = []

    @handler("shop")
    def meddle(event):
        event.payload["data"].clear()
        event.headers.clear()
        event.endpoint.metadata["meddled"] = True
        event.event_type = "other"

    handler("shop", name="look")(
        lambda e: seen.append((e.payload["data"], bool(e.headers), e.endpoint.metadata, e.event_type))
    )
    send(data={"id": 1})
    drain()
    assert seen == [({"id": 1}, True, {}, "order.paid")]


@pytest.mark.parametrize("use_tz", [True, False])
def test_a_handlers_event_equals_the_stored_one(settings, use_tz):
    settings.USE_TZ = use_tz
    names = ["pk", "event_id", "occurred_at", "received_at", "headers", "payload", "payload_sha256", "request_id"]
    seen = []
    handler("shop")(lambda event: seen.append([getattr(event, name) for name in names]))
    stored = send_about("o", "2026-05-01T10:00:00+02:00", note="\0 \ud800", big=2**70)
    drain()
    assert seen == [[getattr(stored, name) for name in names]]
    assert stored.occurred_at == datetime(2026, 5, 1, 8, tzinfo=UTC if use_tz else None)
    assert (stored.payload["note"], stored.payload["big"]) == ("\0 \ud800", 2**70)


def test_a_handler_cannot_save_its_event():
    handler("shop")(lambda event: event.save())
    send()
    with pytest.raises(TypeError, match="done marks"):
        drain()


def test_the_idempotency_key_is_stable_for_each_event_and_handler():
    keys = {"a": [], "b": []}

    def failing(name, event):
        keys[name].append(event.idempotency_key)
        raise RuntimeError

    for name in keys:
        handler("shop", name=name, max_attempts=2)(functools.partial(failing, name))
    send(), send()
    drain(advance=60, raise_errors=False)

    assert [len(found) for found in keys.values()] == [4, 4]
    assert len({uuid.UUID(key) for found in keys.values() for key in found}) == 4


def test_an_async_handler_shares_the_transaction():
    @handler("shop")
    async def record(event):
        await Effect.objects.acreate(event_id=event.event_id, handler=f"{event.endpoint.slug} {event.is_stale}")
        event.emit("followed", {})
        if event.event_id == "bad":
            raise RuntimeError

    send_about("o", 1, "good"), send("bad")
    drain(raise_errors=False)
    assert effects() == effects("shop False") == ["good"]
    assert InboxEvent.objects.filter(event_type="followed").count() == 1


def test_a_coroutine_behind_a_plain_decorator_is_awaited():
    async def record(event):
        await Effect.objects.acreate(event_id=event.event_id)

    handler("shop")(lambda event: record(event))
    send("evt_1")
    drain()
    assert effects() == ["evt_1"]


class TestOncePer:
    def test_it_runs_once_for_each_handler_endpoint_and_key(self, make_endpoint):
        make_endpoint("other", source="shop")
        for name in "ab":
            handler("shop", name=name, once_per=lambda e: e.payload["order"])(functools.partial(apply, handler=name))
        send("first", order=0), send("other key", order=1), send("other endpoint", slug="other", order=0)
        repeat = send("repeat", order=0)
        drain()

        assert effects("a") == effects("b") == ["first", "other key", "other endpoint"]
        repeat.refresh_from_db()
        assert (repeat.status, repeat.done) == ("processed", {"a": "skipped", "b": "skipped"})

    def test_a_failed_run_does_not_use_up_its_key(self):
        @handler("shop", name="ship", once_per=lambda event: "key")
        def ship(event):
            apply(event)
            assert event.event_id != "bad"

        send("bad"), send("good")
        drain(advance=60, raise_errors=False)
        assert effects() == ["good"]

    @pytest.mark.parametrize("key", [None, "", " ", ()])
    def test_an_empty_key_fails(self, key):
        handler("shop", name="ship", once_per=lambda event: key)(apply)
        event = send()
        drain(raise_errors=False)
        assert (status(event), effects()) == ("failed", [])
        assert "empty key" in Attempt.objects.get().error


class TestParse:
    def test_the_parser_is_chosen_by_schema_version(self):
        seen = []
        handler("shop", parse={"1": lambda p: p["old"], 2: lambda p: p["new"]})(lambda event: seen.append(event.parsed))
        send(schema_version=1, old="a"), send(schema_version="2", new="b")
        drain()
        assert seen == ["a", "b"]

    @pytest.mark.parametrize(("version", "cause"), [("1", "KeyError: 'total'"), ("9", "schema version '9'")])
    def test_an_error_or_an_unknown_version_fails_at_once(self, version, cause):
        handler("shop", parse={"1": lambda payload: payload["total"]})(apply)
        event = send(schema_version=version)
        drain(raise_errors=False)
        assert status(event) == "failed"
        assert cause in Attempt.objects.get().error


class TestOutbox:
    def test_an_emitted_event_reaches_only_the_outbox_handlers(self):
        seen = []
        handler("shop", name="emit")(lambda event: [event.emit("mail", {"to": "a"}) for _ in range(2)])
        handler("outbox", "mail", atomic=False)(lambda event: seen.append((event.source, event.payload)))
        send(event_type="mail")
        drain()
        assert seen == [("outbox", {"to": "a"})] * 2

    @pytest.mark.parametrize(("atomic", "emitted"), [(True, 0), (False, 1)])
    def test_attempts_that_fail_do_not_pile_up_emitted_events(self, atomic, emitted):
        @handler("shop", atomic=atomic, max_attempts=3)
        def emit(event):
            event.emit("mail", {})
            raise RuntimeError

        send()
        drain(advance=600, raise_errors=False)
        assert InboxEvent.objects.filter(event_type="mail").count() == emitted


class TestBatches:
    def test_events_come_in_lists_of_the_given_size(self):
        sizes = []
        handler("shop", name="before")(apply)
        batch_handler("shop", size=4)(lambda events: sizes.append(len(events)))
        handler("shop", name="after")(apply)
        events = [send() for _ in range(10)]
        drain()
        assert sizes == [4, 4, 2]
        assert len(effects()) == 20
        assert {status(event) for event in events} == {"processed"}

    def test_the_culprits_are_found_and_the_rest_succeed(self):
        @batch_handler("shop")
        def record(events):
            Effect.objects.bulk_create(Effect(event_id=event.event_id) for event in events)
            assert not {"3", "11"} & {event.event_id for event in events}

        for number in range(13):
            send(str(number))
        drain(raise_errors=False)

        assert sorted(effects(), key=int) == [str(number) for number in range(13) if number not in (3, 11)]
        assert sorted(Attempt.objects.values_list("event__event_id", "number")) == [("11", 1), ("3", 1)]


def test_signals_follow_the_outcome_and_a_receiver_that_raises_costs_nothing(request):
    seen = []

    def receiver(signal, event, error=None, **_):
        seen.append((event.event_id, event.status, type(error)))
        raise RuntimeError

    for signal in (signals.event_processed, signals.event_failed):
        signal.connect(receiver)
        request.addfinalizer(functools.partial(signal.disconnect, receiver))
    handler("shop", max_attempts=2)(lambda event: 1 / event.payload["n"])
    send("good", n=1), send("bad", n=0)
    drain(advance=60, raise_errors=False)
    assert seen == [("good", "processed", type(None)), ("bad", "failed", ZeroDivisionError)]


def generator(event):
    yield


@pytest.mark.parametrize(
    ("register", "message"),
    [
        (lambda: handler(apply), "takes a source"),
        (lambda: handler("shop", ["a"]), "takes a source"),
        (lambda: handler("shop", once_per=str)(apply), "needs a name"),
        (lambda: handler("shop", name="a", once_per=str, atomic=False)(apply), "needs a transaction"),
        (lambda: handler("shop", name="a", once_per="id")(apply), "plain function"),
        (lambda: handler("shop", max_attempts=0)(apply), "max_attempts"),
        (lambda: handler("shop", timeout="5")(apply), "timeout"),
        (lambda: handler("shop", parse={})(apply), "parse"),
        (lambda: handler("shop")(lambda: None), "one argument"),
        (lambda: handler("shop")(generator), "generator"),
        (lambda: handler("shop")(functools.partial(apply)), "no name"),
        (lambda: batch_handler("shop", size=0), "size"),
        (lambda: handler("a")(handler("b")(apply)), "Two handlers"),
    ],
)
def test_a_handler_that_cannot_work_is_an_error_at_start_up(register, message):
    with pytest.raises(ImproperlyConfigured, match=message):
        register()


def test_a_handler_may_be_annotated_with_what_only_a_type_checker_imports():
    @handler("shop")
    def handle(event: OnlyForTypeCheckers) -> None:  # noqa: F821
        apply(event)

    send("evt")
    drain()
    assert effects() == ["evt"]
