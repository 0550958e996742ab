"""What is counted and kept of refused requests, and that no credential is."""

import logging
import time

import pytest
from django.apps import apps
from django.db.models import Sum
from django.utils.log import AdminEmailHandler

from tests.conftest import SECRET
from tests.providers.sender import stored
from tests.receiving.sender import DUPLICATE, outcome, post
from webhook_inbox.models import Rejection, RejectionCount, WebhookEndpoint
from webhook_inbox.receiving import rejections, tallies

pytestmark = pytest.mark.usefixtures("endpoint")


def counts():
    return dict(RejectionCount.objects.values_list("reason").annotate(Sum("count")))


def test_a_forgery_is_sampled_without_its_body():
    response = post(secret="wrong", REMOTE_ADDR="192.0.2.7")

    sample = Rejection.objects.get()
    assert (sample.authentic, sample.request(), sample.size) == (False, None, 17)
    assert (sample.request_id, sample.client_ip) == (response["X-Request-Id"], "192.0.2.7")


def test_samples_are_capped_but_all_are_counted_and_nothing_authentic_is_pushed_out(make_endpoint, monkeypatch):
    monkeypatch.setattr(rejections, "MOST_SAMPLES", 3)
    make_endpoint("other")
    post(b"{")
    post(path="/webhooks/other/", secret="wrong")

    request_ids = [post(secret="wrong")["X-Request-Id"] for _ in range(10)]

    assert [each.request_id for each in Rejection.objects.order_by("pk")[2:]] == request_ids[-3:]
    assert counts() == {"invalid_payload": 1, "signature_mismatch": 11}


@pytest.mark.django_db(transaction=True)
def test_a_flood_writes_little_and_is_counted_in_full(monkeypatch):
    class Timer:
        waiting = []

        def __init__(self, delay, function):
            self.start = lambda: self.waiting.append(function)

    monkeypatch.setattr(tallies.threading, "Timer", Timer)
    monkeypatch.setattr("webhook_inbox.throttle.monotonic", lambda: 0)

    for _ in range(100):
        post(secret="wrong")

    assert (Rejection.objects.count(), counts()) == (10, {"signature_mismatch": 30})
    (write,) = Timer.waiting
    write()
    assert counts() == {"signature_mismatch": 100}


def test_a_capture_keeps_the_body_encrypted_until_it_ends():
    WebhookEndpoint.objects.update(capture_until=time.time() + 600)
    post(b"captured", secret="wrong")
    WebhookEndpoint.objects.update(capture_until=time.time() - 1)
    post(b"too late", secret="wrong")

    captured, late = Rejection.objects.order_by("pk")
    assert (captured.body, captured.request().body, late.request()) == (None, b"captured", None)


def test_an_authentic_body_is_kept_once():
    for body in (b"{", b"{}", b"{"):
        post(body)

    assert [(each.reason, bytes(each.body), each.times) for each in Rejection.objects.order_by("pk")] == [
        ("invalid_payload", b"{", 2),
        ("missing_event_id", b"{}", 1),
    ]


@pytest.mark.parametrize("other", [2, True, "1"])
def test_a_stored_id_with_another_payload_is_a_duplicate_and_is_kept(other):
    post({"event_id": "1", "paid": 1})

    assert [outcome(post({"event_id": "1", "paid": other})) for _ in range(2)] == [DUPLICATE] * 2

    kept = Rejection.objects.get()
    assert (kept.reason, kept.authentic, kept.event_id, kept.times) == ("conflicting_duplicate", True, "1", 2)
    assert [event.payload["paid"] for event in stored()] == [1]


def test_another_order_of_keys_is_no_other_payload():
    post({"event_id": "1", "paid": 1})
    post({"paid": 1, "event_id": "1"})

    assert not Rejection.objects.exists()


# Built here, since an error report quotes the source lines of its frames.
HIDDEN = "-".join(["must", "not", "show"])
CREDENTIALS = {
    "path": f"/webhooks/shop/?token={HIDDEN}&{HIDDEN}",
    "headers": {
        "Authorization": f"Bearer {HIDDEN}",
        "Cookie": f"id={HIDDEN}",
        "X-Shopify-Hmac-Sha256": HIDDEN,
        "Paypal-Transmission-Sig": HIDDEN,
        "X-Original-Uri": f"/?token={HIDDEN}",
    },
    "RAW_URI": f"/webhooks/shop/?token={HIDDEN}",
}


def test_no_row_or_log_holds_a_credential(caplog):
    caplog.set_level(logging.DEBUG)

    statuses = [post(**CREDENTIALS, **case).status_code for case in ({}, {"secret": "wrong"}, {"payload": b"{"})]

    rows = [list(model.objects.values()) for model in apps.get_app_config("webhook_inbox").get_models()]
    assert statuses == [202, 401, 400]
    assert HIDDEN not in repr([rows, [vars(record) for record in caplog.records]])


@pytest.fixture
def mails():
    """The text and the HTML of what Django would mail to ADMINS, were it told of every warning."""
    texts = []

    class Collector(AdminEmailHandler):
        def send_mail(self, subject, message, *, html_message, **_):
            texts.append(subject + message + html_message)

    handler = Collector(include_html=True)
    logging.getLogger().addHandler(handler)
    yield texts
    logging.getLogger().removeHandler(handler)


@pytest.mark.parametrize("statement", ['JOIN "webhook_inbox_endpointsecret"', "INTO webhook_inbox_message"])
def test_an_outage_mails_no_credential_and_no_payload(mails, failing_sql, make_endpoint, statement):
    make_endpoint("own", "token", HIDDEN, options={"token_header": "X-Plain"})
    form = {"content_type": "application/x-www-form-urlencoded", "headers": {"X-Plain": HIDDEN}}

    with failing_sql(statement):
        assert post({"event_id": "1", "card": HIDDEN}, **CREDENTIALS).status_code == 503
        assert post(f"field={HIDDEN}".encode(), path="/webhooks/own/", **form).status_code == 503

    assert sum("REQUEST_METHOD" in mail for mail in mails) == 2
    assert not any(HIDDEN in mail or SECRET in mail for mail in mails)
