"""Which event of an object has the last word, for the senders of messages, mail and video."""

from datetime import UTC, datetime

import pytest

from tests.providers.ordering import applied, assert_in_order, assert_unrelated
from tests.providers.sender import stored
from webhook_inbox.providers import Event
from webhook_inbox.storage.store import Arrival, store
from webhook_inbox.testing import send_webhook

NOON = 1_700_049_600
ISO, NEXT_ISO = "2023-11-15T12:00:00.000Z", "2023-11-15T12:00:01.000Z"
MAIL_DATE = "Wed, 15 Nov 2023 12:00:00 +0000"


def twilio(field, values, **fields):
    return [(None, {"AccountSid": "AC1", field: value} | fields) for value in values.split()]


def conference(name, number, **fields):
    dated = {"ConferenceSid": "CF1", "Timestamp": MAIL_DATE, "SequenceNumber": str(number)}
    return None, dated | {"StatusCallbackEvent": name} | fields


def conversations(name, **fields):
    return None, {"EventType": name, "ConversationSid": "CH1", "DateCreated": ISO, "RetryCount": "0"} | fields


def receipt(status, participant="MB1"):
    fields = {"MessageSid": "IM1", "ParticipantSid": participant, "DateUpdated": NEXT_ISO}
    return conversations("onDeliveryUpdated", Status=status, **fields)


def streamed(prefix, names, **data):
    return [
        (f"com.twilio.{prefix}.{name}", {"specversion": "1.0", "time": ISO, "data": data}) for name in names.split()
    ]


def whatsapp_status(status, **fields):
    return None, {"id": "wamid.1", "status": status, "timestamp": str(NOON)} | fields


def whatsapp_message(kind, time=NOON, **fields):
    return None, {"id": "wamid.1", "from": "5", "type": kind, "timestamp": str(time)} | fields


def messenger(sender="5", **fields):
    return None, {"sender": {"id": sender}, "timestamp": NOON * 1000} | fields


def feed(item, verb, **ids):
    return "feed", {"entry_time": NOON, "value": {"item": item, "verb": verb, "post_id": "1_1"} | ids}


def sendgrid(name, email="a@example.com"):
    return name, {"sg_message_id": "m", "email": email, "timestamp": NOON}


def mailgun(name, recipient="a@example.com", **fields):
    return name, {"message": {"headers": {"message-id": "m"}}, "recipient": recipient, "timestamp": NOON} | fields


def postmark(name, time_field, **fields):
    return name, {"MessageID": "m", time_field: ISO} | (fields or {"Recipient": "a@example.com"})


def denylist(action, time=NOON, subaccount=None):
    entry = {"email": "a@example.com", "subaccount": subaccount}
    return None, {"event": "", "type": "blacklist", "action": action, "ts": time, "reject": entry}


def slack(name, **fields):
    return name, {"event_ts": f"{NOON}.000000"} | fields


def reaction(user, time):
    return slack("reaction_added", user=user, reaction="tada", item={"channel": "C1", "ts": "1.1"}, event_ts=time)


def zoom(name, time=NOON, **fields):
    return name, {"event_ts": time * 1000, "payload": {"object": {"uuid": "u"} | fields}}


def telegram(number, kind, **fields):
    return None, {"update_id": number, kind: {"chat": {"id": 1}, "date": NOON} | fields}


def mux(name, status, kind="asset"):
    return f"video.{name}", {"created_at": ISO, "object": {"type": kind, "id": "1"}, "data": {"status": status}}


