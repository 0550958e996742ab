"""Workers of several releases in one process. tests/live/test_deploys.py has them as real processes."""

import functools

import pytest

from tests.processing.helpers import apply, effects, running, send, status
from webhook_inbox import handler
from webhook_inbox.models import Attempt, InboxEvent
from webhook_inbox.operations.pausing import pause_endpoint
from webhook_inbox.operations.replaying import progress, replay
from webhook_inbox.processing.releases import Presence
from webhook_inbox.processing.worker import Worker
from webhook_inbox.testing import drain


@pytest.fixture(autouse=True)
def handlers(endpoint):
    for name in ("old", "new"):
        handler("shop", name=name)(functools.partial(apply, handler=name))


def start(*names):
    """Return a function that lets a worker with these handlers work, and returns that worker."""
    with running(*names):
        worker = Worker(presence=Presence(lambda: None))

    def work():
        with running(*names):
            worker.work()
        return worker

    work()
    return work


def test_workers_with_one_host_name_and_process_id_see_each_other():
    old, new = start("old"), start("old", "new")
    event = send("evt")
    old()
    assert (status(event), effects()) == ("received", [])
    new()
    assert (status(event), effects("old"), effects("new")) == ("processed", ["evt"], ["evt"])


def test_a_worker_looks_again_for_the_other_release_unless_the_endpoint_is_paused(endpoint):
    old, _ = start("old"), start("old", "new")
    send()
    assert old().next_due() is not None
    pause_endpoint(endpoint)
    assert old().next_due() is None


@pytest.mark.parametrize("release", [["new"], []], ids=["renamed", "removed"])
def test_a_handler_that_has_only_ever_crashed_is_not_forgotten(release):
    event = send()
    InboxEvent.objects.update(suspect=True, running="old")
    with running(*release):
        drain(raise_errors=False)
    assert (status(event), effects()) == ("failed", [])
    assert "'old'" in Attempt.objects.get(handler="old").error


def test_a_forced_handler_that_no_worker_has_fails_the_replay_whatever_else_retries():
    errors = [RuntimeError] * 2

    @handler("shop", name="flaky")
    def flaky(event):
        if errors:
            raise errors.pop()

    event = send()
    drain(raise_errors=False)
    record = replay(InboxEvent.objects.all(), handler="old", force=True)
    with running("new", "flaky"):
        drain(advance=3600, raise_errors=False)
    assert (status(event), progress(record).failed, len(effects("old"))) == ("failed", 1, 1)
