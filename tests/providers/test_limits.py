"""A stranger's request costs little, whatever it holds, and the large requests of real senders still pass."""

import dataclasses
import gzip
import json
import tracemalloc
from functools import cache
from urllib.parse import quote

import pytest

from tests.providers.sender import OFFLINE, deliver, make_sender, stored
from webhook_inbox.models import Rejection, WebhookEndpoint
from webhook_inbox.operations.rejections import try_again
from webhook_inbox.providers import formats
from webhook_inbox.providers.batches import MAX_EVENTS
from webhook_inbox.providers.registry import builtin_slugs
from webhook_inbox.providers.request import MAX_UNVERIFIED_MARKS
from webhook_inbox.receiving import endpoints

MB = 1_000_000
JSON, FORM = ({"content-type": formats.CONTENT_TYPES[name]} for name in (formats.JSON, formats.FORM))
MULTIPART, GZIP = {"content-type": "multipart/form-data; boundary=x"}, {"content-encoding": "gzip"}
PART = b'--x\r\nContent-Disposition: form-data; name="a"%b\r\n\r\n%b\r\n--x--'
PARSE_JSON_FIRST = ["adyen", "aws_sns", "mailgun", "microsoft_graph", "midtrans"]
PARSE_FORMS_FIRST = ["braintree", "gitea", "mailgun", "mandrill", "twilio"]


@pytest.fixture(autouse=True)
def _offline(settings):
    settings.WEBHOOK_INBOX = OFFLINE


