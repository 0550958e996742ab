import base64
import hashlib
import hmac
import time
from urllib.parse import urlencode, urlsplit

import pytest
import time_machine
from django.core.exceptions import ValidationError

from tests.providers.sender import post, stored
from webhook_inbox.models import Rejection
from webhook_inbox.providers import Request
from webhook_inbox.testing import send_webhook

URL = "https://example.com/webhooks/twilio/"
FORM = "application/x-www-form-urlencoded"


@pytest.fixture(autouse=True)
def twilio(make_endpoint):
    return make_endpoint("twilio", "twilio", "token")


def deliver(signed_text, body="", url=URL, content_type=FORM, method="POST", **headers):
    signature = base64.b64encode(hmac.digest(b"token", signed_text.encode(), "sha1")).decode()
    headers |= {"x-twilio-signature": signature, "content-type": content_type}
    return post(Request(url, headers, body.encode(), method), "twilio")


def test_repeated_and_blank_fields_are_signed_and_kept():
    response = deliver(URL + "Bxa1a2b", "a=2&b=&a=1&B=x&a=2")

    assert (response.content, response["Content-Type"]) == (b"<Response/>", "text/xml")
    assert [event.payload for event in stored()] == [{"a": ["2", "1", "2"], "b": "", "B": "x"}]


@pytest.mark.parametrize(
    ("signed", "requested"),
    [
        ("https://example.com:443/webhooks/twilio/", URL),
        (URL, "https://example.com:8443/webhooks/twilio/"),
        ("http://example.com:80/webhooks/twilio/", "http://example.com/webhooks/twilio/"),
        (URL + "?q=a+b", URL + "?q=a%20b"),
        (URL + "?q=sip:1@host", URL + "?q=sip%3A1%40host"),
        (URL + "?z=%7e&a=", URL + "?z=%7e&a="),
    ],
)
def test_each_spelling_of_the_url_verifies(signed, requested):
    assert deliver(signed + "a1", "a=1", requested).status_code == 200


def test_another_spelling_under_the_same_signature_is_no_new_event():
    for query, body in [("k=v", "ab=1"), ("k=%76", "ab=1"), ("k=v", "ab=1&ab=1"), ("k=v", "a=b1")]:
        assert deliver(URL + "?k=vab1", body, f"{URL}?{query}").status_code == 200

    assert deliver(URL + "?k=vab1", "ab=1", URL + "?k=forged&k=v").status_code == 401
    assert len(stored()) == 1


@pytest.mark.parametrize("fragment", ["", "#rp=all&rc=5"])
def test_behind_a_proxy_the_rejection_shows_the_url_and_public_url_mends_it(twilio, fragment):
    inner = "http://app:8000/webhooks/twilio/?k=v"
    assert deliver(URL + "?k=va1", "a=1", inner).status_code == 401
    rejection = Rejection.objects.get()
    assert (urlsplit(rejection.url).netloc, "public_url" in rejection.detail) == ("app:8000", True)

    twilio.options = {"public_url": URL + fragment}
    twilio.save()

    assert deliver(URL + "?k=va1", "a=1", inner).status_code == 200


@pytest.mark.parametrize("content_type", ["application/json", "text/plain", "multipart/form-data", FORM, ""])
def test_a_signature_over_the_url_alone_covers_no_body(content_type):
    assert deliver(URL, '{"EventType": "forged"}', content_type=content_type).status_code // 100 == 4
    assert stored() == []


def test_a_digest_in_the_url_is_checked_even_for_an_empty_form():
    url = f"{URL}?bodySHA256={hashlib.sha256(b'{}').hexdigest()}"

    assert deliver(url, "", url).status_code == 401


def test_an_unknown_algorithm_is_refused():
    settings = {"x-twilio-webhooks-signature-settings": "key=k,algorithm=HMAC_MD5"}

    assert deliver(URL + "a1", "a=1", **settings).json() == {"error": "invalid_signature_format"}


def test_two_statuses_and_a_resend_are_two_events():
    for attempt, status in enumerate(["sent", "delivered", "delivered"]):
        headers = {"I-Twilio-Idempotency-Token": str(attempt)}
        send_webhook("twilio", {"MessageSid": "SM1", "MessageStatus": status}, headers=headers)

    assert [(event.event_type, event.object_id) for event in stored()] == [
        ("message.sent", "SM1"),
        ("message.delivered", "SM1"),
    ]


