"""Each answer that a sender can get."""

import hashlib
import io
import time

import pytest
import time_machine
from django.test import RequestFactory

from tests.providers.sender import stored
from tests.receiving.sender import ACCEPTED, DUPLICATE, MISMATCH, outcome, post, signed_headers
from webhook_inbox.models import Rejection, WebhookEndpoint
from webhook_inbox.testing import send_webhook
from webhook_inbox.views import receive

pytestmark = pytest.mark.usefixtures("endpoint")
BODY = b'{"event_id": "1"}'


def test_an_event_is_stored_and_its_copy_is_a_duplicate(endpoint):
    body = b'{"event_id":"e","event_type":"paid","occurred_at":1700000000,"schema_version":2,"data":{"id":7}}'

    first, second = post(body, headers={"User-Agent": "shop/1"}), post(body)

    assert (first.status_code, first.json()) == (202, {"status": "accepted", "event_id": "e"})
    assert (second.status_code, second.json()) == (200, {"status": "duplicate", "event_id": "e"})
    (event,) = stored()
    assert (event.endpoint, event.event_type, event.status) == (endpoint, "paid", "received")
    assert (event.object_id, event.schema_version, event.occurred_at.timestamp()) == ("7", "2", 1_700_000_000)
    assert (bytes(event.body), event.payload_sha256) == (body, hashlib.sha256(body).hexdigest())
    assert (event.request_id, event.headers["user-agent"]) == (first["X-Request-Id"], "shop/1")


def test_another_provider_answers_both_with_an_empty_200(make_endpoint):
    make_endpoint("stripe", "stripe")

    responses = [send_webhook("stripe", event_id="evt_1") for _ in range(2)]

    assert [(response.status_code, response.content) for response in responses] == [(200, b"")] * 2
    assert len(stored()) == 1


@pytest.mark.parametrize(
    ("fault", "answer"),
    [
        ({"headers": {"X-Webhook-Signature": None}}, (400, "missing_required_headers")),
        ({"headers": {"X-Webhook-Signature": ""}}, (400, "missing_required_headers")),
        ({"headers": {"X-Webhook-Timestamp": None}}, (400, "missing_required_headers")),
        ({"timestamp": "yesterday"}, (400, "invalid_timestamp")),
        ({"timestamp": "9" * 5000}, (400, "invalid_timestamp")),
        ({"payload": b"{"}, (400, "invalid_payload")),
        ({"payload": {"type": "paid"}}, (400, "missing_event_id")),
        ({"payload": {"event_id": {"a": 1}}}, (400, "missing_event_id")),
        ({"headers": {"X-Webhook-Signature": "v1=xyz"}}, (401, "invalid_signature_format")),
        ({"headers": {"X-Webhook-Signature": "v1=00"}}, (401, "invalid_signature_format")),
        ({"headers": {"X-Webhook-Signature": "v1=" + "é" * 64}}, (401, "invalid_signature_format")),
        ({"timestamp": "9" * 19}, (401, "timestamp_out_of_window")),
        ({"secret": "another"}, MISMATCH),
        ({"secret": "another", "payload": b"{"}, MISMATCH),
        ({"method": "PUT"}, (405, "method_not_allowed")),
        ({"CONTENT_LENGTH": "", "HTTP_TRANSFER_ENCODING": "chunked"}, (411, "length_required")),
    ],
)
def test_a_refusal_names_its_reason_and_takes_no_key(fault, answer):
    response = post(**fault)

    assert outcome(response) == answer
    assert not response.cookies
    assert (stored(), Rejection.objects.get().reason) == ([], answer[1])
    assert outcome(post()) == ACCEPTED


@pytest.mark.parametrize(("age", "status"), [(300, 202), (-300, 202), (301, 401), (-301, 401)])
def test_the_window_reaches_both_ways(age, status):
    with time_machine.travel(1_800_000_000, tick=False):
        assert post(timestamp=1_800_000_000 - age).status_code == status


