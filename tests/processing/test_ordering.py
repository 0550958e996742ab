import random
import threading

import pytest
from django.db import connection

from tests.processing.helpers import apply, effects, send, send_about, status
from tests.servers import wait_until
from webhook_inbox import PermanentError, batch_handler, handler
from webhook_inbox.models import InboxEvent
from webhook_inbox.operations import erase
from webhook_inbox.operations.pausing import pause_handler, resume_handler
from webhook_inbox.processing.worker import Worker
from webhook_inbox.providers import Event
from webhook_inbox.storage import claims, history, store
from webhook_inbox.testing import drain


@pytest.fixture
def ordered(make_endpoint):
    return make_endpoint(ordered=True)


def test_events_run_by_their_time_and_ties_by_arrival(ordered):
    handler("shop")(apply)
    for event_id, moment in [("c", 3), ("a", 1), ("b1", 2), ("b2", 2)]:
        send_about("o", moment, event_id)
    drain()
    assert effects() == ["a", "b1", "b2", "c"]


@pytest.mark.parametrize(("error", "held"), [(RuntimeError, True), (PermanentError, False)])
def test_a_retrying_event_holds_its_successors_and_a_failed_one_releases_them(ordered, error, held):
    @handler("shop", "order.*", max_attempts=2)
    def handle(event):
        if event.event_id == "first":
            raise error
        apply(event)

    send_about("o", 1, "first"), send_about("o", 2, "unhandled", event_type="other")
    successor = send_about("o", 3, "successor")
    send_about("another", 4, "another object"), send("no object")
    drain(raise_errors=False)

    assert status(successor) == ("received" if held else "processed")
    assert {"another object", "no object"} <= set(effects())
    drain(advance=10, raise_errors=False)
    assert status(successor) == "processed"


def test_an_event_held_for_a_paused_handler_holds_its_successors(ordered):
    handler("shop", "a", name="a")(apply)
    handler("shop", "b", name="b")(apply)
    pause_handler("a")
    send_about("o", 1, "first", event_type="a"), send_about("o", 2, "second", event_type="b")
    drain(advance=600)
    assert effects() == []
    resume_handler("a")
    drain()
    assert effects() == ["first", "second"]


def test_a_batch_holds_one_event_of_each_object(ordered):
    lists = []
    batch_handler("shop")(lambda events: lists.append([event.event_id for event in events]))
    for event_id in ["a2", "b1", "a1", "b2", "c1"]:
        send_about(event_id[0], int(event_id[1]), event_id)
    drain()
    assert [sorted(each) for each in lists] == [["a1", "b1", "c1"], ["a2", "b2"]]


@pytest.mark.parametrize("seed", range(5))
def test_order_holds_across_small_claims_and_failures(ordered, seed, monkeypatch):
    chance = random.Random(seed)
    monkeypatch.setattr("webhook_inbox.processing.worker.USUAL_SIZE", chance.randint(1, 7))

    @handler("shop")
    def handle(event):
        apply(event)
        assert chance.random() > 0.2

    events = [(name, moment) for name in "abc" for moment in range(1, 10)]
    for name, moment in chance.sample(events, len(events)):
        send_about(name, moment, f"{name}{moment}")
    drain(advance=10**6, raise_errors=False)
    assert sorted(effects(), key=lambda event_id: event_id[0]) == [f"{name}{moment}" for name, moment in events]


def test_is_stale_says_that_this_handler_has_completed_a_later_event(make_endpoint):
    make_endpoint(), make_endpoint("other", source="shop")
    stale = {}
    handler("shop", "order.*", name="a.b")(lambda event: stale.update({event.event_id: event.is_stale}))
    handler("shop", "refund", name="refunds")(apply)
    send_about("o", 9, "another handler's", event_type="refund")
    send_about("o", 9, "another endpoint's", slug="other")
    for event_id, moment in [("newer", 5), ("older", 4), ("tie", 5)]:
        send_about("o", moment, event_id)
    send_about("another", 1, "another object"), send("no object", occurred_at=1)
    drain()
    assert [event_id for event_id, is_stale in stale.items() if is_stale] == ["older"]