LIVES = {
    "twilio: message": twilio("MessageStatus", "accepted scheduled queued sending sent delivered read", MessageSid="S"),
    "twilio: undelivered message": twilio("SmsStatus", "sent undelivered", SmsSid="SM1"),
    "twilio: failed message": twilio("MessageStatus", "queued failed", MessageSid="SM1"),
    "twilio: call": twilio("CallStatus", "queued initiated ringing in-progress completed", CallSid="CA1"),
    "twilio: call of one second": twilio(
        "CallStatus", "initiated ringing in-progress completed", CallSid="CA1", Timestamp=MAIL_DATE
    ),
    "twilio: call with one time": [
        *twilio("CallStatus", "ringing", CallSid="CA1"),
        *twilio("CallStatus", "no-answer", CallSid="CA1", Timestamp=MAIL_DATE),
    ],
    "twilio: call that ends as it is answered": [
        *twilio("CallStatus", "in-progress", CallSid="CA1"),
        *twilio("CallStatus", "completed", CallSid="CA1", Timestamp=MAIL_DATE),
    ],
    "twilio: recording": twilio("RecordingStatus", "in-progress completed", RecordingSid="RE1", CallSid="CA1"),
    "twilio: stream": twilio("StreamEvent", "stream-started stream-stopped", CallSid="CA1", Timestamp=ISO),
    "twilio: conference": [conference("conference-start", 2), conference("conference-end", 9)],
    "twilio: participant": [
        conference(f"participant-{name}", number, CallSid="CA1")
        for number, name in enumerate(["join", "mute", "unmute", "leave"], start=8)
    ],
    "twilio: conversation": [
        conversations("onConversationAdded"),
        conversations("onConversationUpdated", DateUpdated=ISO),
        conversations("onConversationStateUpdated", StateUpdated=NEXT_ISO),
        conversations("onConversationRemoved", DateUpdated=ISO, DateRemoved=NEXT_ISO),
    ],
    "twilio: removal with no time": [
        conversations("onMessageUpdated", MessageSid="IM1", DateUpdated=NEXT_ISO),
        conversations("onMessageRemoved", MessageSid="IM1"),
    ],
    "twilio: receipt": [receipt("sent"), receipt("delivered"), receipt("read")],
    "twilio: task": [
        (None, {"EventType": "task.updated", "ResourceSid": "WT1", "Timestamp": NOON, "TimestampMs": NOON * 1000 + ms})
        for ms in (1, 2)
    ],
    "twilio: streamed message": streamed("messaging.message", "queued sent delivered", messageSid="SM1"),
    "twilio: streamed call": streamed("voice.status-callback.call", "ringing answered completed", sid="CA1"),
    "meta: status": [whatsapp_status(status) for status in ("sent", "delivered", "read", "played")],
    "meta: status with times that run backwards": [
        whatsapp_status(status, timestamp=str(NOON - n)) for n, status in enumerate(["sent", "delivered", "read"])
    ],
    "meta: delivery after a failure": [whatsapp_status("failed"), whatsapp_status("delivered", timestamp=NOON + 1)],
    "meta: payment that is tried again": [whatsapp_status("failed"), whatsapp_status("pending", timestamp=NOON + 1)],
    "meta: failure": [whatsapp_status("sent"), whatsapp_status("failed")],
    "meta: status with no time": [whatsapp_status(status, timestamp=None) for status in ("sent", "delivered", "read")],
    "meta: placeholder": [whatsapp_message("unsupported"), whatsapp_message("text")],
    "meta: placeholder with a later time": [
        whatsapp_message("unsupported", NOON + 2, errors=[{"code": 131060}]),
        whatsapp_message("text"),
    ],
    "meta: messenger": [
        messenger(message={"mid": "m"}),
        messenger(message_edit={"mid": "m"}),
        messenger(message={"mid": "m", "is_deleted": True}),
    ],
    "meta: comment": [feed("comment", verb, comment_id="1_2") for verb in ("add", "edited", "remove")],
    "sendgrid: mail": [
        sendgrid(name) for name in ("processed", "deferred", "delivered", "open", "click", "spamreport")
    ],
    "sendgrid: bounce": [sendgrid("delivered"), sendgrid("bounce", "A@example.com")],
    "mailgun: mail": [
        mailgun("accepted"),
        mailgun("failed", severity="temporary"),
        *map(mailgun, ["delivered", "opened", "clicked", "complained"]),
    ],
    "mailgun: bounce": [mailgun("delivered"), mailgun("failed", severity="permanent")],
    "postmark: mail": [
        postmark("Bounce", "BouncedAt", Email="a@example.com", Type="Transient"),
        postmark("Delivery", "DeliveredAt"),
        postmark("Open", "ReceivedAt"),
        postmark("Click", "ReceivedAt"),
        postmark("SpamComplaint", "BouncedAt", Email="a@example.com", Type="SpamComplaint"),
        postmark("SubscriptionChange", "ChangedAt"),
    ],
    "postmark: bounce": [
        postmark("Delivery", "DeliveredAt"),
        postmark("Bounce", "BouncedAt", Email="a@example.com", Type="HardBounce"),
    ],
    "mandrill: mail": [(name, {"_id": "m", "ts": NOON}) for name in ("send", "deferral", "delivered", "open", "click")],
    "mandrill: denylist": [denylist("add"), denylist("remove", NOON + 1)],
    "slack: message": [
        slack("message", channel="C1", ts="1.1"),
        slack("message", channel="C1", subtype="message_changed", message={"ts": "1.1"}),
        slack("message", channel="C1", subtype="message_deleted", deleted_ts="1.1"),
    ],
    "slack: file": [slack(name, file_id="F1") for name in ("file_created", "file_change", "file_deleted")],
    "discord: entitlement": [
        (f"ENTITLEMENT_{name}", {"timestamp": ISO, "data": {"id": "1"}}) for name in ("CREATE", "UPDATE", "DELETE")
    ],
    "zoom: meeting": [zoom(f"meeting.{name}") for name in ("created", "started", "updated", "ended", "deleted")],
    "telegram: message": [
        telegram(9, "message", message_id=1),
        telegram(10, "edited_message", message_id=1, edit_date=NOON),
        telegram(11, "edited_message", message_id=1, edit_date=NOON),
    ],
    "telegram: poll": [("poll", {"poll": {"id": "5", "is_closed": is_closed}}) for is_closed in (False, True)],
    "twitch: prediction": [
        (f"channel.prediction.{name}", {"id": "1"}) for name in ("begin", "progress", "lock", "end")
    ],
    "mux: asset": [
        mux("asset.created", "preparing"),
        mux("asset.updated", "preparing"),
        mux("asset.ready", "ready"),
        mux("asset.deleted", "ready"),
    ],
    "mux: track": [mux("asset.track.created", "preparing", "track"), mux("asset.track.ready", "ready", "track")],
    "mux: upload": [mux("upload.created", "waiting", "upload"), mux("upload.asset_created", "asset_created", "upload")],
}