@pytest.mark.parametrize("form", ["{}", "v1={}", "v1=" + "0" * 64 + ", v1={}", "v0=x v1={}"])
def test_a_signature_may_be_bare_or_one_of_several(form):
    now = int(time.time())
    signature = signed_headers(BODY, timestamp=now)["X-Webhook-Signature"].removeprefix("v1=")

    assert outcome(post(timestamp=now, headers={"X-Webhook-Signature": form.format(signature)})) == ACCEPTED


def test_the_id_is_taken_from_the_first_place_that_has_one():
    headers = {"X-Webhook-Id": "header", "Idempotency-Key": "key"}

    post({"event_id": "own", "id": "bare"}, headers=headers)
    post({"id": "bare"}, headers=headers)
    post({"id": "bare"}, headers={"Idempotency-Key": "key"})
    answers = [outcome(post({"id": "bare", "type": event_type})) for event_type in ("made", "paid", "paid")]

    assert [event.event_id for event in stored()] == ["own", "header", "key", "bare", "bare"]
    assert answers == [ACCEPTED, ACCEPTED, DUPLICATE]


def test_a_405_says_what_is_allowed(client):
    assert client.get("/webhooks/shop/")["Allow"] == "POST"


@pytest.mark.parametrize("slug", ["other", "SHOP", "shop%00", "é", "a" * 300, "off"])
def test_an_unknown_or_disabled_endpoint_is_a_404(make_endpoint, slug):
    make_endpoint("off", enabled=False)

    assert outcome(post(path=f"/webhooks/{slug}/")) == (404, "unknown_endpoint")


def test_a_paused_endpoint_still_stores():
    WebhookEndpoint.objects.update(paused=True)

    assert (outcome(post()), len(stored())) == (ACCEPTED, 1)


class TestReadingTheBody:
    def receive(self, stream, **environ):
        environ |= {"wsgi.input": stream}
        request = RequestFactory().generic("POST", "/", headers=signed_headers(BODY), **environ)
        return receive(request, "shop")

    def chunked(self, stream):
        return self.receive(stream, HTTP_TRANSFER_ENCODING="chunked", **{"wsgi.input_terminated": True})

    def test_one_cut_short_is_incomplete(self):
        response = self.receive(io.BytesIO(BODY[:5]), CONTENT_LENGTH=str(len(BODY)))

        assert (response.status_code, Rejection.objects.get().reason) == (400, "incomplete_body")

    def test_the_limit_is_exact_and_a_larger_body_is_not_read(self):
        WebhookEndpoint.objects.update(max_body_size=len(BODY))
        declared, chunked = io.BytesIO(BODY + b" "), io.BytesIO(BODY * 1000)

        assert self.receive(declared, CONTENT_LENGTH=str(len(BODY) + 1)).status_code == 413
        assert self.chunked(chunked).status_code == 413
        assert (declared.tell(), chunked.tell()) == (0, len(BODY) + 1)
        assert self.chunked(io.BytesIO(BODY)).status_code == 202


class TestFaultsOfOurs:
    @pytest.mark.parametrize("statement", ['FROM "webhook_inbox_webhookendpoint"', "INTO webhook_inbox_inboxevent"])
    def test_a_failing_database_is_a_503_and_the_resend_is_new(self, failing_sql, statement):
        with failing_sql(statement):
            assert outcome(post()) == (503, "unavailable")

        assert outcome(post()) == ACCEPTED

    def test_an_authentic_request_that_cannot_be_kept_is_a_503(self, failing_sql):
        with failing_sql('INTO "webhook_inbox_rejection"'):
            assert outcome(post(b"{")) == (503, "unavailable")

    def test_no_secret_is_a_503(self, endpoint):
        endpoint.secrets.all().delete()

        assert outcome(post(secret="")) == (503, "no_usable_secret")

    @pytest.mark.parametrize("fields", [{"provider": "gone"}, {"options": {"typo": 1}}, {"allowed_ips": ["x"]}])
    def test_a_broken_row_is_a_503_whose_cause_is_logged(self, fields, caplog):
        WebhookEndpoint.objects.update(**fields)

        assert outcome(post()) == (503, "misconfigured")
        assert "The endpoint 'shop' cannot work" in caplog.text
