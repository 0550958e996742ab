"""A database that 0.1.0 wrote, after `migrate`. `history` tells what is in it, and `record` how it was made."""

import json

import pytest
import time_machine
from django.db import connection

from tests.upgrade.conftest import RELEASE, read_schema, read_table
from tests.upgrade.project import SETTINGS, WRITTEN_AT, Handlers, finish, post
from webhook_inbox.models import InboxEvent, Job, Notice, Rejection
from webhook_inbox.operations import rejections
from webhook_inbox.testing import drain, send_webhook

REQUESTS = json.loads((RELEASE / "requests.json").read_text())
SENT, UNSENT = REQUESTS["sent"], REQUESTS["unsent"]
OUTCOMES = json.loads((RELEASE / "outcomes.json").read_text())
NEVER_DEDUPED = {"dropbox"}


@pytest.fixture(autouse=True)
def clock(before, db, settings):
    settings.WEBHOOK_INBOX = SETTINGS
    with time_machine.travel(WRITTEN_AT + 10) as clock:
        yield clock


def event_ids():
    return list(InboxEvent.objects.order_by("pk").values_list("event_id", flat=True))


def resend(clock, request):
    clock.move_to(request["at"] + 10)
    return post(request)


def test_the_release_left_rows_in_every_state(before):
    def values(table, column):
        table = before.tables[f"webhook_inbox_{table}"]
        return {row[table.columns.index(column)] for row in table.rows}

    assert values("inboxevent", "status") == {"received", "processing", "retrying", "processed", "ignored", "failed"}
    assert values("inboxevent", "hold") == {"", "handler", "order"}
    assert values("inboxevent", "cleared") == {"", "pruned", "erased"}
    assert values("inboxevent", "replayed_from") == {"", "failed", "processed"}
    assert values("rejection", "resolution") == {"", "accepted", "dismissed", "erased"}
    empty = {name for name, table in before.tables.items() if not table.rows}
    assert empty == {"webhook_inbox_eventcount", "webhook_inbox_lease"}


def test_every_column_of_every_row_is_intact_but_for_the_claims(before):
    for name, table in before.tables.items():
        expected = [dict(zip(table.columns, row, strict=True)) for row in table.rows]
        for row in expected:
            if row.get("status") == "processing":
                row.update(status="retrying" if row["done"] else "received", claim=None, ready=True, suspect=True)
        assert [dict(zip(table.columns, row, strict=True)) for row in read_table(name, table.columns).rows] == expected


def test_each_unfinished_handler_has_its_job():
    jobs = Job.objects.values_list("event__event_id", "handler", "state", "attempts")

    assert set(jobs.filter(event__emitted_by=None)) == {
        ("retrying", "charge", "waiting", 1),
        ("deferred", "charge", "waiting", 0),
        ("failed", "charge", "failed", 1),
        ("retrying after it emitted", "book", "waiting", 1),
        ("held by a handler", "mail", "paused", 0),
        ("first in line", "charge", "waiting", 1),
        ("under a replay", "charge", "failed", 1),
        ("forced and failing", "charge", "waiting", 1),
    }


def test_the_schema_is_that_of_a_new_database(before):
    assert read_schema() == before.schema_of_a_new_database


def test_every_resend_is_still_a_duplicate(clock):
    stored_again, refused = [], []
    for name, request in SENT.items():
        count = InboxEvent.objects.count()
        if resend(clock, request).status_code // 100 not in (2, request["status"] // 100):
            refused.append(name)
        if InboxEvent.objects.count() > count:
            stored_again.append(name)

    assert set(stored_again) == NEVER_DEDUPED
    assert refused == []


def test_a_resend_brings_back_nothing_that_was_erased(clock):
    for name, request in SENT.items():
        if "erased" in name:
            resend(clock, request)

    requests = filter(None, (rejection.request() for rejection in Rejection.objects.all()))
    assert not [each for each in (*InboxEvent.objects.all(), *requests) if b"forget-me" in bytes(each.body)]