UNRELATED = {
    "twilio: a call and its parts": [
        *twilio("CallStatus", "completed", CallSid="CA1"),
        conference("participant-leave", 3, CallSid="CA1"),
        *twilio("StreamEvent", "stream-stopped", CallSid="CA1", StreamSid="MZ1"),
        *twilio("StreamEvent", "stream-started", CallSid="CA1", StreamSid="MZ2"),
    ],
    "twilio: a recording and its call": [
        *twilio("RecordingStatus", "completed", RecordingSid="RE1"),
        *twilio("CallStatus", "completed", RecordingSid="RE1", CallSid="CA1", Timestamp=MAIL_DATE),
    ],
    "twilio: a conversation and its parts": [
        conversations("onConversationUpdated", DateUpdated=ISO),
        conversations("onParticipantRemoved", ParticipantSid="MB1", DateRemoved=NEXT_ISO),
        conversations("onParticipantAdded", ParticipantSid="MB2"),
        conversations("onMessageAdd", Body="Hello"),
    ],
    "twilio: receipts": [receipt("read"), receipt("sent", "MB2"), conversations("onMessageAdded", MessageSid="IM1")],
    "meta: members of a group": [
        whatsapp_status("read", recipient_participant_id="5"),
        whatsapp_status("delivered", recipient_participant_id="6"),
    ],
    "meta: reactions": [messenger(message_edit={"mid": "m"}), *(messenger(who, reaction={"mid": "m"}) for who in "56")],
    "meta: a post and its parts": [
        feed("post", "edited"),
        feed("comment", "remove", comment_id="1_2"),
        feed("reaction", "remove"),
    ],
    "sendgrid: recipients": [sendgrid("open"), sendgrid("bounce", "b@example.com")],
    "mailgun: recipients": [mailgun("opened"), mailgun("delivered", "b@example.com")],
    "postmark: recipients": [postmark("Open", "ReceivedAt"), postmark("Bounce", "BouncedAt", Email="b@example.com")],
    "mandrill: subaccounts": [denylist("add"), denylist("remove", NOON + 1, "other")],
    "slack: reactions": [slack("message", channel="C1", ts="1.1"), reaction("U1", NOON + 1), reaction("U2", NOON + 2)],
    "zoom: participants": [
        zoom("meeting.participant_left", NOON + 1, participant={"user_id": "1"}),
        zoom("meeting.participant_joined", participant={"user_id": "2"}),
    ],
    "zoom: a meeting and its recording": [zoom("meeting.updated"), zoom("recording.deleted")],
    "telegram: members": [telegram(n, "chat_member", new_chat_member={"user": {"id": n}}) for n in (1, 2)],
    "mux: an asset and its track": [mux("asset.ready", "ready"), mux("asset.track.deleted", "preparing")],
    # Graph gives no time, and what it calls deleted can come back under the same id.
    "microsoft_graph: mail moved out and back": [
        (name, {"resource": "messages/1"}) for name in ("deleted", "created", "updated")
    ],
}


