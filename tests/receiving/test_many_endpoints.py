"""When many endpoints are busy, they share one snapshot, which must hide no change."""

from datetime import timedelta

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from tests.conftest import SECRET
from tests.live.sender import encode, sign
from webhook_inbox.models import EndpointSecret, WebhookEndpoint
from webhook_inbox.receiving import endpoint_rows, endpoints
from webhook_inbox.throttle import Throttle

pytestmark = [pytest.mark.postgres, pytest.mark.django_db(transaction=True)]


@pytest.fixture
def post(client, make_endpoint, monkeypatch):
    """Return a function that posts to a slug, each time as if a second had passed."""
    for slug in "ab":
        make_endpoint(slug)
    for throttle in ("_single_reads", "_second_looks"):
        monkeypatch.setattr(endpoints, throttle, Throttle(per_second=0, burst=0))
    for module in (endpoints, endpoint_rows):
        monkeypatch.setattr(module, "CACHE_SECONDS", 0)
    monkeypatch.setattr(endpoint_rows, "_MOST_OF_THE_TIME", float("inf"))

    def post(slug):
        body = encode("evt_1", "order.paid")
        return client.post(f"/webhooks/{slug}/", body, "application/json", headers=sign(body, SECRET)).status_code

    assert post("a") == 202
    return post


def test_nothing_is_read_again_while_nothing_changes(post):
    with CaptureQueriesContext(connection) as queries:
        assert post("b") == 202
    assert not [query for query in queries if "encrypted_options" in query["sql"]]


@pytest.mark.parametrize(
    ("change", "status"),
    [
        (lambda: WebhookEndpoint.objects.update(enabled=False), 404),
        (lambda: WebhookEndpoint.objects.update(allowed_ips=["192.0.2.1"]), 403),
        (lambda: EndpointSecret.objects.update(expires_at=timezone.now() - timedelta(seconds=1)), 503),
        (lambda: connection.cursor().execute("DELETE FROM webhook_inbox_endpointsecret"), 503),
    ],
)
def test_a_change_by_another_process_is_seen(post, change, status):
    change()
    assert (post("a"), post("b")) == (status, status)