def test_the_query_tells_equal_bodies_apart():
    for query in ("?step=1", "?step=2", "?step=2"):
        deliver(f"{URL}{query}a1", "a=1", URL + query)

    assert len(stored()) == 2


def test_the_same_digit_pressed_again_is_a_new_event():
    def press(token=""):
        digit = {"CallSid": "CA1", "CallStatus": "in-progress", "Digits": "1"}
        send_webhook("twilio", digit, headers={"I-Twilio-Idempotency-Token": token})
        return len(stored())

    assert [press("a"), press("a"), press("b"), press(), press()] == [1, 1, 2, 3, 3]
    with time_machine.travel(time.time() + 61):
        assert press() == 4


def test_a_get_is_an_event_without_the_credentials_in_its_query():
    url = f"{URL}?{urlencode({'CallSid': 'CA1', 'CallStatus': 'ringing', 'token': 'ours'})}"

    assert deliver(url, url=url, content_type="", method="GET").status_code == 200

    (event,) = stored()
    assert (event.event_type, event.payload) == ("call.ringing", {"CallSid": "CA1", "CallStatus": "ringing"})


def test_event_streams_are_split_and_deduplicated_by_id():
    first, second = ({"specversion": "1.0", "id": name, "type": "com.twilio.x", "data": {}} for name in "ab")

    send_webhook("twilio", first)
    send_webhook("twilio", [first, second])

    assert [(event.event_id, event.payload) for event in stored()] == [("a", first), ("b", second)]


def test_the_account_sid_is_no_secret(twilio):
    with pytest.raises(ValidationError, match="SID"):
        twilio.add_secret("AC" + "0" * 32)


def test_a_call_is_dated_by_its_timestamp():
    send_webhook("twilio", {"CallStatus": "completed", "Timestamp": "Tue, 14 Nov 2023 22:13:20 +0000"})

    assert stored()[0].occurred_at.timestamp() == 1_700_000_000


@pytest.mark.parametrize(
    ("form", "event_type", "object_id"),
    [
        ("ConferenceSid=CF1&CallSid=CA1&StatusCallbackEvent=participant-join", "conference.participant-join", "CA1"),
        ("ConferenceSid=CF1&StatusCallbackEvent=conference-end", "conference.conference-end", "CF1"),
        ("ConferenceSid=CF1&RecordingSid=RE1&RecordingStatus=completed", "recording.completed", "RE1"),
        ("RoomSid=RM1&RoomStatus=completed&StatusCallbackEvent=room-ended", "video.room-ended", "RM1"),
        ("RoomSid=RM1&ParticipantSid=PA1&TrackSid=MT1&StatusCallbackEvent=track-added", "video.track-added", "MT1"),
        ("RoomSid=RM1&CompositionSid=CJ1&StatusCallbackEvent=composition-failed", "video.composition-failed", "CJ1"),
        ("CallSid=CA1&AnsweredBy=machine_start", "amd.machine_start", "CA1"),
        ("CallSid=CA1&AnsweredBy=human&CallStatus=in-progress", "call.in-progress", "CA1"),
        ("CallSid=CA1&StreamSid=MZ1&StreamEvent=stream-started", "stream.stream-started", "CA1"),
        ("CallSid=CA1&SiprecSid=SR1&SiprecEvent=siprec-stopped", "siprec.siprec-stopped", "CA1"),
        ("CallSid=CA1&TranscriptionEvent=transcription-content", "transcription.transcription-content", "CA1"),
        ("RecordingSid=RE1&TranscriptionStatus=failed", "transcription.failed", "RE1"),
        ("CallSid=CA1&For=payment-card-number", "payment.payment-card-number", "CA1"),
        ("CallSid=CA1&Result=success", "payment.success", "CA1"),
        ("FaxSid=FX1&FaxStatus=delivered", "fax.delivered", "FX1"),
        ("UsageTriggerSid=UT1&UsageCategory=sms", "usage.sms", "UT1"),
        ("Sid=NO1&Level=ERROR&PayloadType=application/json", "debugger.error", ""),
        ("EventType=task.created&ResourceSid=WT1", "task.created", "WT1"),
        ("BundleSID=BU1&Status=twilio-approved", "twilio-approved", ""),
        ("Other=1", "unknown", ""),
    ],
)
def test_each_products_callback_has_a_type_and_its_object(form, event_type, object_id):
    send_webhook("twilio", form)

    assert [(event.event_type, event.object_id) for event in stored()] == [(event_type, object_id)]