def test_a_new_delivery_gets_the_object_and_account_that_the_release_read(clock):
    events = InboxEvent.objects.filter(endpoint__source="senders", cleared="").order_by("pk")
    columns = ("endpoint__slug", "object_id", "object_scope", "account")
    released = list(events.values_list(*columns))
    events.delete()

    for request in SENT.values():
        resend(clock, request)

    for old, new in zip(released, events.values_list(*columns), strict=True):
        assert [then or now for then, now in zip(old, new, strict=True)] == list(new)


def test_unfinished_events_finish_with_the_runs_and_idempotency_keys_of_the_release(clock):
    handlers, released = Handlers(), OUTCOMES[connection.vendor]
    clock.shift(3600)

    statuses = finish()

    assert sorted(handlers.runs) == released["runs"]
    assert statuses == released["statuses"]
    assert set(statuses.values()) == {"processed", "ignored"}
    in_line = [event_id for _, event_id, _ in handlers.runs if event_id in ("first in line", "held by order")]
    assert in_line == ["first in line", "held by order", "held by order"]


def test_what_was_paused_or_had_failed_stays_so():
    handlers = Handlers()

    drain(advance=3600)

    unfinished = InboxEvent.objects.exclude(status__in=["processed", "ignored"])
    assert dict(unfinished.values_list("event_id", "status")) == {
        "failed": "failed",
        "held by a handler": "retrying",
        "on a paused endpoint": "received",
    }
    assert not {event_id for _, event_id, _ in handlers.runs} & set(unfinished.values_list("event_id", flat=True))


def test_once_per_keys_hold():
    handlers = Handlers()
    for invoice in ("invoice-1", "invoice-2"):
        send_webhook("shop", {"data": {"id": invoice}}, event_type="invoice.paid", event_id=invoice)

    drain()

    runs = [(name, event_id) for name, event_id, _ in handlers.runs if name in ("grant", "thank")]
    assert runs == [("grant", "invoice-2"), ("thank", "invoice-2")]


@pytest.mark.parametrize(("day", "stale"), [("01", ["late"]), ("03", [])])
def test_is_stale_knows_what_the_release_handled(day, stale):
    handlers = Handlers()
    payload = {"data": {"id": "plan-1"}, "occurred_at": f"2026-09-{day}T00:00:00Z"}
    send_webhook("shop", payload, event_type="plan.changed", event_id="late")

    drain()

    assert handlers.stale == stale


def test_secrets_still_verify_unless_they_were_revoked():
    answers = {name: post(request).status_code for name, request in UNSENT.items()}

    assert answers == {"revoked secret": 401, "old secret": 202, "new secret": 202, "secret in settings": 202}


def test_what_was_encrypted_can_be_read(client):
    check = {"hub.mode": "subscribe", "hub.verify_token": "a-sealed-option", "hub.challenge": "42"}

    assert client.get("/webhooks/whatsapp/", check).content == b"42"
    assert "secret_not_yet_added" in Notice.objects.get().text()
    assert b"captured" in Rejection.objects.get(endpoint__slug="brief").request().body


def test_kept_requests_can_still_be_accepted():
    kept, known = list(rejections.unresolved().order_by("pk")), InboxEvent.objects.count()

    for rejection in kept:
        rejections.accept(rejection)

    assert [event.payload for event in InboxEvent.objects.order_by("pk")[known:]] == [
        {"type": "order.paid", "kept": True},
        {"type": "order.paid", "sealed": True},
        {"event_id": "processed", "event_type": "order.paid", "total": 2},
    ]


@pytest.mark.postgres
@pytest.mark.parametrize("name", ["webhook_inbox_message", "webhook_inbox_inboxevent"])
def test_the_tables_of_events_were_not_rewritten(before, name):
    assert read_table(name).file == before.tables[name].file


@pytest.mark.postgres
def test_a_web_process_of_the_release_can_still_store_events_and_rejections():
    handlers, events, refused = Handlers(), event_ids(), Rejection.objects.count()

    with connection.cursor() as cursor:
        cursor.execute((RELEASE / "inserts.sql").read_text())
    drain()

    assert event_ids() == [*events, "late", "late-1", "late-2"]
    assert Rejection.objects.count() == refused + 2
    runs = sorted((name, event_id) for name, event_id, _ in handlers.runs if event_id.startswith("late"))
    assert runs == [("charge", "late"), ("credit", "late"), ("log", "late-1"), ("log", "late-2")]
