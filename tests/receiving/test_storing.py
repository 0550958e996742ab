"""Dedupe keys, batches and backfills."""

import json
import random
import time

import pytest
import time_machine
from django.db import connection, transaction
from django.test.utils import CaptureQueriesContext

from tests.providers.sender import stored
from tests.receiving.sender import DUPLICATE, outcome, post
from webhook_inbox.exceptions import OperationError
from webhook_inbox.models import InboxEvent, Message, Rejection
from webhook_inbox.providers import Dedupe, Event, Header, Hmac, Provider
from webhook_inbox.storage.store import Arrival, store
from webhook_inbox.testing import send_webhook


class Batches(Provider):
    scheme = Hmac(Header("X-Signature"))
    batch = "events"
    id_required = False
    key_lifetime = 60


class SharedIds(Batches):
    dedupe = Dedupe.ID_AND_CONTENT


@pytest.fixture(autouse=True)
def providers(configure, make_endpoint):
    configure(PROVIDERS={"batches": f"{__name__}.Batches", "shared": f"{__name__}.SharedIds"})
    for slug in ("batches", "shared"):
        make_endpoint(slug, slug)


def deliver(slug, events):
    """Send text, so that no id is made up."""
    return send_webhook(slug, json.dumps({"events": events})).status_code


@pytest.mark.parametrize("slug", ["batches", "shared"])
def test_thousands_are_stored_once_each_in_order_with_their_own_body(slug):
    events = [{"id": number, "text": "é" * (number % 7)} for number in range(3000)]
    deliver(slug, events[1000:2000])

    with CaptureQueriesContext(connection) as queries:
        assert deliver(slug, events + events[:500]) == 200

    assert [event.payload for event in stored()] == events[1000:2000] + events[:1000] + events[2000:]
    assert sum(query["sql"].startswith("SELECT") for query in queries) < 20


def test_a_batch_is_stored_whole_or_not_at_all(failing_sql):
    with failing_sql("INTO webhook_inbox_inboxevent", after=0 if connection.vendor == "postgresql" else 2):
        assert deliver("batches", [{"id": number} for number in range(5)]) == 503

    assert not Message.objects.exists()


@pytest.mark.parametrize(
    "body",
    [
        b"",
        bytes(range(1, 128)),
        bytes(range(128)),
        bytes(range(256)),
        "\ufeffé e\u0301 \uffff \U0010ffff\r\n".encode(),
        b"\xed\xa0\x80",  # A surrogate.
        b"\xc0\xa7",  # A quote, spelled too long.
        rb"\x41 \\' %s %(a)s $1 '' \\"[:-1],
    ],
)
def test_a_body_is_stored_byte_for_byte(endpoint, body):
    store(endpoint, [Event(id="1", type="", body=body, body_format="text")], Arrival())

    assert bytes(Message.objects.get().body) == body


def test_one_bad_item_keeps_the_whole_request():
    assert deliver("batches", [{"id": 1}, 2]) == 400
    assert (stored(), Rejection.objects.get().authentic) == ([], True)


def test_of_two_copies_in_one_request_the_first_is_kept():
    deliver("batches", [{"id": 1, "copy": copy} for copy in "ab"])

    assert [event.payload["copy"] for event in stored()] == ["a"]


def test_events_that_share_ids_are_stored_once_each_however_they_are_batched():
    rng = random.Random(3)
    events = [{"id": number, "value": value} for number in range(4) for value in (0, 1, True, False, "1", None)]
    batches = [rng.choices(events, k=rng.randint(1, 12)) for _ in range(20)]

    assert {deliver("shared", batch) for batch in batches} == {200}

    sent = {json.dumps(event) for batch in batches for event in batch}
    assert sorted(json.dumps(event.payload) for event in stored()) == sorted(sent)


