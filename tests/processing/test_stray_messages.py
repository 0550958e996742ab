"""A broker may deliver a task message twice, or early."""

import time
from unittest import mock

import pytest

from tests.testapp.models import Effect
from webhook_inbox import RetryLater, handler, tasks
from webhook_inbox.testing import send_webhook

pytestmark = pytest.mark.django_db(transaction=True)


@pytest.fixture(autouse=True)
def _own_worker():
    with mock.patch.object(tasks._slot, "workers", {}):
        yield


def deliver_a_wake_up():
    tasks.work.apply(args=["celery", time.time()], throw=True)


def test_a_second_message_runs_nothing_again(endpoint):
    @handler("shop")
    def apply(event):
        Effect.objects.create(event_id=event.event_id)

    send_webhook("shop")
    deliver_a_wake_up()
    deliver_a_wake_up()

    assert Effect.objects.count() == 1


def test_an_early_message_does_not_bring_a_retry_forward(endpoint):
    runs = []

    @handler("shop")
    def wait(event):
        runs.append(event.event_id)
        raise RetryLater(after=3600)

    send_webhook("shop", event_id="evt_1")
    deliver_a_wake_up()
    deliver_a_wake_up()

    assert runs == ["evt_1"]
