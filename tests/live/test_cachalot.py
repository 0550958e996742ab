"""django-cachalot, which caches every ORM query until it sees a write to one of its tables."""

import json
import time
from urllib.request import urlopen

import pytest

from tests.live import sender
from tests.live.deployment import ENDPOINT
from tests.servers import Redis
from webhook_inbox.receiving.endpoint_rows import CACHE_SECONDS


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


def test_a_dedupe_lookup_sees_a_write_that_the_cache_has_missed(site):
    site.env["INVALIDATE_RAW"] = "0"  # Or each request would empty the cache, and only a race could show the fault.
    providers = {"renaming": "tests.live.cached.providers.Renaming"}
    site.configure(PROVIDERS=providers, ENDPOINTS={"shop": ENDPOINT | {"provider": "renaming"}})
    site.start_web()
    site.send("old")
    renamed = sender.encode("new", formerly="old")
    assert sender.post(site.web.port, renamed).status == 200

    for table in ("inboxevent", "message"):
        site.query(f"DELETE FROM webhook_inbox_{table} RETURNING 1")

    assert sender.post(site.web.port, renamed).status == 202


def test_a_change_to_an_endpoint_that_the_cache_has_missed_is_seen(site):
    site.start_web()
    site.send("a")
    time.sleep(CACHE_SECONDS)  # So that the endpoint is read again, after the writes of its first request.
    assert post(site, "a") == 200

    site.query("UPDATE webhook_inbox_webhookendpoint SET enabled = false RETURNING 1")
    time.sleep(CACHE_SECONDS)

    assert post(site, "a") == 404