def test_a_derived_key_lives_for_the_retry_period_and_an_id_for_ever():
    began, totals = time.time(), []

    for seconds in (0, 59, 61, 120, 122):
        with time_machine.travel(began + seconds, tick=False):
            deliver("batches", [{"changed": 1}, {"changed": 1}, {"id": 1}])
        totals.append(len(stored()))

    assert totals == [2, 2, 3, 3, 4]


@pytest.mark.parametrize(("mode", "total"), [("id", 1), ("body", 2), ("none", 3)])
def test_the_dedupe_option(make_endpoint, mode, total):
    make_endpoint(options={"dedupe": mode})

    for value in (1, 2, 2):
        post({"event_id": "1", "value": value})

    assert len(stored()) == total


@pytest.mark.parametrize("cleared", ["pruned", "erased"])
def test_a_key_outlives_its_payload(endpoint, cleared):
    post()
    InboxEvent.objects.update(cleared=cleared, body=b"")

    assert outcome(post()) == DUPLICATE
    assert ([event.payload for event in stored()], Rejection.objects.count()) == ([None], 0)


class TestIngest:
    def test_it_shares_the_dedupe_of_deliveries(self, endpoint):
        event = endpoint.ingest({"event_id": "1", "type": "paid", "data": {"id": 7}})
        post({"event_id": "2"})

        assert (event.event_type, event.object_id, event.status) == ("paid", "7", "received")
        assert outcome(post()) == DUPLICATE
        assert [event, endpoint.ingest({"event_id": "2"})] == stored()

    def test_the_id_and_type_may_be_given(self, make_endpoint):
        github = make_endpoint("github", "github")

        event = github.ingest({"zen": "a"}, event_id=0, event_type="ping")
        send_webhook("github", {"zen": "a"}, event_id=0, event_type="ping")

        assert (stored(), event.event_id, event.event_type) == ([event], "0", "ping")

    @pytest.mark.parametrize("payload", [{"type": "paid"}, {"id": "order", "type": "paid"}])
    def test_a_given_id_is_that_of_the_header(self, endpoint, payload):
        endpoint.ingest(payload, event_id="1")

        assert outcome(post(payload, headers={"X-Webhook-Id": "1"})) == DUPLICATE

    def test_without_an_id_the_content_decides(self, endpoint):
        assert endpoint.ingest({"a": 1}) == endpoint.ingest('{"a":  1}') != endpoint.ingest({"a": 2})

    @pytest.mark.parametrize("payload", [[1], "{", None])
    def test_a_bad_payload_is_an_error(self, endpoint, payload):
        with pytest.raises(OperationError, match="cannot be ingested"):
            endpoint.ingest(payload)

    def test_it_rolls_back_with_its_caller_unannounced(self, endpoint, django_capture_on_commit_callbacks):
        with django_capture_on_commit_callbacks() as announcements, transaction.atomic():
            endpoint.ingest({"event_id": "1"})
            transaction.set_rollback(True)

        assert (stored(), announcements) == ([], [])


@pytest.mark.postgres
@pytest.mark.parametrize("count", [1, 3])
def test_no_payload_is_in_the_text_of_a_statement_which_the_server_may_log(endpoint, count):
    with connection.cursor() as cursor:
        cursor.execute("""
            CREATE TEMPORARY TABLE seen (statement text);
            CREATE FUNCTION pg_temp.see() RETURNS trigger LANGUAGE plpgsql
            AS 'BEGIN INSERT INTO seen VALUES (current_query()); RETURN NULL; END';
            CREATE TRIGGER see AFTER INSERT ON webhook_inbox_message EXECUTE FUNCTION pg_temp.see()
        """)
        own = connection.connection.cursor_factory, connection.connection.prepare_threshold
        store(endpoint, [Event(id=str(n), type="t", body=b'{"to": "ada"}') for n in range(count)], Arrival())
        cursor.execute("SELECT statement FROM seen")
        [(statement,)] = cursor.fetchall()

    assert "ada" not in statement and b"ada".hex() not in statement
    assert (connection.connection.cursor_factory, connection.connection.prepare_threshold) == own
