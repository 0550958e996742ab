import asyncio
import logging
import sys
import threading
import time
from contextlib import suppress

import pytest
from django.db import DatabaseError, IntegrityError, connection, transaction

from tests.processing.helpers import apply, effects, send, status
from tests.testapp.models import Effect
from webhook_inbox import PermanentError, RetryLater, batch_handler, handler
from webhook_inbox.models import Attempt, InboxEvent
from webhook_inbox.processing.failures import backoff
from webhook_inbox.testing import drain


def failing(times, error=RuntimeError):
    runs = []

    def fail(event):
        runs.append(event.event_id)
        apply(event)
        if len(runs) <= times:
            raise error

    return fail, runs


def test_a_failed_run_rolls_back_and_is_retried_with_backoff(shop):
    fail, runs = failing(2)
    handler("shop")(fail)
    event = send()

    with pytest.raises(RuntimeError):
        drain()
    assert (status(event), effects()) == ("retrying", [])
    drain(advance=7)
    assert len(runs) == 1
    drain(advance=10, raise_errors=False)
    assert len(runs) == 2
    drain(advance=20)
    assert (status(event), effects()) == ("processed", [event.event_id])
    assert list(Attempt.objects.order_by("pk").values_list("number", "is_open")) == [(1, False), (2, False)]


def test_the_default_attempts_span_about_two_days():
    assert 1.7 < sum(map(backoff, range(1, 20))) / 86400 < 2.3


def test_the_last_attempt_fails_the_event_and_is_logged_with_its_traceback(shop, caplog):
    fail, runs = failing(99, ValueError("bad \0 text \ud800"))
    handler("shop", max_attempts=3)(fail)
    event = send()
    drain(advance=10**6, raise_errors=False)

    assert (status(event), len(runs)) == ("failed", 3)
    last = Attempt.objects.get(is_open=True)
    assert (last.outcome, last.error_type, last.error) == ("failed", "ValueError", "bad \\u0000 text \\ud800")
    assert last.location.startswith(f"{__name__}.failing.<locals>.fail:")
    assert "raise error" in last.traceback
    assert Attempt.objects.values("group").distinct().count() == 1
    (record,) = [record for record in caplog.records if record.levelno >= logging.ERROR]
    assert record.exc_info[0] is ValueError
    caplog.clear()


def test_handlers_of_one_event_succeed_retry_and_fail_alone(shop):
    handler("shop", name="hopeless")(failing(9, PermanentError("no"))[0])
    flaky, flaky_runs = failing(1)
    handler("shop", name="flaky")(flaky)
    steady, steady_runs = failing(0)
    handler("shop", name="steady")(steady)
    event = send()

    drain(raise_errors=False)
    assert (status(event), len(effects())) == ("retrying", 1)
    drain(advance=10)
    assert (status(event), len(effects()), len(flaky_runs), len(steady_runs)) == ("failed", 2, 2, 1)
    assert Attempt.objects.get(is_open=True).handler == "hopeless"


def test_retry_later_uses_no_attempt(shop):
    wait, runs = failing(5, RetryLater(after=60))
    handler("shop", max_attempts=1)(wait)
    event = send()
    drain(advance=59)
    assert (status(event), len(runs), effects()) == ("retrying", 1, [])
    drain(advance=301)
    assert (status(event), len(effects()), Attempt.objects.count()) == ("processed", 1, 0)


def test_retry_later_gives_up_after_three_days(endpoint):
    wait, runs = failing(99, RetryLater(after=2 * 86400))
    handler("shop")(wait)
    event = send()
    with pytest.raises(PermanentError, match="three days"):
        drain(advance=3 * 86400 + 1)
    assert (status(event), len(runs)) == ("failed", 3)


def test_a_handler_without_a_transaction_keeps_its_writes(shop):
    fail, _ = failing(1)
    handler("shop", atomic=False)(fail)
    event = send()
    drain(advance=10, raise_errors=False)
    assert (status(event), len(effects())) == ("processed", 2)


def swallow_an_orm_error(event):
    with suppress(IntegrityError):
        Effect.objects.create(event_id=None)


def swallow_a_raw_error(event):
    if connection.vendor == "sqlite":
        raise RuntimeError("SQLite's transaction survives a failed statement, so there is nothing to swallow.")
    with suppress(DatabaseError), connection.cursor() as cursor:
        cursor.execute("SELECT 1 / 0")


