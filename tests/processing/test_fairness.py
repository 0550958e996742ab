"""How one worker shares its time between endpoints, on a clock that only handlers move."""

from collections import Counter

import pytest

from webhook_inbox import handler
from webhook_inbox.operations.pausing import resume_endpoint
from webhook_inbox.processing import batch
from webhook_inbox.processing.worker import Worker


@pytest.fixture
def run(make_endpoint, monkeypatch):
    """Return a function that gives endpoints a backlog, and returns their slugs in the order of the runs."""
    now, runs = [0], []
    monkeypatch.setattr(batch, "monotonic", lambda: now[0])
    monkeypatch.setattr("webhook_inbox.processing.leases.MAX_HOLD_SECONDS", 3600)
    monkeypatch.setattr("webhook_inbox.processing.worker.USUAL_SIZE", 20)

    @handler("shop")
    def handle(event):
        runs.append(event.endpoint.slug)
        now[0] += 1 if event.endpoint.slug == "slow" else 0.001

    def run(**backlogs):
        for slug, count in backlogs.items():
            endpoint = make_endpoint(slug, source="shop")
            for number in range(count):
                endpoint.ingest({"event_id": str(number)})
        Worker().work()
        assert Counter(runs) == backlogs
        return runs

    return run


def test_an_endpoint_that_is_claimed_behind_a_slow_one_gets_its_turn(run):
    runs = run(busy=60, slow=10, quiet=1)
    assert runs[: runs.index("quiet")].count("slow") == 1


def test_a_slow_endpoint_does_not_set_the_pace_of_a_quick_one(run):
    runs = run(slow=25, quick=40)
    assert "quick" not in runs[45:]


def test_a_backlog_of_newer_events_does_not_hide_an_older_one_of_another_endpoint(make_endpoint, monkeypatch):
    now, runs = [0], []
    monkeypatch.setattr("webhook_inbox.processing.worker.monotonic", lambda: now[0])
    monkeypatch.setattr("webhook_inbox.processing.worker.USUAL_SIZE", 2)
    busy, quiet = make_endpoint("busy", source="shop"), make_endpoint("quiet", source="shop", paused=True)

    @handler("shop")
    def handle(event):
        runs.append(event.endpoint.slug)
        now[0] += 0.1
        if len(runs) == 6:
            resume_endpoint(quiet)

    for endpoint, count in ((quiet, 1), (busy, 40)):
        for number in range(count):
            endpoint.ingest({"event_id": str(number)})
    Worker().work()
    assert runs.index("quiet") <= 12