@pytest.fixture
def slug(make_endpoint, case):
    slug = case.partition(":")[0]
    make_endpoint(slug, slug)
    return slug


@pytest.mark.parametrize("case", LIVES)
def test_the_later_step_has_the_last_word(slug, case, time_machine):
    if slug == "twitch":  # Its time is that of sending.
        time_machine.move_to(NOON, tick=False)

    assert_in_order(slug, *LIVES[case])


@pytest.mark.parametrize("case", UNRELATED)
def test_neither_makes_the_other_stale(slug, case):
    assert_unrelated(slug, *UNRELATED[case])


def test_a_request_within_a_call_is_not_stale_after_its_dated_callbacks(make_endpoint):
    make_endpoint("twilio", "twilio")
    dated = twilio("CallStatus", "ringing in-progress", CallSid="CA1", Timestamp=MAIL_DATE)

    assert applied("twilio", [*dated, *twilio("Digits", "1 2", CallSid="CA1", CallStatus="in-progress")]) == [
        0,
        1,
        2,
        3,
    ]


def test_a_status_follows_one_that_was_stored_without_a_stage(make_endpoint):
    endpoint = make_endpoint("twilio", "twilio")
    store(endpoint, [Event(id="old", type="message.accepted", object_id="SM1", body=b"{}")], Arrival())

    send_webhook("twilio", {"MessageSid": "SM1", "MessageStatus": "queued"})

    old, new = stored()
    assert (old.order_at, old.stage) < (new.order_at, new.stage)


@pytest.mark.parametrize(
    ("payload", "is_dated"),
    [
        ({"UsageTriggerSid": "UT1", "DateFired": MAIL_DATE}, True),
        ({"EventType": "onMessageAdded", "DateCreated": ISO}, True),
        ({"EventType": "onMessageUpdated", "DateCreated": ISO}, False),
        ({"EventType": "onMessageUpdate", "DateUpdated": ISO}, False),
        ({"RecordingStatus": "completed", "RecordingStartTime": MAIL_DATE}, False),
    ],
)
def test_twilio_is_dated_only_by_the_time_of_the_event_itself(make_endpoint, payload, is_dated):
    make_endpoint("twilio", "twilio")

    send_webhook("twilio", payload)

    assert stored()[0].occurred_at == (datetime.fromtimestamp(NOON, UTC) if is_dated else None)