def break_a_deferred_constraint(event):
    Effect.objects.create(event_id="orphan", cause_id=10**9)


@pytest.mark.parametrize(
    "trap", [swallow_an_orm_error, swallow_a_raw_error, break_a_deferred_constraint, lambda event: sys.exit(1)]
)
def test_a_transaction_trap_is_a_failure_of_that_event_alone(shop, trap):
    hooks = []

    @handler("shop")
    def handle(event):
        apply(event)
        transaction.on_commit(lambda: hooks.append(event.event_id))
        if event.event_id == "trapped":
            trap(event)

    events = [send("before"), send("trapped"), send("after")]
    drain(raise_errors=False)
    assert [status(event) for event in events] == ["processed", "retrying", "processed"]
    assert effects() == hooks == ["before", "after"]
    assert Attempt.objects.get().event_id == events[1].pk


def test_a_commit_hook_that_raises_is_recorded_and_the_handler_stays_done(shop):
    ran = []

    @handler("shop")
    def handle(event):
        apply(event)
        transaction.on_commit(lambda: 1 / 0)
        transaction.on_commit(lambda: ran.append(status(event)))

    event = send()
    drain(advance=600)
    assert (status(event), len(effects()), ran) == ("processed", 1, ["processed"])
    assert list(Attempt.objects.values_list("outcome", "error_type")) == [("hook_failed", "ZeroDivisionError")]


def sleep_and_swallow(event):
    apply(event)
    with suppress(Exception):
        time.sleep(60)


def spin(event):
    apply(event)
    while True:
        pass


def query_for_ever(event):
    with connection.cursor() as cursor:
        cursor.execute("WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i FROM n) SELECT count(*) FROM n")


def outlast_the_interruption(event):
    apply(event)
    with suppress(BaseException):
        time.sleep(60)


async def await_for_ever(event):
    await Effect.objects.acreate(event_id="async")
    await asyncio.sleep(60)


@pytest.mark.parametrize("slow", [sleep_and_swallow, spin, query_for_ever, outlast_the_interruption, await_for_ever])
def test_a_run_past_its_timeout_is_interrupted_and_cannot_commit(shop, slow):
    handler("shop", timeout=0.1)(slow)
    event = send()
    drain(raise_errors=False)
    assert (status(event), effects(), Attempt.objects.get().error_type) == ("retrying", [], "HandlerTimeout")


@pytest.mark.django_db(transaction=True)
def test_a_run_in_another_thread_is_interrupted_too(endpoint):
    handler("shop", timeout=0.1)(spin)
    send()
    thread = threading.Thread(target=lambda: (drain(raise_errors=False), connection.close()), daemon=True)
    thread.start()
    thread.join(30)
    assert (InboxEvent.objects.get().status, effects()) == ("retrying", [])


def test_a_list_that_asks_to_wait_is_deferred_whole(shop):
    calls = []

    @batch_handler("shop")
    def wait_once(events):
        calls.append(len(events))
        if len(calls) == 1:
            raise RetryLater(after=60)

    events = [send() for _ in range(20)]
    drain()
    assert (calls, {status(event) for event in events}) == ([20], {"retrying"})
    drain(advance=60)
    assert (calls, {status(event) for event in events}, Attempt.objects.count()) == ([20, 20], {"processed"}, 0)


def test_a_list_that_times_out_is_recorded_at_once_and_then_only_its_culprit_fails(shop, caplog):
    calls = []

    @batch_handler("shop", timeout=0.3, max_attempts=1)
    def hang(events):
        calls.append([event.event_id for event in events])
        Effect.objects.bulk_create(Effect(event_id=event.event_id) for event in events)
        if "5" in calls[-1]:
            time.sleep(60)

    events = [send(str(number)) for number in range(8)]
    drain(raise_errors=False)
    assert (len(calls), Attempt.objects.filter(error_type="HandlerTimeout").count()) == (1, 8)
    assert "HandlerTimeout" in caplog.text

    drain(advance=60, raise_errors=False)
    assert [status(event) for event in events] == ["processed"] * 5 + ["failed"] + ["processed"] * 2
    assert (sorted(effects()), sum("5" in call for call in calls)) == (list("0123467"), 2)
