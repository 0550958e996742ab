from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any

from webhook_inbox.providers import (
    Body,
    Dedupe,
    Event,
    Guide,
    Handshake,
    Header,
    Hmac,
    Provider,
    Reason,
    Refusal,
    Request,
    Stages,
    formats,
)
from webhook_inbox.providers.base import content_digest
from webhook_inbox.providers.batches import collect
from webhook_inbox.providers.builtin.meta.updates import Kind, Update, find_updates, nest
from webhook_inbox.providers.events import Alias
from webhook_inbox.providers.fields import NOWHERE, Derived, as_text
from webhook_inbox.providers.schemes import any_equal
from webhook_inbox.providers.times import read_time


def feed_item(update: dict[str, Any]) -> Any:
    """A comment or a reaction in a page's feed also names the post, which it does not change."""
    kind = Body("value.item").find(update)
    if kind == "comment":
        return Body("value.comment_id").find(update)
    return Body("value.post_id").find(update) if kind in ("post", "status", "photo", "video", "share") else None


def part_of_object(update: dict[str, Any]) -> Any:
    """One person's receipt or reaction says nothing of another's, or of the message itself."""
    if key := next((key for key in ("reaction", "read") if Body(f"{key}.mid").find(update)), None):
        return f"{key}:{as_text(Body('sender.id').find(update))}"
    return update.get("recipient_participant_id")


class Meta(Provider):
    label = "Meta (WhatsApp, Messenger, Instagram)"
    guide = Guide(
        secret="The App Secret, under the app's basic settings. Also make up a verify token, and give it both to Meta "
        "and as the option `verify_token`.",
        authenticated="The body. No time is signed.",
        dedupe="A new message's id. WhatsApp's `unsupported` placeholder and the real message that may follow under "
        "its id are two events. For a status, a reaction or any other change, its content and its account.",
        retries="For 36 hours, and WhatsApp for seven days.",
        notes="Each message, status, change or `messaging` item is one event, of a type such as `message`, "
        "`status.read`, `postback` or the change's field. Its payload also holds `object`, `entry_id` and "
        "`entry_time`, and for WhatsApp `metadata` and its own entry of `contacts`, unless it has such a key itself. "
        "An entry of any other shape has the type `entry`. Whatever their times, a WhatsApp message's `sent` comes "
        "before its `delivered` or `failed`, and `read` after them.",
    )
    scheme = Hmac(Header("X-Hub-Signature-256"), prefix="sha256=")
    event_id = Body("id") | Body("message.mid")
    event_type = NOWHERE  # It depends on where in the batch an update stands.
    occurred_at = Body("timestamp") | Body("value.timestamp") | Body("entry_time")
    object_id = (
        Body("id")
        | Body("message.mid")
        | Body("message_edit.mid")
        | Body("reaction.mid")
        | Body("read.mid")
        | Body("value.message_template_id")
        | Body("value.id")
        | Body("value.leadgen_id")
        | Body("value.flow_id")
        | Derived(feed_item)
    )
    object_scope = Derived(part_of_object)
    stages = Stages(
        ("placeholder", "add", "status.pending"),
        "status.sent",
        ...,
        ("status.read", "message_edit"),
        "status.played",
        ("remove", "status.deleted"),
        without_times=True,
    )
    account = Body("entry_id")
    option_types = {"verify_token": str}
    secret_options = ("verify_token",)
    mistaken_secrets = {"EAA": "a Meta access token", "IGAA": "an Instagram access token"}
    sample_type = "message"
    sample_payload = {"from": "15555550100", "type": "text", "text": {"body": "A sample"}}

    def handshake(self, request: Request, secrets: Sequence[str]) -> Handshake | None:
        if request.method != "GET" or (query := request.query).get("hub.mode") != "subscribe":
            return None
        if not (token := self.options.get("verify_token", "")).strip():
            raise Refusal(Reason.SIGNATURE_MISMATCH, "Meta's check of the URL needs the option verify_token.")
        if not any_equal([query.get("hub.verify_token", "")], [token]):
            raise Refusal(Reason.SIGNATURE_MISMATCH, "hub.verify_token does not match the option verify_token.")
        return Handshake.echo(query.get("hub.challenge", ""))

    def split(self, request: Request) -> Iterable[Event]:
        return collect(request, (self._event(request, update) for update in find_updates(request.payload)))

    def _event(self, request: Request, update: Update) -> Event:
        payload = update.context | update.item
        own_id = self.event_id.read(request, update.item) if update.id_field else ""
        account = as_text(update.context["entry_id"])
        event = Event(
            id=own_id or content_digest(update.identity),
            type=update.type,
            body=formats.encode(payload, formats.JSON),
            dedupe=Dedupe.ID if own_id else Dedupe.CONTENT,
            # When two of your accounts write to each other, both are told of the same `mid`.
            scope=account if update.kind is Kind.MESSAGING else "",
            occurred_at=read_time(self.occurred_at.read(request, payload)),
            object_id=self.object_id.read(request, payload),
            object_scope=self.object_scope.read(request, payload),
            stage=self.stages.read(request, payload, update.step) if self.stages else 0,
            account=account,
        )
        if own_id and update.is_placeholder:
            # 0.1.0 stored a placeholder under the key that is now left to the real message.
            event.scope, event.aliases = "placeholder", (Alias(own_id, same_payload=True),)
            event.stage_outranks_time = bool(event.stage)  # The real message may have an earlier time.
        if update.type in ("status.sent", "status.read", "status.played", "status.deleted"):
            event.stage_outranks_time = bool(event.stage)  # A message never goes back, whatever the times say.
        return event

    def envelope(self, payload: Any) -> Any:
        return nest(payload) if is_one_update(payload) else payload

    def compose(self, url: str, payload: Any, event_id: str | None = None, event_type: str | None = None) -> Request:
        whole = nest(payload, event_type) if is_one_update(payload) else payload
        return super().compose(url, whole, event_id, event_type)

    def label_item(self, request: Request, item: dict[str, Any], event_id: str | None, event_type: str | None) -> None:
        with suppress(Refusal):  # A test may send a malformed payload on purpose.
            for update in find_updates(item):
                self._label(update, event_id, event_type)
        request.set_payload(item)

    def _label(self, update: Update, event_id: str | None, event_type: str | None) -> None:
        if event_type is not None and update.kind is Kind.STATUS:
            update.item["status"] = event_type.removeprefix("status.")
        elif event_type is not None and update.kind is Kind.CHANGE:
            update.item["field"] = event_type
        elif event_type is not None and update.kind is Kind.MESSAGING:
            update.item[event_type] = update.item.pop(update.type, {})
        if (field := update.id_field) and (event_id is not None or field.find(update.item) is None):
            field.put(update.item, self.fresh_id() if event_id is None else event_id)


def is_one_update(payload: Any) -> bool:
    return isinstance(payload, dict) and "entry" not in payload
