"""What makes a delivery a duplicate once its event has a past, and what is recorded of it."""

import json
import random
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from django.db import connection

from tests.operations.helpers import backdate
from tests.providers.sender import make_sender, stored
from tests.receiving.sender import ACCEPTED, DUPLICATE, outcome, post
from webhook_inbox import handler
from webhook_inbox.models import Duplicate, DuplicateCount, InboxEvent, Rejection, WebhookEndpoint
from webhook_inbox.operations import Filters, erase
from webhook_inbox.operations.finding.filters import search
from webhook_inbox.operations.retention import prune
from webhook_inbox.providers import Dedupe, Event
from webhook_inbox.providers.events import Alias
from webhook_inbox.storage import duplicates, store
from webhook_inbox.testing import drain, send_webhook

BODY, RESPELLED = (
    b'{"id":7,"email":"a@example.com","total":1.50}',
    b'{"total": 1.5, "email": "a@example.com",\n "id": 7}',
)


def clear(how, events=None):
    drain()
    events = InboxEvent.objects.all() if events is None else events
    if how == "erased":
        erase(events)
    else:
        WebhookEndpoint.objects.update(**{"keep_payloads_days" if how == "pruned" else "keep_keys_days": 30})
        for event in events:
            backdate(event, 31)
        prune()


@pytest.mark.parametrize("how", ["erased", "pruned"])
@pytest.mark.parametrize("provider", ["shopify", "github", "token", "generic"])
def test_a_cleared_event_in_another_spelling_is_a_duplicate(make_endpoint, provider, how):
    make_endpoint(provider=provider)
    send_webhook("shop", BODY, event_id="d1")
    clear(how)

    assert send_webhook("shop", RESPELLED, event_id="d1").status_code == 200

    assert [event.cleared for event in stored()] == [how]
    assert not Rejection.objects.exists()


@pytest.mark.parametrize("how", ["erased", "pruned"])
def test_another_payload_under_a_cleared_events_id_is_a_new_event(make_endpoint, how):
    make_endpoint(provider="github")
    send_webhook("shop", BODY, event_id="d1")
    clear(how)

    send_webhook("shop", {"other": "hook"}, event_id="d1")

    assert [event.cleared for event in stored()] == [how, ""]


@pytest.mark.parametrize("seed", range(10))
def test_bodies_that_share_an_id_stay_stored_once_whichever_are_deleted(make_endpoint, seed):
    chance, expected = random.Random(seed), {"shop": set(), "other": set()}
    for slug in expected:
        make_endpoint(slug, "github")

    for _ in range(25):
        slug, number = chance.choice(list(expected)), chance.randrange(4)
        events = InboxEvent.objects.filter(endpoint__slug=slug)
        if chance.random() < 0.25:
            clear("deleted", [event for event in events if event.payload["n"] == number])
            expected[slug].discard(number)
        else:
            send_webhook(slug, json.dumps({"n": number}, indent=chance.choice([None, 1])), event_id="shared")
            expected[slug].add(number)

        assert sorted(event.payload["n"] for event in events.all()) == sorted(expected[slug])


def keep(endpoint, *events):
    return [receipt.is_new for receipt in store.store(endpoint, events, store.Arrival()).receipts]


def test_one_batch_may_hold_namesakes_and_their_copies(endpoint):
    def events(*bodies):
        return [Event(id="1", type="t", body=body, dedupe=Dedupe.ID_AND_CONTENT) for body in bodies]

    assert keep(endpoint, *events(b"[1]", b"[2]", b"[ 1]", b"[ 2]", b"[3]")) == [True, True, False, False, True]
    stored()[0].delete()
    assert keep(endpoint, *events(b"[3]", b"[2]", b"[4]", b"[1]")) == [False, False, True, True]


@pytest.mark.parametrize(
    ("alias", "body", "is_new"),
    [
        (Alias("old"), b"[2]", False),
        (Alias("old", "another scope"), b"[1]", True),
        (Alias("old", same_payload=True), b"[ 1]", False),
        (Alias("old", same_payload=True), b"[2]", True),
    ],
)
def test_an_event_that_is_stored_under_an_alias_is_a_duplicate(endpoint, alias, body, is_new):
    keep(endpoint, Event(id="old", type="t", body=b"[1]"))

    assert keep(endpoint, Event(id="new", type="t", body=body, aliases=(alias,))) == [is_new]


