"""What a messaging provider's retry may keep or change, and still be stored exactly once."""

import time
from itertools import permutations
from urllib.parse import urlencode

import pytest
import time_machine

from tests.providers.sender import make_sender, stored
from webhook_inbox.providers import Event, Request
from webhook_inbox.storage.store import Arrival, store
from webhook_inbox.testing import send_webhook

HOUR = 3600
# For how long each sender retries, and the payload and headers by which it marks a retry.
MARKED = {
    "slack": (25 * HOUR, {}, {"x-slack-retry-num": "3"}),
    "twitch": (25 * HOUR, {}, {"twitch-eventsub-message-retry": "2"}),
}
UNMARKED = {"sendgrid": 25 * HOUR, "mailgun": 9 * HOUR, "discord": HOUR, "zoom": 2 * HOUR, "mux": 25 * HOUR}


def signed_ago(sender, age, fields=(), headers=()):
    request = sender.compose(sender.provider.sample() | dict(fields))
    request.arrived -= age
    request.headers.update(headers)
    return sender.sign(request)


def stored_by_0_1_0(endpoint, event_id, scope="", body=b"{}"):
    store(endpoint, [Event(id=event_id, scope=scope, type="old", body=body)], Arrival())


class TestWindow:
    @pytest.mark.parametrize("slug", [*MARKED, *UNMARKED])
    def test_the_last_retry_may_keep_its_signed_time_and_is_stored_once(self, make_endpoint, slug):
        sender = make_sender(make_endpoint, slug)
        request = signed_ago(sender, *MARKED.get(slug) or [UNMARKED[slug]])

        assert [sender.post(request).status_code // 100 for _ in range(2)] == [2, 2]
        assert len(stored()) == 1

    @pytest.mark.parametrize("slug", MARKED)
    def test_a_first_attempt_must_be_fresh_and_a_retry_is_limited_too(self, make_endpoint, slug):
        sender = make_sender(make_endpoint, slug)

        for request in (signed_ago(sender, HOUR), signed_ago(sender, 49 * HOUR, *MARKED[slug][1:])):
            assert sender.post(request).json() == {"error": "timestamp_out_of_window"}

    @pytest.mark.parametrize("slug", MARKED)
    def test_a_chosen_tolerance_holds_for_retries(self, make_endpoint, slug):
        sender = make_sender(make_endpoint, slug, tolerance=60)

        assert sender.post(signed_ago(sender, 120, *MARKED[slug][1:])).status_code == 401

    def test_a_captured_command_that_is_marked_as_a_retry_is_a_duplicate(self, make_endpoint):
        slack = make_sender(make_endpoint, "slack")
        request = slack.sign(slack.compose({"command": "/pay", "trigger_id": "1"}))
        slack.post(request)
        request.headers["x-slack-retry-num"] = "1"

        with time_machine.travel(time.time() + HOUR):
            assert slack.post(request).status_code == 200

        assert len(stored()) == 1


class TestTwilio:
    ADDED = {"EventType": "onMessageAdded", "MessageSid": "IM1"}
    OLD_KEYS = {
        0: "7243b7b2a239d766fa813c2498c31ee645c37c48be284b19eb87af12fbb10422",
        1: "737ad555724db4ab02094a7ba183c1843eab98aa28c2b56308ff1187216009f5",
        2: "b4fb65e34939daf09ac25553bc4e354c7cf75b92bdff25c38c03205238b29a05",
    }
    JOINED = {
        "ConferenceSid": "CF1",
        "CallSid": "CA1",
        "StatusCallbackEvent": "participant-join",
        "SequenceNumber": "1",
    }
    ANSWERED = {"CallSid": "CA1", "AnsweredBy": "human"}

    @pytest.fixture(autouse=True)
    def twilio(self, make_endpoint):
        return make_sender(make_endpoint, "twilio")

    def send(self, payload, token):
        assert send_webhook("twilio", payload, headers={"I-Twilio-Idempotency-Token": token}).status_code == 200

    @pytest.mark.parametrize("counts", ["012", "210", "13"])
    @pytest.mark.parametrize("method", ["POST", "GET"])
    def test_attempts_that_differ_in_their_count_are_one_event(self, twilio, counts, method):
        for fields in [self.ADDED | {"RetryCount": count} for count in counts] + [self.ADDED | {"MessageSid": "IM2"}]:
            as_get = Request(f"{twilio.url}?{urlencode(fields)}", {}, b"", "GET", body_format="form")
            assert twilio.post(twilio.sign(as_get if method == "GET" else twilio.compose(fields))).status_code == 200

        assert [event.payload.get("RetryCount") for event in stored()] == [counts[0], None]

    def test_a_first_attempt_may_have_no_count(self):
        self.send(self.ADDED, "a")
        self.send(self.ADDED | {"RetryCount": "1"}, "b")

        assert len(stored()) == 1

    @pytest.mark.parametrize("old_count", OLD_KEYS)
    def test_the_attempt_that_0_1_0_stored_makes_later_ones_duplicates(self, twilio, old_count):
        stored_by_0_1_0(twilio.endpoint, self.OLD_KEYS[old_count])

        for count in range(old_count, 4):
            self.send(self.ADDED | {"RetryCount": str(count)}, "a")

        assert len(stored()) == 1

    @pytest.mark.parametrize(
        ("payload", "old_id"),
        [
            (JOINED, "75c93daeb88423cd76fcb2ec74a3d556ba5a2d5bd4326acd608206db6cee6dc7"),
            (ANSWERED, "f5ff23519db58dd3c67fa3f7d3c46f13abb83e3f14f164bff66772e6d5c1ca40"),
        ],
    )
    def test_a_callback_that_0_1_0_stored_as_unknown_stays_a_duplicate(self, twilio, payload, old_id):
        stored_by_0_1_0(twilio.endpoint, old_id, scope="a")

        self.send(payload, "a")

        assert len(stored()) == 1

    def test_a_numbered_callback_is_one_event_under_any_token_at_any_time(self):
        self.send(self.JOINED, "a")
        self.send(self.JOINED, "b")
        with time_machine.travel(time.time() + HOUR):
            self.send(self.JOINED, "a")
            self.send(self.JOINED | {"SequenceNumber": "5"}, "a")

        assert [event.payload["SequenceNumber"] for event in stored()] == ["1", "5"]


class TestZoom:
    COMPLETED = {"event": "recording.completed", "event_ts": 1_700_000_000_000, "download_token": "first"}

    def test_a_fresh_download_token_makes_no_new_event_and_the_first_is_kept(self, make_endpoint):
        make_endpoint("zoom", "zoom")

        for change in ({}, {"download_token": "second"}, {"download_token": "third", "event_ts": 1_700_000_000_001}):
            send_webhook("zoom", self.COMPLETED | change)

        assert [event.payload["download_token"] for event in stored()] == ["first", "third"]

    def test_what_0_1_0_stored_stays_a_duplicate(self, make_endpoint):
        endpoint = make_endpoint("zoom", "zoom")
        stored_by_0_1_0(endpoint, "9ef322f7963fe71d7f8eb8c378bde76197f2d87944d3cbd8f70770913c0bf0a1")

        assert send_webhook("zoom", self.COMPLETED).status_code == 200
        assert len(stored()) == 1


class TestWhatsAppPlaceholder:
    MESSAGE = {"id": "wamid.1", "from": "5", "timestamp": "1700000000"}
    PLACEHOLDER = MESSAGE | {"type": "unsupported", "errors": [{"code": 131060}]}
    TEXT = MESSAGE | {"type": "text", "text": {"body": "Hello"}}

    @pytest.fixture(autouse=True)
    def meta(self, make_endpoint):
        return make_endpoint("meta", "meta")

    @pytest.mark.parametrize("messages", list(permutations([PLACEHOLDER, TEXT])))
    @pytest.mark.parametrize("in_one_batch", [False, True])
    def test_it_and_the_real_message_are_two_events(self, messages, in_one_batch):
        for batch in ([messages] if in_one_batch else [[message] for message in messages]) * 2:
            change = {"field": "messages", "value": {"messages": list(batch)}}
            assert send_webhook("meta", {"entry": [{"id": "1", "changes": [change]}]}).status_code == 200

        assert [(event.event_id, event.event_type, event.payload["type"]) for event in stored()] == [
            ("wamid.1", "message", message["type"]) for message in messages
        ]

    def test_one_that_0_1_0_stored_stays_a_duplicate(self, meta):
        body = (
            b'{"object":"whatsapp_business_account","entry_id":"1","entry_time":null,"id":"wamid.1","from":"5",'
            b'"timestamp":"1700000000","type":"unsupported","errors":[{"code":131060}]}'
        )
        stored_by_0_1_0(meta, "wamid.1", body=body)

        assert send_webhook("meta", self.PLACEHOLDER).status_code == 200
        assert len(stored()) == 1


def test_postmark_knows_inbound_mail_again_at_its_last_retry(make_endpoint):
    make_endpoint("postmark", "postmark")

    for hours in (0, 10.5):
        with time_machine.travel(time.time() + hours * HOUR):
            assert send_webhook("postmark", b'{"MessageID": "m"}', event_id="trace").status_code == 200

    assert [event.event_type for event in stored()] == ["Inbound"]
