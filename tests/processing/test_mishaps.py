"""Handlers, receivers and chores that upset the worker itself."""

import sys
import time
from functools import partial

import pytest
from django.core.exceptions import ImproperlyConfigured
from django.db import OperationalError, connection, transaction

from tests.processing.helpers import apply, effects, send, status
from tests.testapp.models import Effect
from webhook_inbox import RetryLater, handler, signals
from webhook_inbox.checks import check_inbox
from webhook_inbox.models import Attempt, InboxEvent
from webhook_inbox.operations import working
from webhook_inbox.operations.replaying import cancel, replay
from webhook_inbox.processing import failures
from webhook_inbox.testing import drain


def interrupted_on_entering_a_block():
    transaction.atomic().__enter__()
    raise RuntimeError


def suspended_inside_a_block():
    def rows():
        with transaction.atomic():
            yield

    unfinished = rows()
    next(unfinished)
    raise RuntimeError


def returned_from_inside_a_block():
    transaction.atomic().__enter__()


@pytest.mark.parametrize("atomic", [True, False])
@pytest.mark.parametrize(
    "mishap", [interrupted_on_entering_a_block, suspended_inside_a_block, returned_from_inside_a_block]
)
def test_a_block_that_is_left_open_fails_that_run_alone(shop, mishap, atomic):
    mishaps = [mishap]

    @handler("shop", atomic=atomic)
    def handle(event):
        if atomic:
            apply(event)
        if event.event_id == "unlucky" and mishaps:
            mishaps.pop()()
        if not atomic:
            apply(event)

    depth = len(connection.atomic_blocks)
    send("before"), send("unlucky"), send("after")
    drain(advance=10, raise_errors=False)
    assert effects() == ["before", "after", "unlucky"]
    assert len(connection.atomic_blocks) == depth


def test_a_database_error_without_a_transaction_is_a_failure_of_that_event_alone(shop):
    @handler("shop", atomic=False)
    def handle(event):
        Effect.objects.create(event_id=None if event.event_id == "bad" else event.event_id)

    bad, _ = send("bad"), send("good")
    drain(raise_errors=False)
    assert (status(bad), effects(), Attempt.objects.get().error_type) == ("retrying", ["good"], "IntegrityError")


def test_a_commit_hook_may_register_another(shop):
    handler("shop")(lambda event: transaction.on_commit(lambda: transaction.on_commit(lambda: apply(event))))
    send("chained")
    drain()
    assert effects() == ["chained"]


def test_a_subclass_of_retry_later_need_not_say_how_long(endpoint):
    class NotYet(RetryLater):
        def __init__(self):
            pass

    @handler("shop")
    def handle(event):
        raise NotYet

    event = send()
    drain()
    assert status(event) == "retrying"


@pytest.mark.parametrize("receiver", [lambda **_: sys.exit(1), partial(lambda **_: 1 / 0), lambda **_: time.sleep(600)])
def test_no_receiver_stops_the_worker(shop, receiver, request, settings):
    settings.WEBHOOK_INBOX = {**settings.WEBHOOK_INBOX, "HANDLER_TIMEOUT": 0.5}
    handler("shop")(apply)
    send("first"), send("second")
    signals.event_processed.connect(receiver)
    request.addfinalizer(lambda: signals.event_processed.disconnect(receiver))
    drain(advance=600, raise_errors=False)
    assert effects() == ["first", "second"]


def test_a_chore_that_raises_is_logged_and_the_work_goes_on(endpoint, monkeypatch, caplog):
    monkeypatch.setattr(working.traffic, "count_next_block", lambda: 1 / 0)
    handler("shop")(apply)
    send("first")
    working.work(None, lambda: False, drain=True)
    assert effects() == ["first"]
    assert "ZeroDivisionError" in caplog.text


@pytest.mark.django_db(transaction=True)
@pytest.mark.parametrize("fault", [OperationalError, TypeError])
def test_an_event_whose_failure_cannot_be_recorded_does_not_block_the_others(endpoint, monkeypatch, fault):
    attempt_of, runs = failures.attempt_of, []

    def refuse_value_errors(job, error, seconds):
        if isinstance(error, ValueError):
            raise fault
        return attempt_of(job, error, seconds)

    monkeypatch.setattr(failures, "attempt_of", refuse_value_errors)
    monkeypatch.setattr(working, "_SECONDS_AFTER_FAULT", 0)

    @handler("shop")
    def handle(event):
        runs.append(event.event_id)
        if event.event_id == "poison":
            raise ValueError

    poison, _ = send("poison"), send("next")
    working.work(None, lambda: "next" in runs or len(runs) > 5)
    assert (runs, status(poison)) == (["poison", "poison", "next"], "retrying")


@pytest.mark.django_db(transaction=True)
def test_without_autocommit_nothing_is_acknowledged_since_nothing_would_be_committed(endpoint, client, monkeypatch):
    monkeypatch.setitem(connection.settings_dict, "AUTOCOMMIT", False)

    assert client.post(endpoint.get_absolute_url(), b"{}", "application/json").status_code == 503
    assert [each.id for each in check_inbox()] == ["webhook_inbox.E009"]
    with pytest.raises(ImproperlyConfigured, match="AUTOCOMMIT"):
        endpoint.ingest({"event_id": "backfilled"})


def test_a_retrying_event_that_is_given_back_during_a_cancel_is_not_stranded(endpoint):
    errors = [RuntimeError]

    @handler("shop")
    def handle(event):
        if errors:
            raise errors.pop()

    event = send()
    drain(raise_errors=False)
    record, steps = (
        replay(InboxEvent.objects.all()),
        [
            "status = 'processing', claim = 1, step = 1, ready = false",
            "status = 'retrying', claim = NULL, ready = true",
        ],
    )

    def claim_then_give_back(execute, sql, *arguments):
        if steps and sql.startswith('UPDATE "webhook_inbox_inboxevent"'):
            execute(f"UPDATE webhook_inbox_inboxevent SET {steps.pop(0)}", None, *arguments[1:])
        return execute(sql, *arguments)

    with connection.execute_wrapper(claim_then_give_back):
        cancel(record)
    drain(advance=10)
    assert (steps, status(event)) == ([], "processed")
