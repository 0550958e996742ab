import re
import secrets
from typing import Any

from webhook_inbox.providers import Body, Dedupe, Guide, Header, Joined, Provider, Request, Stages, Token
from webhook_inbox.providers.fields import Derived, Field
from webhook_inbox.providers.stages import is_lower

SECRET_TOKEN = re.compile(r"[-\w]{1,256}", re.ASCII)
ID = "update_id"


class UpdateId(Body):
    def put(self, item: Any, value: Any) -> None:
        super().put(item, int(value) if re.fullmatch(r"0|[1-9][0-9]{0,17}", value) else value)


class Kind(Field):
    """The name of the key that holds the update's object."""

    def read(self, request: Request, item: Any = None) -> str:
        update = request.payload if item is None else item
        keys = [key for key in update if key != ID] if isinstance(update, dict) else []
        return next((key for key in keys if isinstance(update[key], dict)), keys[0] if keys else "")

    def write(self, request: Request, value: str, item: Any = None) -> None:
        item[value] = item.pop(self.read(request, item), {})
        request.set_payload(request.payload)


class Inner(Body):
    """A path into the update's object."""

    def read(self, request: Request, item: Any = None) -> str:
        return super().read(request, item.get(Kind().read(request, item)) or {})


class Telegram(Provider):
    label = "Telegram"
    guide = Guide(
        secret="Generate one, and pass it to `setWebhook` as `secret_token`. It is not the bot token.",
        authenticated="Only the sender. Nothing is signed, so use HTTPS.",
        dedupe="`update_id` together with the payload, since the count starts afresh after a quiet week.",
        retries="Every minute or two until the update expires, for most kinds after a day.",
        notes="The type is the update's kind, such as `message` or `callback_query`. Give each bot its own endpoint.",
    )
    scheme = Token(Header("X-Telegram-Bot-Api-Secret-Token"))
    event_id = UpdateId(ID)
    event_type = Kind()
    occurred_at = Inner("edit_date") | Inner("date")
    object_id = (
        Joined(Inner("chat.id") | Inner("message.chat.id"), Inner("message_id") | Inner("message.message_id"))
        | Body("poll.id")
        | Body("business_connection.id")
    )
    # One person's membership or reaction says nothing of another's.
    object_scope = (
        Inner("new_chat_member.user.id") | Body("chat_join_request.from.id") | Body("message_reaction.user.id")
    )
    stages = Stages(
        ("message", "channel_post", "business_message"),
        ...,
        "closed",
        of=[Derived(lambda update: Body("poll.is_closed").find(update) and "closed"), event_type],
        without_times=True,
    )
    dedupe = Dedupe.ID_AND_CONTENT
    retries_429 = True
    sample_type = "message"
    sample_payload = {"message": {"message_id": 1, "chat": {"id": 1, "type": "private"}, "text": "A sample"}}

    def leads_to(self, first: Any, second: Any) -> bool:
        """Times are whole seconds, but updates are numbered in order."""
        return is_lower(Body(ID).find(first), Body(ID).find(second))

    def envelope(self, payload: Any) -> Any:
        is_bare_message = isinstance(payload, dict) and ID not in payload and payload.keys() & {"chat", "text", "from"}
        return {"message": payload} if is_bare_message else payload

    def fresh_id(self) -> str:
        return str(secrets.randbelow(2**53))

    def check_secret(self, secret: str) -> None:
        super().check_secret(secret)
        if re.match(r"\d+:", secret):
            raise ValueError("This looks like the bot token, not the secret_token that was given to setWebhook.")
        if not SECRET_TOKEN.fullmatch(secret):
            raise ValueError("Telegram allows up to 256 letters, digits, hyphens and underscores.")
