from typing import Any

from webhook_inbox.providers import (
    Body,
    Dedupe,
    Event,
    Fixed,
    Guide,
    Header,
    Hmac,
    Provider,
    Request,
    Stages,
    Timestamp,
    formats,
)
from webhook_inbox.providers.fields import Slice, When

VERSION = "zendesk_event_version"
TRIGGER = "trigger"


def is_subscription(request: Request) -> bool:
    """An admin writes a trigger's body, in which `id`, `type` and `time` could mean anything."""
    return Body(VERSION).find(request.payload) is not None


class Zendesk(Provider):
    label = "Zendesk"
    guide = Guide(
        secret="In the Admin Center, open the saved webhook and reveal its signing secret. Tests sent before it is "
        "saved are signed with a published secret, and are refused.",
        authenticated="The body and the time of sending, within an hour. A trigger's id is an unsigned header.",
        dedupe="For an event subscription, the body's `id`. For a trigger or an automation, "
        "`X-Zendesk-Webhook-Invocation-Id` together with the payload.",
        retries="About three times.",
        notes="Triggers and automations have the type `trigger`, and must POST JSON or a form. Set the option "
        "`object_id_path` to name their object.",
    )
    scheme = Hmac(
        Header("X-Zendesk-Webhook-Signature"),
        signed="{timestamp}{body}",
        timestamp=Timestamp(Header("X-Zendesk-Webhook-Signature-Timestamp"), 3600, "iso"),
        encoding="base64",
    )
    event_id = When(is_subscription, Body("id"), Header("X-Zendesk-Webhook-Invocation-Id"))
    event_type = When(is_subscription, Body("type"), Fixed(TRIGGER))
    occurred_at = When(is_subscription, Body("time"))
    object_id = Body("detail.id")
    object_scope = Slice(event_type, r"([^.]+)")
    stages = Stages("*.created", ..., ("*.deleted", "*.soft_deleted", "*.undeleted"), "*.permanently_deleted")
    account = When(is_subscription, Body("account_id")) | Header("X-Zendesk-Account-Id")
    schema_version = Body(VERSION)
    id_required = False
    dedupe_without_id = Dedupe.NEVER
    body_formats = (formats.JSON, formats.FORM)
    mistaken_secrets = {"dGhpc19zZWNyZXRfaXNfZm9yX3Rlc3Rpbmdfb25seQ": "Zendesk's published test secret"}
    sample_type = "zen:event-type:ticket.created"
    sample_payload = {VERSION: "2022-11-06", "detail": {"id": "1", "subject": "A sample"}}

    def event(self, request: Request, item: dict[str, Any]) -> Event:
        event = super().event(request, item)
        if event.dedupe is Dedupe.ID and not is_subscription(request):
            event.dedupe = Dedupe.ID_AND_CONTENT
        return event

    def label_item(self, request: Request, item: dict[str, Any], event_id: str | None, event_type: str | None) -> None:
        if event_type not in (None, TRIGGER):
            self.schema_version.fill(request, self.sample_payload[VERSION], item)
        super().label_item(request, item, event_id, event_type)