def test_an_alias_lasts_as_long_as_a_key(endpoint):
    keep(endpoint, Event(id="old", type="t", body=b"{}"))
    backdate(stored()[0], 1)

    assert keep(endpoint, Event(id="new", type="t", body=b"{}", aliases=(Alias("old"),), key_lifetime=60)) == [True]


def test_all_copies_are_counted_and_the_latest_are_found_by_their_request_ids(endpoint):
    post({"event_id": "other"})
    request_ids = [post()["X-Request-Id"] for _ in range(26)]
    event = stored()[1]

    assert duplicates.count(event) == 25
    assert [each.request_id for each in duplicates.latest(event)] == request_ids[:-11:-1]
    for request_id in (request_ids[0], *request_ids[-10:]):
        assert list(search(request_id)) == list(Filters(request_id=request_id).events()) == [event]
    assert Duplicate.objects.count() == 10


def test_a_batch_counts_once_for_each_event_that_an_earlier_request_brought(make_endpoint):
    sender = make_sender(make_endpoint, "gocardless")
    for ids in ("aab", "abbcc"):
        response = sender.post(sender.sign(sender.compose([{"id": each} for each in ids])))

    assert [duplicates.count(event) for event in stored()] == [1, 1, 0]
    assert search(response["X-Request-Id"]).count() == 3


def test_the_record_goes_with_its_event(endpoint):
    post(), post()

    clear("deleted")

    assert not (InboxEvent.objects.exists() or Duplicate.objects.exists() or DuplicateCount.objects.exists())


def test_a_record_that_cannot_be_written_does_not_change_the_answer(endpoint, failing_sql):
    post()

    with failing_sql("webhook_inbox_duplicate"):
        assert outcome(post()) == DUPLICATE


def from_another_connection(function, *setup):
    with closing(connection):
        for statement in setup:
            connection.cursor().execute(statement)
        return function()


@pytest.mark.postgres
@pytest.mark.django_db(transaction=True)
@pytest.mark.parametrize("isolation", ["read committed", "repeatable read", "serializable"])
def test_simultaneous_copies_are_all_answered_and_counted_at_any_isolation_level(endpoint, isolation):
    together = threading.Barrier(8, timeout=30)

    def send_all():
        answers = []
        for number in range(15):
            together.wait()
            answers += [outcome(post({"event_id": str(number)})), outcome(post({"no id": number}))]
        return answers

    setup = f"SET default_transaction_isolation = '{isolation}'"
    with ThreadPoolExecutor(8) as pool:
        answers = [
            answer for each in pool.map(lambda _: from_another_connection(send_all, setup), range(8)) for answer in each
        ]

    assert [answers.count(each) for each in (ACCEPTED, DUPLICATE, (400, "missing_event_id"))] == [15, 105, 120]
    assert {(duplicates.count(event), len(duplicates.latest(event))) for event in stored()} == {(7, 7)}
    assert list(Rejection.objects.values_list("times", flat=True)) == [8] * 15


@pytest.mark.postgres
@pytest.mark.django_db(transaction=True)
def test_a_copy_is_recorded_while_a_handler_holds_the_event(endpoint):
    @handler("shop")
    def hold(event):
        InboxEvent.objects.select_for_update().get(pk=event.pk)
        with ThreadPoolExecutor() as pool:
            copy = pool.submit(from_another_connection, post, "SET lock_timeout = '5s'").result()
        assert outcome(copy) == DUPLICATE

    post()
    drain()

    assert [(event.status, duplicates.count(event)) for event in stored()] == [("processed", 1)]


@pytest.mark.postgres
@pytest.mark.django_db(transaction=True)
def test_a_kept_connection_that_has_become_read_only_is_replaced(endpoint):
    assert outcome(post({"event_id": "before"})) == ACCEPTED
    connection.cursor().execute("SET default_transaction_read_only = on")

    assert outcome(post({"event_id": "after"})) == ACCEPTED
