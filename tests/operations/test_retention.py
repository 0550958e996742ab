import json
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from django.db import connection, transaction

from tests.operations.helpers import backdate, days_ago, fail_on, fresh
from tests.processing.helpers import apply, effects, send
from webhook_inbox import handler, models
from webhook_inbox.models import Attempt, InboxEvent, Message, Rejection, WebhookEndpoint
from webhook_inbox.operations import Filters, erase, replay, retention
from webhook_inbox.operations.rejections import dismiss, start_capture
from webhook_inbox.operations.retention import Pruner, prune
from webhook_inbox.operations.working import work
from webhook_inbox.testing import drain, send_webhook


@pytest.fixture
def endpoint(make_endpoint):
    return make_endpoint(keep_payloads_days=7, keep_keys_days=30)


@pytest.fixture
def clock(monkeypatch):
    """The pruner's clock, which moves on by `tick` each time that it is read."""

    class Clock:
        now = tick = 0

        def __call__(self):
            self.now += self.tick
            return self.now

    monkeypatch.setattr(retention, "monotonic", clock := Clock())
    return clock


def old_events(count, days=10):
    events = [backdate(send(), days) for _ in range(count)]
    drain()
    return events


def pruned():
    return InboxEvent.objects.filter(cleared="pruned").count()


def test_by_default_events_are_kept_for_ever(make_endpoint):
    make_endpoint()
    old_events(1, days=9000)

    assert prune() == {}


def test_a_key_outlives_its_payload_and_then_goes_too(endpoint):
    handler("shop", name="applies")(apply)
    recent, old, ancient = (backdate(send(name), days) for name, days in (("recent", 6), ("old", 8), ("ancient", 31)))
    drain()

    assert prune(dry_run=True) == {"events": 1, "payloads": 1}
    assert prune() == {"events": 1, "payloads": 1}

    assert fresh(recent).payload["event_id"] == "recent"
    assert (fresh(old).payload, bytes(fresh(old).body), fresh(old).headers) == (None, b"", {})
    assert not Message.objects.filter(pk=ancient.pk).exists()
    send("old"), send("ancient")
    drain()
    assert effects() == ["recent", "old", "ancient", "ancient"]
    backdate(old, 31)
    assert prune() == {"events": 1}


def test_only_finished_events_are_pruned(endpoint):
    fail_on("fail")
    fail_on("retry", error=ValueError, name="retries")
    events = [backdate(send(event_type=kind), 100) for kind in ("fail", "retry", "replayed")]
    drain(raise_errors=False)
    replay(Filters(type="replayed").events())
    events.append(backdate(send(), 100))

    assert prune() == {}
    assert all(fresh(event).payload for event in events)


@pytest.mark.parametrize("days", [10, 40])
def test_error_texts_go_with_the_payload(endpoint, days):
    outcomes = iter([0, 1])
    handler("shop", name="flaky")(lambda event: 1 / next(outcomes))
    backdate(send(), days)
    drain(advance=60, raise_errors=False)
    assert Attempt.objects.count() == 1

    prune()

    assert not Attempt.objects.exists()


def test_longer_retention_in_settings_counts_before_the_row_knows_it(db, settings):
    entry = {"provider": "generic", "secrets": "a-secret-for-tests"}
    settings.WEBHOOK_INBOX = {"ENDPOINTS": {"shop": {**entry, "keep_payloads_days": 1}}, "USE_CELERY": False}
    old_events(1)
    settings.WEBHOOK_INBOX = {"ENDPOINTS": {"shop": {**entry, "keep_payloads_days": 99}}, "USE_CELERY": False}

    assert prune() == {}


def test_rejections_are_bounded_but_none_that_waits_for_a_person_goes(endpoint):
    for body in ("unresolved", "dismissed", "erased"):
        send_webhook("shop", body)
    dismiss(Rejection.objects.get(body=b"dismissed"))
    erase(Filters(value="erased"))
    start_capture(endpoint)
    send_webhook("shop", {}, headers={"X-Webhook-Signature": "v1=" + "0" * 64})
    assert prune() == {}

    Rejection.objects.update(received_at=days_ago(8))
    assert prune() == {"captures": 1, "payloads": 1}
    Rejection.objects.update(received_at=days_ago(31))
    assert prune() == {"rejections": 2}

    assert sorted(Rejection.objects.values_list("resolution", flat=True)) == ["", "erased"]
    assert Rejection.objects.get(resolution="").request().body == b"unresolved"


