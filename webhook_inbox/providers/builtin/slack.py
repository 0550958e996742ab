from collections.abc import Sequence
from typing import Any

from webhook_inbox.providers import Body, Fixed, Guide, Handshake, Header, Hmac, Request, Stages, Timestamp, formats
from webhook_inbox.providers.fields import Derived, Joined, When, as_text
from webhook_inbox.providers.retries import MarksRetries

TYPE = Body("type")
# The types that Slack sends without the envelope of the Events API.
BARE_TYPES = (
    *("url_verification", "app_rate_limited", "block_actions", "block_suggestion", "interactive_message"),
    *("message_action", "shortcut", "view_closed", "view_submission"),
)
CHANNEL = Body("event.channel") | Body("event.item.channel") | Body("event.channel.id")
MESSAGE = Body("event.message.ts") | Body("event.deleted_ts") | Body("event.item.ts") | Body("event.ts")


def is_callback(request: Request) -> bool:
    return TYPE.read(request) == "event_callback"


def is_command(request: Request) -> bool:
    return bool(Body("command").read(request))


def part_of_object(item: Any) -> str:
    """One person's reaction or membership says nothing of another's, or of the message or channel itself."""
    kind, user, reaction = (as_text(Body(f"event.{key}").find(item)) for key in ("type", "user", "reaction"))
    return f"{user}:{reaction}" if kind.startswith(("reaction_", "member_")) else ""


class Slack(MarksRetries):
    label = "Slack"
    guide = Guide(
        secret="The Signing Secret on the app's Basic Information page, not the older Verification Token.",
        authenticated="The body and the time of sending, within 300 s, or 48 hours for a retry.",
        dedupe="An event's `event_id`. For a command or an interaction, the payload.",
        retries="Events three times within about five minutes, and for a day with Delayed Events. Nothing else.",
        notes="The type is that of the inner event or the interaction, or `slash_command`. The legacy `token` is "
        "removed. `response_url` is kept so that a handler can reply, and anyone who reads it can post with it. "
        "Option lookups and modal validation need a computed answer, and are not covered.",
    )
    scheme = Hmac(
        Header("X-Slack-Signature"),
        prefix="v0=",
        signed="v0:{timestamp}:{body}",
        timestamp=Timestamp(Header("X-Slack-Request-Timestamp")),
    )
    event_id = When(is_callback, Body("event_id"))
    event_type = When(is_callback, Body("event.type"), When(is_command, Fixed("slash_command"), TYPE))
    occurred_at = Body("event.event_ts") | Body("event_time") | Body("actions.0.action_ts") | Body("action_ts")
    object_id = (
        Joined(CHANNEL, MESSAGE)
        | Body("event.user.id")
        | Body("event.user")
        | Body("view.id")
        | Body("event.file_id")
        | Body("event.file.id")
        | Body("event.subteam_id")
        | Body("event.subteam.id")
    )
    object_scope = Derived(part_of_object)
    stages = Stages(
        ("channel_created", "file_created", "subteam_created"),
        ...,
        "message_changed",
        ("channel_deleted", "group_deleted", "file_deleted", "message_deleted"),
        of=[Body("event.subtype"), Body("event.type")],
    )
    account = Body("team_id") | Body("team.id") | Body("enterprise_id") | Body("enterprise.id")
    id_required = False
    body_formats = (formats.JSON, formats.FORM, formats.JSON_IN_FORM)
    credential_fields = ("token",)
    mistaken_secrets = {
        "xox": "a Slack access token",
        "xapp-": "a Slack app-level token",
        "https://": "the URL of an incoming webhook",
    }
    sample_type = "app_mention"
    sample_payload = {"user": "U0SAMPLE", "text": "A sample", "channel": "C0SAMPLE", "ts": "1700000000.000100"}

    def is_retry(self, request: Request) -> bool:
        return bool(request.header("X-Slack-Retry-Num"))

    def handshake(self, request: Request, secrets: Sequence[str]) -> Handshake | None:
        if request.body_format == formats.FORM and b"ssl_check=1" in request.body.split(b"&", 10):
            return Handshake()
        return None

    def verified_handshake(self, request: Request, secret: str) -> Handshake | None:
        return Handshake.echo(Body("challenge").read(request)) if TYPE.read(request) == "url_verification" else None

    def envelope(self, payload: Any) -> Any:
        if not isinstance(payload, dict) or "command" in payload or payload.get("type") in BARE_TYPES:
            return payload
        return {"type": "event_callback"} | (payload if "event" in payload else {"event": payload})

    def compose(self, url: str, payload: Any, event_id: str | None = None, event_type: str | None = None) -> Request:
        if isinstance(payload, dict) and event_type in BARE_TYPES:
            payload = payload | {"type": event_type}
        elif isinstance(payload, dict) and event_type == "slash_command":
            payload = {"command": "/sample"} | payload
        return super().compose(url, payload, event_id, event_type)

    def format_to_send(self, payload: Any) -> str:
        if isinstance(payload, bytes):
            return formats.FORM if payload.startswith(b"payload=") or b"command=%2F" in payload else formats.JSON
        return formats.FORM if isinstance(payload, dict) and "command" in payload else formats.JSON
