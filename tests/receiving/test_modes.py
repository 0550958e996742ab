"""A test payment must not count as money."""

import re

import pytest
from django.core.exceptions import ValidationError
from django.db import connection
from django.test.utils import CaptureQueriesContext

from tests.providers.sender import stored
from webhook_inbox import handler
from webhook_inbox.models import EndpointMode, InboxEvent
from webhook_inbox.operations import erase, replay
from webhook_inbox.providers.backfill import backfill
from webhook_inbox.storage.store import Arrival, store
from webhook_inbox.testing import drain, send_webhook


@pytest.fixture
def stripe(make_endpoint):
    return make_endpoint("stripe", "stripe")


@pytest.fixture
def handled():
    modes = []
    handler("stripe")(lambda event: modes.append(event.payload.get("livemode")))
    return modes


def send(*modes, slug="stripe"):
    for mode in modes:
        assert send_webhook(slug, {} if mode is None else {"livemode": mode}).status_code == 200
    drain()


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, [False, True, None, True]),
        ({"livemode": "both"}, [False, True, False, None, True]),
        ({"livemode": True}, [True, None, True]),
        ({"livemode": False}, [False, False, None]),
    ],
)
@pytest.mark.parametrize("declared", [False, True])
def test_after_a_live_event_a_test_one_is_ignored(settings, make_endpoint, handled, options, expected, declared):
    if declared:
        entry = {"provider": "stripe", "secrets": ["whsec_for_tests"], "options": options}
        settings.WEBHOOK_INBOX = {"USE_CELERY": False, "ENDPOINTS": {"stripe": entry}}
    else:
        make_endpoint("stripe", "stripe", options=options)

    send(False, True, False, None, True)

    assert handled == expected
    assert all(bool(event.ignored_because) == (event.status == "ignored") for event in stored())


def test_another_endpoints_live_events_do_not_matter(stripe, make_endpoint, handled):
    make_endpoint("live", "stripe")
    send(True, slug="live")

    send(False, False)

    assert handled == [False, False]


@pytest.mark.django_db(transaction=True)
def test_neither_erasure_nor_a_stale_save_makes_it_forget(stripe, handled):
    send(True, True)
    erase(InboxEvent.objects.all())
    stripe.save()

    send(False)

    assert handled == [True, True]


@pytest.mark.parametrize(("earlier", "expected"), [([True, None], []), ([False, None], [False])])
def test_events_from_before_the_mode_was_recorded_count(stripe, handled, earlier, expected):
    send(*earlier)
    EndpointMode.objects.all().delete()
    handled.clear()

    send(False)

    assert handled == expected


@pytest.mark.parametrize("count", [1, 3])
def test_a_live_event_that_another_process_stores_at_the_last_moment_counts(stripe, handled, count):
    def go_live_first(execute, sql, *rest):
        if "INTO webhook_inbox_message" in sql:
            EndpointMode.objects.update(is_live=True)
        return execute(sql, *rest)

    send(False)
    events = [backfill(stripe.get_provider(), {"id": f"evt_{n}", "livemode": False}, None, None) for n in range(count)]
    with connection.execute_wrapper(go_live_first):
        store(stripe, events, Arrival())
    drain()

    assert handled == [False]
    assert [event.status for event in stored()] == ["processed", *["ignored"] * count]


@pytest.mark.postgres
@pytest.mark.django_db(transaction=True)
@pytest.mark.parametrize(("earlier", "mode"), [(False, False), (True, True), (True, False)])
def test_an_event_of_either_mode_is_checked_and_stored_by_one_statement(stripe, cache_clock, earlier, mode):
    send(earlier)

    with CaptureQueriesContext(connection) as queries:
        assert send_webhook("stripe", {"livemode": mode}).status_code == 200

    statements = [query["sql"] for query in queries if re.search("endpointmode|webhook_inbox_message", query["sql"])]
    assert len(statements) == 1


def test_ingesting_obeys_it_too(stripe):
    stripe.ingest({"id": "evt_1", "livemode": True})

    assert stripe.ingest({"id": "evt_2", "livemode": False}).status == "ignored"


def test_a_replay_runs_it_only_once_both_modes_are_asked_for(stripe, handled):
    send(True, False)
    assert replay(InboxEvent.objects.filter(status="ignored")).total == 0

    stripe.options = {"livemode": "both"}
    stripe.save()
    replay(InboxEvent.objects.filter(status="ignored"))
    drain()

    assert handled == [True, False]


@pytest.mark.parametrize(("provider", "value"), [("stripe", "true"), ("stripe", 1), ("stripe", None), ("github", True)])
def test_a_mistaken_option_is_refused(make_endpoint, provider, value):
    with pytest.raises(ValidationError, match="livemode"):
        make_endpoint("any", provider, options={"livemode": value})