def test_the_inboxs_own_records_are_bounded(make_endpoint):
    endpoint = make_endpoint()
    fail_on("fail")
    failed = send(event_type="fail")
    drain(raise_errors=False)
    replay(InboxEvent.objects.all())
    send("waiting")
    drain(raise_errors=False)
    under_way = replay(Filters(event_id="waiting").events())
    Attempt.objects.update(created_at=days_ago(91))
    models.Replay.objects.update(created_at=days_ago(91))
    for days in (1, 91):
        models.Worker.objects.create(name=f"worker {days}", seen_at=days_ago(days))
        endpoint.notices.create(verified=True, received_at=days_ago(days))
        endpoint.secrets.create(encrypted_value="x", expires_at=days_ago(days))
        endpoint.rejection_counts.create(reason="invalid_payload", hour=time.time() // 3600 - 24 * days, count=1)

    kinds = ("attempts", "workers", "notices", "secrets", "rejection_counts", "replays", "replay_labels")
    assert prune(dry_run=True) == prune() == dict.fromkeys(kinds, 1)

    assert Attempt.objects.get().is_open
    assert (fresh(failed).replay, models.Replay.objects.get()) == (None, under_way)


def test_pruning_goes_in_short_steps_that_any_process_can_take(endpoint, clock):
    old_events(2)
    models.Worker.objects.create(name="gone", seen_at=days_ago(9))
    clock.tick = 0.3

    steps = [Pruner().step(None)]
    assert (pruned(), models.Worker.objects.count()) == (2, 1)
    while steps[-1].position:
        steps.append(Pruner().step(json.loads(json.dumps(steps[-1].position))))

    assert not models.Worker.objects.exists()
    assert [step.rest for step in steps] == [1] * (len(steps) - 1) + [600]


def test_workers_share_one_round_of_pruning(endpoint):
    old_events(1)
    work(None, lambda: False, drain=True)
    while models.Upkeep.objects.filter(name="prune", position__isnull=False).update(due=0):
        work(None, lambda: False, drain=True)
    assert pruned() == 1

    old_events(1)
    work(None, lambda: False, drain=True)
    assert pruned() == 1


def test_a_round_stops_when_retention_is_changed(endpoint, clock):
    old_events(1)
    pruner = Pruner()
    clock.now, clock.tick = 100, 1
    position = pruner.step(None).position
    old_events(1)
    WebhookEndpoint.objects.update(keep_payloads_days=None)

    pruner.step(position)

    assert pruned() == 1


def test_a_fault_in_pruning_does_not_reach_the_worker(endpoint, clock, monkeypatch, caplog):
    old_events(1)
    with monkeypatch.context() as broken:
        broken.setattr(retention, "ends", None)
        work(None, lambda: False, drain=True)
    assert "A periodic task of the worker failed" in caplog.text

    models.Upkeep.objects.update(due=0)
    work(None, lambda: False, drain=True)
    assert pruned() == 1


def test_idle_endpoints_cost_no_query_each(db, django_assert_max_num_queries):
    WebhookEndpoint.objects.bulk_create(
        WebhookEndpoint(slug=f"t{number}", provider="generic", keep_payloads_days=7) for number in range(1000)
    )
    with django_assert_max_num_queries(50):
        assert prune() == {}


@pytest.mark.postgres
@pytest.mark.django_db(transaction=True)
def test_pruning_passes_over_locked_rows(endpoint):
    locked, _ = old_events(2)
    models.Worker.objects.create(name="locked", seen_at=days_ago(9))

    def prune_elsewhere():
        try:
            return prune()
        finally:
            connection.close()

    with ThreadPoolExecutor(1) as pool, transaction.atomic():
        InboxEvent.objects.filter(pk=locked.pk).update(status="retrying", ready=True)
        models.Worker.objects.update(seen_at=days_ago(0))
        assert pool.submit(prune_elsewhere).result(timeout=10) == {"payloads": 1}

    assert fresh(locked).payload