@pytest.mark.skipif(connection.vendor != "postgresql", reason="It counts the rows that PostgreSQL reads.")
@pytest.mark.parametrize("analyzed", ["received", "processed"])
def test_neither_a_backlog_nor_a_history_is_read_for_each_event(ordered, analyzed):
    events = [Event(id=str(n), type="t", body=b"{}", object_id=f"o{n % 2}") for n in range(2000)]
    ids = store.store(ordered, events, store.Arrival()).new_ids
    read = "SELECT seq_tup_read + idx_tup_fetch FROM pg_stat_xact_user_tables WHERE relname LIKE '%inboxevent'"
    with connection.cursor() as cursor:
        InboxEvent.objects.update(status=analyzed, ready=analyzed == "received", due=None)
        cursor.execute("ANALYZE webhook_inbox_inboxevent")
        InboxEvent.objects.update(status="received", ready=True)
        InboxEvent.objects.filter(pk__in=ids[:1000]).update(status="processed", ready=False, due=None)
        cursor.execute(read)
        (before,) = cursor.fetchone()
        claimed, _ = claims.load(claims.claim([ordered.pk], "", floor=0, look_at=20, most=20).claim)
        assert [history.has_done_later(event, "any", event.id) for event in claimed] == [False] * 20
        cursor.execute(read)
        assert cursor.fetchone()[0] - before < 5000


def test_a_later_event_in_the_same_list_makes_one_stale(endpoint):
    stale = []
    batch_handler("shop")(lambda events: stale.extend(event.event_id for event in events if event.is_stale))
    send_about("o", 2, "newer"), send_about("o", 1, "older"), send_about("another", 1)
    drain()
    assert stale == ["older"]


@pytest.mark.postgres
@pytest.mark.django_db(transaction=True)
def test_is_stale_waits_for_a_rival_that_is_on_a_later_event(endpoint):
    newer_is_running = threading.Event()

    def older_is_waiting_or_done():
        with connection.cursor() as cursor:
            cursor.execute("SELECT 1 FROM pg_locks WHERE NOT granted AND pg_backend_pid() = ANY(pg_blocking_pids(pid))")
            return cursor.fetchone() or effects()

    @handler("shop")
    def keep_latest(event):
        if not event.is_stale:
            if event.event_id == "newer":
                newer_is_running.set()
                wait_until(older_is_waiting_or_done, "the rival")
            apply(event)

    send_about("o", 2, "newer")
    rival = threading.Thread(target=lambda: (drain(), connection.close()))
    rival.start()
    assert newer_is_running.wait(30)
    send_about("o", 1, "older")
    drain()
    rival.join()
    assert effects() == ["newer"]


@pytest.mark.parametrize(
    ("first", "second", "is_stale"),
    [
        ({"format_version": 1, "occurred_at": None}, {}, False),
        ({}, {"format_version": 1, "occurred_at": None}, False),
        ({"occurred_at": None}, {}, True),
        ({"format_version": 1}, {"object_scope": "new"}, True),
        ({}, {"object_scope": "new"}, False),
    ],
)
def test_what_the_first_format_could_not_read_makes_no_difference(endpoint, first, second, is_stale):
    seen = []
    handler("shop")(lambda event: seen.append(event.is_stale))
    for moment, fields in ((2, first), (1, second)):
        InboxEvent.objects.filter(pk=send_about("o", moment).pk).update(size=1, **fields)
        drain()

    assert seen == [False, is_stale]


@pytest.mark.django_db(transaction=True)
def test_erasing_the_first_of_a_line_releases_the_next_at_once(ordered):
    handler("shop")(lambda event: 1 / event.payload["n"])
    first, second = send_about("o", 1, n=0), send_about("o", 2, n=1)
    drain(raise_errors=False)
    assert status(second) == "received"
    erase(InboxEvent.objects.filter(pk=first.pk))
    Worker().work()
    assert status(second) == "processed"


def test_a_line_whose_first_event_came_last_is_not_passed_over(ordered, monkeypatch):
    monkeypatch.setattr("webhook_inbox.processing.worker.USUAL_SIZE", 2)
    handler("shop")(apply)
    for moment in range(9, 0, -1):
        send_about("o", moment, str(moment))
    Worker().work()
    assert effects() == list("123456789")
