import functools

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from tests.processing.helpers import apply, effects, send, status
from webhook_inbox import PermanentError, handler
from webhook_inbox.exceptions import OperationError
from webhook_inbox.models import Attempt, AuditRecord, InboxEvent
from webhook_inbox.operations import replay
from webhook_inbox.operations.pausing import pause_endpoint, pause_handler, resume_endpoint, resume_handler
from webhook_inbox.operations.replaying import cancel, preview, progress
from webhook_inbox.processing.registry import registry
from webhook_inbox.testing import drain, send_webhook

pytestmark = pytest.mark.usefixtures("endpoint")
everything = InboxEvent.objects.all


@pytest.fixture
def bug():
    """Register `good` and `buggy`, of which the second fails while the returned list is not empty."""
    present = [True]
    handler("shop", name="good")(functools.partial(apply, handler="good"))

    @handler("shop", name="buggy", max_attempts=2)
    def buggy(event):
        apply(event, "buggy")
        assert not present

    return present


def send_and_fail(count=1):
    events = [send() for _ in range(count)]
    drain(advance=60, raise_errors=False)
    assert {status(event) for event in events} == {"failed"}
    return events


def remove_handler(name):
    del registry.handlers[name]
    registry.matching.cache_clear()


def test_a_replay_runs_only_the_handlers_that_are_not_done(bug):
    (event,) = send_and_fail()
    bug.clear()
    for _ in range(2):
        replay(everything(), actor="staff")
        drain()
    assert (status(event), len(effects("good")), len(effects("buggy"))) == ("processed", 1, 1)
    assert not Attempt.objects.filter(is_open=True).exists()
    assert AuditRecord.objects.filter(action="replay", actor="staff", details__events=1).count() == 2


def test_a_replay_resets_the_attempts(bug):
    (event,) = send_and_fail()
    record = replay(everything())
    drain(raise_errors=False)
    assert (status(event), progress(record).retrying) == ("retrying", 1)
    assert Attempt.objects.get(is_open=True).number == 1


def test_a_forced_replay_passes_once_per_and_renews_the_key():
    keys = []
    handler("shop", name="ship", once_per=lambda event: "k")(lambda event: keys.append(event.idempotency_key))
    handler("shop", name="other")(apply)
    send()
    drain()
    replay(everything(), handler="ship", force=True)
    assert replay(everything()).total == 0  # It must not take the event from the forced replay.
    drain()
    replay(everything())
    drain()
    assert (len(keys), len(set(keys)), len(effects())) == (2, 2, 1)


@pytest.mark.parametrize(
    ("options", "message"),
    [({"force": True}, "Name the handler"), ({"force": True, "handler": "god"}, "'good'"), ({"rate": 0}, "rate")],
)
def test_a_replay_that_cannot_work_says_why(bug, options, message):
    with pytest.raises(OperationError, match=message):
        replay(everything(), **options)


def test_a_rate_spreads_the_replay_and_cancelling_restores_the_rest(bug):
    events = send_and_fail(5)
    bug.clear()
    record = replay(everything(), rate=0.1)
    drain(advance=15)
    assert (progress(record).succeeded, progress(record).waiting) == (2, 3)
    assert cancel(record) == 3
    drain(advance=600)
    assert [status(event) for event in events] == ["processed"] * 2 + ["failed"] * 3
    assert (progress(record).succeeded, progress(record).cancelled) == (2, 3)


def test_a_cancelled_forced_replay_leaves_the_done_mark():
    handler("shop", name="ship")(apply)
    event = send()
    drain()
    cancel(replay(everything(), handler="ship", force=True))
    replay(everything())
    drain()
    assert (status(event), len(effects())) == ("processed", 1)


@pytest.mark.parametrize(
    "select", [lambda: replay(everything(), limit=2), lambda: replay(everything().order_by("pk")[:2])]
)
def test_a_few_can_be_tried_first(bug, select):
    events = send_and_fail(3)
    bug.clear()
    select()
    drain()
    assert [status(event) for event in events] == ["processed", "processed", "failed"]


def test_a_replay_goes_behind_live_traffic(bug):
    (old,) = send_and_fail()
    bug.clear()
    replay(everything())
    live = send()
    drain()
    assert effects("buggy") == [live.event_id, old.event_id]


def test_a_test_mode_event_stays_ignored_until_the_option_changes(make_endpoint):
    stripe = make_endpoint("stripe", "stripe", options={"livemode": True})
    handler("stripe")(apply)
    send_webhook("stripe", {"id": "evt_1", "livemode": False})
    assert (preview(everything()).declined, replay(everything()).total) == (1, 0)
    stripe.options = {}
    stripe.save()
    replay(everything())
    drain()
    assert effects() == ["evt_1"]


