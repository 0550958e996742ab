import uuid
from collections.abc import Sequence
from typing import Any

from django.http import HttpResponse, JsonResponse

from webhook_inbox.providers import (
    Body,
    Guide,
    Handshake,
    Header,
    Provider,
    Reason,
    Receipt,
    Refusal,
    Request,
    Stages,
    Timestamp,
)
from webhook_inbox.providers.fields import Field, When
from webhook_inbox.providers.schemes.public_keys import Ed25519

TYPE = Body("type")
INTERACTIONS = {
    "2": "APPLICATION_COMMAND",
    "3": "MESSAGE_COMPONENT",
    "4": "APPLICATION_COMMAND_AUTOCOMPLETE",
    "5": "MODAL_SUBMIT",
}
NUMBERS = {name: int(number) for number, name in INTERACTIONS.items()}
PONG, LOADING = {"type": 1}, {"type": 5}
FIRST_RESPONSES = {"3": {"type": 6}, "4": {"type": 8, "data": {"choices": []}}}


class InteractionType(Field):
    def read(self, request: Request, item: Any = None) -> str:
        number = TYPE.read(request)
        return INTERACTIONS.get(number, number)

    def write(self, request: Request, value: str, item: Any = None) -> None:
        request.payload["type"] = NUMBERS.get(value, value)
        request.set_payload(request.payload)


def is_interaction(request: Request) -> bool:
    return Body("event").find(request.payload) is None


def public_key(secret: str) -> bytes:
    try:
        if len(key := bytes.fromhex(secret)) == 32:
            return key
    except ValueError:
        pass
    raise ValueError("Give the application's public key, of 64 hex digits, not its client secret or bot token.")


class Discord(Provider):
    label = "Discord"
    guide = Guide(
        secret="The Public Key on the application's General Information page.",
        authenticated="The body and the time of sending. Its age is not limited, since a retry may keep it.",
        dedupe="An interaction's `id`. For a webhook event, the payload, which holds its time in microseconds.",
        retries="Webhook events for ten minutes. Interactions never.",
        notes="An interaction gets a deferred response. Its `token` is kept so that a handler can follow up, and "
        "anyone who reads it can do so for 15 minutes. Autocomplete gets no choices. Discord tests the URL with bad "
        "signatures, so expect some rejections.",
    )
    scheme = Ed25519(
        Header("X-Signature-Ed25519"),
        signed="{timestamp}{body}",
        timestamp=Timestamp(Header("X-Signature-Timestamp"), tolerance=None),
        key=public_key,
    )
    event_id = When(is_interaction, Body("id"))
    event_type = When(is_interaction, InteractionType(), Body("event.type"))
    occurred_at = Body("event.timestamp")
    object_id = Body("event.data.id") | Body("event.data.user.id") | Body("message.id")
    stages = Stages("*_CREATE", ..., "*_DELETE")
    account = Body("guild_id") | Body("event.data.guild_id") | Body("event.data.guild.id")
    schema_version = Body("version")
    id_required = False
    success_status = 204
    sample_type = "ENTITLEMENT_CREATE"

    def verified_handshake(self, request: Request, secret: str) -> Handshake | None:
        if not is_interaction(request) or TYPE.read(request) not in ("0", "1"):
            return None
        return Handshake(JsonResponse(PONG) if TYPE.read(request) == "1" else super().answer(request, []))

    def answer(self, request: Request, receipts: Sequence[Receipt]) -> HttpResponse:
        if is_interaction(request):
            return JsonResponse(FIRST_RESPONSES.get(TYPE.read(request), LOADING))
        return super().answer(request, receipts)

    def refuse(self, refusal: Refusal) -> HttpResponse:
        response = super().refuse(refusal)
        if refusal.reason in (Reason.MISSING_REQUIRED_HEADERS, Reason.INVALID_TIMESTAMP):
            response.status_code = 401  # Discord removes a URL that answers its bad signatures otherwise.
        return response

    def sample(self) -> Any:
        return {"data": {"id": "1", "sku_id": "2"}, "sample": uuid.uuid4().hex}

    def envelope(self, payload: Any) -> Any:
        if not isinstance(payload, dict) or "event" in payload or isinstance(payload.get("type"), int):
            return payload
        return {"version": 1, "type": 1, "event": payload}

    def compose(self, url: str, payload: Any, event_id: str | None = None, event_type: str | None = None) -> Request:
        if isinstance(payload, dict) and event_type in NUMBERS:
            payload = payload | {"type": NUMBERS[event_type]}
        return super().compose(url, payload, event_id, event_type)
