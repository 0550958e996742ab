import time

import pytest

from tests.commands.helpers import webhooks
from tests.operations.helpers import backdate, fail_on
from tests.processing.helpers import send
from webhook_inbox.models import InboxEvent, Lease, WebhookEndpoint
from webhook_inbox.operations.health.status import endpoint_statuses
from webhook_inbox.testing import drain, send_webhook

pytestmark = pytest.mark.usefixtures("endpoint")


def problems():
    result = webhooks("status", "--check", "--json")
    assert result.code == (1 if result.json["problems"] else 0)
    return " ".join(result.json["problems"])


def test_status_shows_backlog_failures_rejections_and_workers(make_endpoint):
    make_endpoint("idle", paused=True)
    fail_on("bad")
    send(event_type="bad")
    last = send()
    send_webhook("shop", {}, headers={"X-Webhook-Signature": "v1=" + "0" * 64})
    webhooks("work", "--drain")
    backdate(send(), 3)

    data, text = webhooks("status", "--json").json, webhooks("status")

    idle, shop = data["endpoints"]
    assert (idle["state"], idle["backlog"], idle["last_event_at"]) == ("paused", 0, None)
    assert (shop["backlog"], shop["failed"], shop["last_event_at"]) == (1, 1, last.received_at.isoformat())
    assert shop["oldest_waiting_seconds"] == pytest.approx(3 * 86400, abs=600)
    assert (data["rejections"], len(data["workers"])) == ({"signature_mismatch": 1}, 1)
    assert text.code == 0
    assert text.out.splitlines()[1].split()[:6] == ["shop", "active", "1", "3", "d", "1"]
    assert data["failure_groups"][0]["group"] in text.out


def test_a_failed_event_needs_a_person_and_a_retrying_one_does_not():
    fail_on("retry", error=ValueError, name="retries")
    fail_on("fail")
    send(event_type="retry")
    drain(raise_errors=False)
    assert problems() == ""

    send(event_type="fail")
    drain(raise_errors=False)
    assert "1 event failed" in problems()


def test_an_authentic_rejection_needs_a_person_and_a_forgery_does_not():
    send_webhook("shop", {}, headers={"X-Webhook-Signature": "v1=" + "0" * 64})
    assert problems() == ""

    send_webhook("shop", "broken")
    assert "1 authentic request" in problems()


@pytest.mark.parametrize("state", [{"ready": True}, {"ready": False, "status": "retrying"}])
def test_overdue_work_needs_a_person_unless_it_is_paused(state):
    send()
    InboxEvent.objects.update(due=time.time() - 200, **state)
    assert problems() == ""

    InboxEvent.objects.update(due=time.time() - 400)
    assert "overdue" in problems()

    webhooks("pause", "shop")
    assert problems() == ""


def test_a_dead_workers_event_is_overdue_and_a_long_handlers_is_not():
    send()
    InboxEvent.objects.update(status="processing", ready=False, claim=1, step=1, due=1, lease_expires=time.time() - 400)
    assert "overdue" in problems()

    Lease.objects.create(claim=1, expires=time.time() + 60)
    assert problems() == ""


def test_a_secret_under_a_fallback_key_needs_a_person_until_it_is_encrypted_again(settings):
    settings.SECRET_KEY, settings.SECRET_KEY_FALLBACKS = "new", [settings.SECRET_KEY]
    assert "reencrypt" in problems()

    assert webhooks("reencrypt", "--json").json == {"reencrypted": 1, "undecryptable": []}
    assert problems() == ""


def test_many_endpoints_cost_no_more_queries(django_assert_num_queries):
    send()
    WebhookEndpoint.objects.bulk_create(WebhookEndpoint(slug=f"a{n}", provider="generic") for n in range(600))

    with django_assert_num_queries(3):
        assert len(endpoint_statuses(WebhookEndpoint.objects.all())) == 601
    text = webhooks("status").out
    assert text.splitlines()[1].startswith("shop ")
    assert "And 571 others" in text