class TestChangedHandlers:
    def test_a_moved_handler_does_not_run_again_under_its_new_name(self):
        handler("shop", name="old")(apply)
        event = send()
        drain()
        remove_handler("old")
        handler("shop", name="new")(apply)
        for _ in range(2):
            replay(everything())
            with pytest.raises(PermanentError, match=r"'old'.*'new'"):
                drain()
        assert (status(event), len(effects())) == ("failed", 1)

        remove_handler("new")
        handler("shop", name="old")(apply)
        replay(everything())
        drain()
        assert (status(event), len(effects()), Attempt.objects.filter(is_open=True).count()) == ("processed", 1, 0)

    def test_a_handler_that_is_removed_while_it_retries_fails_the_event(self, bug):
        event = send()
        drain(raise_errors=False)
        remove_handler("buggy")
        with pytest.raises(PermanentError, match="waits for 'buggy'"):
            drain(advance=10)
        assert status(event) == "failed"

    @pytest.mark.parametrize("state", ["retrying", "paused", "failed"])
    def test_a_new_handler_does_not_take_the_place_of_a_missing_one(self, state):
        keys = {}

        def call_out(name, event):
            keys[name] = event.idempotency_key
            if name == "refund":
                raise PermanentError if state == "failed" else RuntimeError

        handler("shop", name="refund", atomic=False)(functools.partial(call_out, "refund"))
        if state == "paused":
            pause_handler("refund")
        event = send()
        drain(raise_errors=False)
        remove_handler("refund")
        handler("shop", name="notify", atomic=False)(functools.partial(call_out, "notify"))

        for is_replayed in (state == "failed", True):
            if is_replayed:
                replay(everything())
            with pytest.raises(PermanentError, match=r"'refund'.*'notify'"):
                drain()
            assert (status(event), "notify" in keys) == ("failed", False)

        replay(everything(), handler="notify", force=True)
        drain()
        assert (status(event), Attempt.objects.filter(is_open=True).count()) == ("processed", 0)
        assert keys["notify"] != keys.get("refund")

    def test_a_handler_that_gets_its_name_back_goes_on_with_its_key(self):
        keys = []

        def call_out(event):
            keys.append(event.idempotency_key)
            assert len(keys) > 1

        handler("shop", name="old")(call_out)
        event = send()
        for gone, name in (("old", "new"), ("new", "old")):
            drain(raise_errors=False)
            remove_handler(gone)
            handler("shop", name=name)(call_out)
        replay(everything())
        drain()
        assert (status(event), len(keys), len(set(keys))) == ("processed", 2, 1)

    def test_the_events_of_a_paused_handler_fail_once_it_is_removed_and_a_replay_finishes_them(self, bug):
        pause_handler("buggy")
        event = send()
        drain()
        remove_handler("buggy")
        with pytest.raises(PermanentError, match="waits for 'buggy'"):
            drain()
        assert status(event) == "failed"

        replay(everything())
        drain()
        assert (status(event), len(effects())) == ("processed", 1)


class TestPausing:
    def test_a_paused_endpoint_stores_and_does_not_process(self, endpoint, make_endpoint):
        make_endpoint("other", source="shop")
        handler("shop")(apply)
        pause_endpoint(endpoint)
        send("paused"), send("running", slug="other")
        drain(advance=600)
        assert effects() == ["running"]
        resume_endpoint(endpoint)
        drain()
        assert effects() == ["running", "paused"]

    def test_a_disabled_endpoint_finishes_its_backlog(self, endpoint):
        handler("shop")(apply)
        event = send()
        endpoint.enabled = False
        endpoint.save()
        drain()
        assert status(event) == "processed"

    def test_a_paused_handler_leaves_the_others_running(self, bug):
        bug.clear()
        pause_handler("buggy")
        event = send()
        drain(advance=600)
        assert (status(event), len(effects("good")), effects("buggy")) == ("retrying", 1, [])
        resume_handler("buggy")
        drain()
        assert (status(event), len(effects("good")), len(effects("buggy"))) == ("processed", 1, 1)

    def test_a_handler_that_is_resumed_during_a_batch_is_not_forgotten(self):
        handler("shop", name="resumer")(lambda event: resume_handler("paused"))
        handler("shop", name="paused")(apply)
        handler("elsewhere", name="still paused")(apply)
        pause_handler("paused"), pause_handler("still paused")
        event = send()
        drain()
        assert status(event) == "processed"

    def test_a_paused_handler_costs_the_events_of_other_handlers_no_query(self):
        handler("shop", name="running")(apply)
        handler("elsewhere", name="paused")(apply)
        counts = []
        for _ in range(2):
            send(), send()
            with CaptureQueriesContext(connection) as queries:
                drain()
            counts.append(len([each for each in queries if "pg_relation_size" not in each["sql"]]))
            pause_handler("paused")
        assert counts[1] == counts[0]
