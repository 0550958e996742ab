"""django-cachalot, which caches every ORM query until it sees a write to one of its tables."""

import json
from urllib.request import urlopen

import pytest

from tests.live import sender
from tests.servers import Redis


@pytest.fixture(autouse=True)
def _cachalot(site):
    site.env["DJANGO_SETTINGS_MODULE"] = "tests.live.cached.settings"


@pytest.fixture
def shared_cache(site):
    site.env["CACHE_URL"] = site.enter_context(Redis()).url()


def seen_by_the_host(site):
    with urlopen(site.web.url("/rows/")) as response:
        return json.load(response)


def post(site, event_id):
    return sender.post(site.web.port, sender.encode(event_id)).status


def test_the_host_reads_the_events_that_have_arrived(site, shared_cache):
    site.start_web()
    assert seen_by_the_host(site)["statuses"] == {}

    assert [post(site, event_id) for event_id in "abab"] == [202, 202, 200, 200]

    assert seen_by_the_host(site)["statuses"] == {"a": "received", "b": "received"}


def test_the_host_reads_what_was_committed_before_a_handler_raised(site, shared_cache):
    site.configure(MAX_ATTEMPTS=1)
    site.start_web()
    site.send("before"), site.send("raises", act="fail"), site.send("after")
    assert seen_by_the_host(site)["effects"] == []

    site.start_worker()
    site.assert_handled_once("before", "after")

    statuses = {"before": "processed", "raises": "failed", "after": "processed"}
    # cachalot clears its entries just after each commit.
    site.wait_until(
        lambda: seen_by_the_host(site) == {"statuses": statuses, "effects": ["after", "before"]}, "current rows"
    )