def list_of(item, size):
    return b'{"a":[%b0]}' % ((item + b",") * (size // (len(item) + 1)))


@cache
def gzipped_lists(size):
    return gzip.compress(list_of(b"[[]]", size), compresslevel=1)


def forge(sender, body, headers):
    """Return the status and the peak of memory for a body that comes with the headers of another."""
    genuine = sender.sign()
    request = dataclasses.replace(genuine, body=body, headers=genuine.headers | headers)
    tracemalloc.start()
    try:
        return sender.post(request).status_code, tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def stranger_to(make_endpoint, slug):
    """The endpoint has three secrets, and the sender knows none."""
    sender = make_sender(make_endpoint, slug)
    for _ in range(2):
        sender.endpoint.add_secret(sender.provider.generate_secret())
    if sender.provider.can_sign(sender.secret):
        sender.secret = sender.provider.generate_secret()
    else:
        sender.post = lambda request: deliver(slug, request.body, request.headers)
    return sender


@pytest.mark.parametrize("slug", sorted(builtin_slugs()))
def test_no_provider_builds_a_strangers_structure(make_endpoint, slug):
    sender = stranger_to(make_endpoint, slug)
    for body, headers in [(list_of(b"[[]]", MB), JSON), (gzipped_lists(4 * MB), JSON | GZIP)]:
        status, peak = forge(sender, body, headers)
        assert status // 100 == 4
        assert peak < 25 * MB


@pytest.mark.parametrize("slug", PARSE_JSON_FIRST)
@pytest.mark.parametrize("item", [b"[[]]", b"{}", b'{"a":1}', b"1.5", b'"\\\\"'])
def test_json_of_any_dense_shape_is_refused_unparsed(make_endpoint, slug, item):
    status, peak = forge(stranger_to(make_endpoint, slug), list_of(item, 4 * MB), JSON)
    assert (status, peak < 25 * MB) == (413, True)
    assert "more than 300,000 brackets, commas and colons" in Rejection.objects.get().detail


def test_the_costliest_json_within_the_limit(make_endpoint):
    body = b"{%b}" % b",".join(b'"%d":{"k%d":1.5}' % (n, n) for n in range(MAX_UNVERIFIED_MARKS // 4 - 1))
    status, peak = forge(stranger_to(make_endpoint, "adyen"), body, JSON)
    assert (status, peak < 60 * MB) == (400, True)


@pytest.mark.parametrize("slug", PARSE_FORMS_FIRST)
@pytest.mark.parametrize("piece", [b"%41", b"%", b"%4", b"+", b"&", b"\xff", b"%ff", "é%41".encode(), b"ab%26"])
def test_a_form_costs_a_few_times_its_size(make_endpoint, slug, piece):
    size = MB // 10
    body = b"payload=&bt_payload=QQ&bt_signature=" + piece * (size // len(piece))
    sender = stranger_to(make_endpoint, slug)
    sender.post(sender.sign())  # What the first request imports is no cost of this one.
    status, peak = forge(sender, body, FORM)
    assert status // 100 == 4
    assert peak < 40 * size


@pytest.mark.parametrize(
    ("body", "headers", "cause"),
    [
        (lambda: gzipped_lists(60 * MB), JSON | GZIP, "inflates past the limit of 10485760 bytes"),
        (lambda: gzip.compress(b"") * 100_000, JSON | GZIP, "more than 10,000 gzip members"),
        (lambda: b"a=" + b"\xff" * 10 * MB, FORM, "more than 3,000 bytes that are not UTF-8"),
        (lambda: b"&".join([b"a=" + b"%ff" * 1000] * 4), FORM, "more than 3,000 bytes that are not UTF-8"),
        (lambda: PART % (b"", b"\xff" * 10 * MB), MULTIPART, "more than 3,000 bytes that are not UTF-8"),
    ],
)
def test_the_rejection_names_the_limit(make_endpoint, monkeypatch, body, headers, cause):
    monkeypatch.setattr("webhook_inbox.providers.request.MAX_UNVERIFIED_MARKS", 3000)
    status, peak = forge(stranger_to(make_endpoint, "mailgun"), body(), headers)
    assert (status, peak < 50 * MB) == (413, True)
    assert cause in Rejection.objects.get().detail


def test_a_part_has_few_parameters(make_endpoint):
    assert forge(stranger_to(make_endpoint, "mailgun"), PART % (b";" * 300, b""), MULTIPART)[0] == 400
    assert "semicolons" in Rejection.objects.get().detail


def test_a_huge_token_is_not_parsed(make_endpoint):
    make_sender(make_endpoint, "google_pubsub")
    assert deliver("google_pubsub", b"{}", {"authorization": "Bearer " + "a" * 20_000}).status_code == 401
    assert "too long" in Rejection.objects.get().detail


@pytest.mark.parametrize("body", [b"{", b'{"a": 1}', list_of(b"[]", MB)], ids=["malformed", "small", "dense"])
def test_a_body_is_read_once_for_all_secrets_fields_and_guesses(make_endpoint, monkeypatch, body):
    sender, parse, bodies = stranger_to(make_endpoint, "mailgun"), formats.parse, []
    monkeypatch.setattr(formats, "parse", lambda body, *args, **kw: bodies.append(body) or parse(body, *args, **kw))
    for each in (body, sender.sign().body):
        assert deliver("mailgun", each, {}).status_code // 100 == 4
        assert bodies.count(each) == 1


@pytest.mark.parametrize("body_format", [formats.JSON, formats.FORM])
def test_text_never_counts_as_structure(make_endpoint, body_format):
    sender, text = make_sender(make_endpoint, "mailgun"), '[{"a": "é\\\\", 😀%+&' * MAX_UNVERIFIED_MARKS
    request = sender.compose({"sender": "a@example.com"})
    request.body_format, request.headers["content-type"] = body_format, formats.CONTENT_TYPES[body_format]
    request = sender.sign(request)
    if body_format == formats.FORM:
        request.body += b"&body-plain=" + quote(text[:18]).encode() * MAX_UNVERIFIED_MARKS
    else:
        request.set_payload(request.payload | {"body-plain": text})

    assert sender.post(request).status_code == 200
    assert [event.payload["body-plain"] == text for event in stored()] == [True]


def dense(sender):
    return sender.sign(sender.compose(sender.provider.sample() | {"a": [0] * MAX_UNVERIFIED_MARKS}))


@pytest.mark.parametrize("slug", ["github", "linear", "mandrill", "stripe"])
def test_an_authentic_body_may_have_more_structure(make_endpoint, slug):
    sender = make_sender(make_endpoint, slug)
    assert sender.post(dense(sender)).status_code == 200
    assert len(stored()) == 1


def test_a_raised_size_limit_lets_more_be_parsed_before_verification(make_endpoint):
    sender = make_sender(make_endpoint, "midtrans")
    request = dense(sender)
    assert sender.post(request).status_code == 413

    WebhookEndpoint.objects.update(max_body_size=128 * 1024 * 1024)
    endpoints.forget()
    assert sender.post(request).status_code == 200


def test_a_dense_body_does_not_escape_linears_check_of_the_time(make_endpoint):
    sender = make_sender(make_endpoint, "linear")
    request = sender.compose(sender.provider.sample() | {"a": [0] * MAX_UNVERIFIED_MARKS})
    request.arrived -= 30 * 24 * 3600
    assert sender.post(sender.sign(request)).json() == {"error": "timestamp_out_of_window"}


def test_a_dense_body_does_not_escape_mercado_pagos_check_of_the_id(make_endpoint):
    sender = make_sender(make_endpoint, "mercadopago")
    request = sender.sign()
    request.set_payload({"data": {"id": "another"}, "a": [0] * MAX_UNVERIFIED_MARKS})
    assert sender.post(request).status_code == 413
    assert (stored(), Rejection.objects.get().authentic) == ([], False)


def test_a_signed_list_of_24_megabytes_is_kept_unparsed(make_endpoint):
    sender = make_sender(make_endpoint, "hubspot")
    assert sender.post(sender.sign(sender.compose(b"[%b{}]" % (b"{}," * 8 * MB)))).status_code == 413
    rejection = Rejection.objects.get(authentic=True)
    assert "more than 6,553,600 brackets" in rejection.detail


def test_staff_can_store_a_dense_request_after_raising_the_size_limit(make_endpoint, monkeypatch):
    monkeypatch.setattr("webhook_inbox.providers.request.BYTES_PER_AUTHENTIC_MARK", 100)
    sender = make_sender(make_endpoint, "stripe")
    assert sender.post(dense(sender)).status_code == 413

    WebhookEndpoint.objects.update(max_body_size=50 * MB)
    endpoints.forget()
    assert try_again(Rejection.objects.get(authentic=True)) == [event.pk for event in stored()] != []


def test_xml_is_counted_too(make_endpoint, monkeypatch):
    monkeypatch.setattr("webhook_inbox.providers.request.BYTES_PER_AUTHENTIC_MARK", 1000)
    sender = make_sender(make_endpoint, "braintree")
    assert sender.post(sender.sign(sender.compose(b"<a>%b</a>" % (b"<a/>" * 7000)))).status_code == 413
    assert "marks of XML structure" in Rejection.objects.get(authentic=True).detail


# Each makes the whole body for a list of items.
BATCHES = {
    "adyen": lambda items: {"notificationItems": [{"NotificationRequestItem": item} for item in items]},
    "gocardless": lambda items: {"events": items},
    "hubspot": lambda items: items,
    "line": lambda items: {"events": items},
    "mandrill": lambda items: {"mandrill_events": formats.dump_json(items)},
    "meta": lambda items: {"entry": [{"messaging": items[:2]}, {"messaging": items[2:]}]},
    "microsoft_graph": lambda items: {"value": items},
    "quickbooks": lambda items: {
        "eventNotifications": [{"dataChangeEvent": {"entities": part}} for part in (items[:2], items[2:])]
    },
    "sendgrid": lambda items: items,
    "twilio": lambda items: items,
    "xero": lambda items: {"events": items},
}


@pytest.mark.parametrize("slug", BATCHES)
def test_a_batch_is_stored_up_to_the_limit_and_refused_whole_past_it(make_endpoint, monkeypatch, slug):
    assert MAX_EVENTS == 50_000
    monkeypatch.setattr("webhook_inbox.providers.batches.MAX_EVENTS", 4)
    sender = make_sender(make_endpoint, slug)

    def post(count):
        items = [{"id": f"{count}-{n}", "pspReference": f"{count}-{n}"} for n in range(count)]
        request = sender.compose(BATCHES[slug](items[:1]))
        request.set_payload(BATCHES[slug](items))
        with monkeypatch.context() as signing:
            signing.setattr("webhook_inbox.providers.batches.MAX_EVENTS", count)
            request = sender.sign(request)
        return sender.post(request).status_code

    assert (post(5), stored()) == (413, [])
    rejection = Rejection.objects.get()
    assert rejection.detail == "The request holds more than 4 events."
    assert rejection.authentic == (slug not in PARSE_JSON_FIRST)
    assert (post(4) // 100, len(stored())) == (2, 4)


@pytest.mark.parametrize(
    ("slug", "body"),
    [
        ("line", {"destination": "a" * MB, "events": [{}] * 1000}),
        ("meta", {"object": "a" * MB, "entry": [{"messaging": [{}] * 1000}]}),
    ],
)
def test_an_envelope_is_not_repeated_without_bound(make_endpoint, monkeypatch, slug, body):
    monkeypatch.setattr("webhook_inbox.providers.batches.MAX_GROWTH", 1)
    sender = make_sender(make_endpoint, slug)
    assert (sender.post(sender.sign(sender.compose(json.dumps(body)))).status_code, stored()) == (413, [])
    assert "bytes together" in Rejection.objects.get(authentic=True).detail


def test_json_in_a_field_is_counted_too(make_endpoint, monkeypatch):
    monkeypatch.setattr("webhook_inbox.providers.request.BYTES_PER_AUTHENTIC_MARK", 1000)
    sender = make_sender(make_endpoint, "mandrill")
    assert sender.post(dense(sender)).status_code == 413
    assert "brackets" in Rejection.objects.get(authentic=True).detail


@pytest.mark.parametrize("slug", ["adyen", "linear", "mailgun", "mercadopago"])
def test_a_dense_body_can_be_signed_as_bytes(make_endpoint, slug):
    sender = make_sender(make_endpoint, slug)
    assert b"[0,0," in sender.sign(sender.compose(list_of(b"0", MB))).body
