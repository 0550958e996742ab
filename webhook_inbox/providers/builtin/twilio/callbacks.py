"""What a callback is about. Twilio's products share no envelope, so it is told by the fields that are present."""

import re
from typing import Any

from webhook_inbox.providers.fields import Body, Derived, Field, as_text
from webhook_inbox.providers.request import Request
from webhook_inbox.providers.stages import Stages

UNKNOWN = "unknown"
STATUSES = {"MessageStatus": "message", "SmsStatus": "message", "RecordingStatus": "recording", "CallStatus": "call"}
# The kind of a callback, a field that marks it, and the field that says what happened.
_OTHER_KINDS = (
    ("conference", "ConferenceSid", "StatusCallbackEvent"),
    ("video", "StatusCallbackEvent", "StatusCallbackEvent"),
    ("amd", "CallSid", "AnsweredBy"),
    ("payment", "CallSid", "Result"),
    ("payment", "CallSid", "For"),
    ("usage", "UsageTriggerSid", "UsageCategory"),
    ("debugger", "PayloadType", "Level"),
)
_NAMED_FOR_ITS_KIND = re.compile(r"([A-Za-z]{1,40})(?:Status|Event)")  # Such as FaxStatus and StreamEvent.
_TYPE_FIELDS = ("eventType", "event_type", "type", "Status")

# The fields that date each action of Conversations. A removal also has the older date of the last update.
_ACTION_TIMES = {
    "Added": ("DateCreated",),
    "Sent": ("DateCreated",),
    "Updated": ("StateUpdated", "DateUpdated"),
    "Removed": ("DateRemoved",),
}
_ACTION = re.compile(rf"on[A-Za-z]+({'|'.join(_ACTION_TIMES)})")
_BEFORE_ACTION = re.compile(r"on[A-Za-z]+(Add|Send|Update|Remove)")


class CallbackType(Field):
    def read(self, request: Request, item: Any = None) -> str:
        return type_of(request.payload if item is None else item)

    def write(self, request: Request, value: str, item: Any = None) -> None:
        if self.read(request, item) == value:
            return
        kind, _, status = value.partition(".")
        for name in STATUSES:
            item.pop(name, None)
        own = next((name for name in STATUSES if status and STATUSES[name] == kind), None)
        Body(own or "EventType").write(request, status if own else value, item)


def type_of(item: Any) -> str:
    if not isinstance(item, dict):
        return UNKNOWN
    return common_type(item) or _other_type(item) or _first(item, *_TYPE_FIELDS) or UNKNOWN


def common_type(item: dict[str, Any]) -> str:
    """Return the type of a message, a recording or a call, or the `EventType`. Stored dedupe keys depend on it."""
    for name, kind in STATUSES.items():
        if status := _first(item, name):
            return f"{kind}.{status}"
    return _first(item, "EventType")


def _other_type(item: dict[str, Any]) -> str:
    for kind, marker, name in _OTHER_KINDS:
        if marker in item and (what := _first(item, name)):
            return f"{kind}.{what}".lower()
    for name in sorted(item):
        if (named := _NAMED_FOR_ITS_KIND.fullmatch(name)) and (what := _first(item, name)):
            return f"{named[1]}.{what}".lower()
    return ""


def action_time(item: dict[str, Any]) -> str:
    action = _ACTION.fullmatch(common_type(item))
    return _first(item, *_ACTION_TIMES[action[1]]) if action else ""


def streamed_call(item: dict[str, Any]) -> Any:
    return Body("data.sid").find(item) if ".status-callback.call." in _first(item, "type") else None


def part_of_object(item: dict[str, Any]) -> str:
    """Name the part that a callback is about, where the object is something larger. Each part has a life of its own."""
    common = common_type(item)
    if not common:  # A call's stream, say, or its place in a conference.
        kind = _other_type(item).partition(".")[0]
        return kind + _first(item, f"{kind.title()}Sid")
    if _BEFORE_ACTION.fullmatch(common):  # It asks for leave, and nothing has changed yet.
        return "pre-action"
    if common.startswith(("onParticipant", "onDelivery")):
        return "participant" + _first(item, "ParticipantSid")
    if common.startswith("call.") and "RecordingSid" in item:
        return "call"
    return _first(item, "TaskSid") if "ResourceSid" in item else ""  # TaskRouter tells of each task in a queue.


def step_of(item: dict[str, Any]) -> str:
    """Return the type, with a delivery receipt and an event of a stream spelled like the plain callback."""
    name = type_of(item)
    if name == "onDeliveryUpdated":
        return f"message.{_first(item, 'Status')}"
    return ".".join(name.split(".")[-2:])


# A SID is never used again. Events that were stored without a stage stand at `...`, so a message's later statuses all
# follow it. A call's requests have no time and come between its dated callbacks, so `call.in-progress` is there too.
STAGES = Stages(
    "call.queued",
    "call.initiated",
    ("call.ringing", "message.accepted", "message.receiving", "on*Added", "*.*-started", "*.conference-start"),
    ...,
    "message.scheduled",
    "message.queued",
    "message.sending",
    "message.sent",
    "message.partially_delivered",
    ("message.delivered", "message.undelivered", "message.failed", "message.canceled"),
    "message.read",
    (
        *("call.completed", "call.busy", "call.no-answer", "call.failed", "call.canceled"),
        *("recording.completed", "recording.absent", "recording.failed"),
        *("on*Removed", "*.*-stopped", "*.conference-end", "video.room-ended"),
    ),
    of=[Derived(step_of)],
    without_times=True,
)


def is_numbered_before(first: Any, second: Any) -> bool:
    """Calls, conferences and rooms have times in seconds, but number their callbacks."""
    numbers = [as_text(Body("SequenceNumber").find(payload)) for payload in (first, second)]
    return all(re.fullmatch(r"[0-9]{1,18}", number) for number in numbers) and int(numbers[0]) < int(numbers[1])


def _first(item: dict[str, Any], *names: str) -> str:
    return next(filter(None, (as_text(item.get(name)) for name in names)), "")
