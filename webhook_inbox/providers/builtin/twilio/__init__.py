import dataclasses
import hashlib
import re
import uuid
from collections.abc import Iterable, Sequence
from typing import Any
from urllib.parse import urlencode

from django.http import HttpResponse

from webhook_inbox.providers import (
    Body,
    Event,
    Guide,
    Header,
    Part,
    Provider,
    Query,
    Reason,
    Receipt,
    Refusal,
    Request,
    formats,
)
from webhook_inbox.providers.base import content_digest
from webhook_inbox.providers.batches import objects
from webhook_inbox.providers.builtin.twilio import callbacks
from webhook_inbox.providers.credentials import is_credential
from webhook_inbox.providers.events import Alias
from webhook_inbox.providers.fields import Derived, When
from webhook_inbox.providers.schemes.signed_forms import FormHmac, signed_fields

BODY_HASH = Query("bodySHA256")
SETTINGS = "X-Twilio-Webhooks-Signature-Settings"
ALGORITHMS = {"HMAC_SHA1": "sha1", "HMAC_SHA256": "sha256"}
# Twilio gives up on a request after 15 s, its retries included.
RETRY_PERIOD = 60
RETRY_COUNT = "RetryCount"
MAX_RETRY_COUNT = 10


class TwilioSignature(FormHmac):
    """A form is signed by its fields, and any other body by its digest in the signed URL."""

    def verify(self, request: Request, secret: str) -> None:
        self.place.require(request)
        FormHmac.verify(self._as_announced(request), request, secret)
        if request.body_format == formats.FORM and not BODY_HASH.read(request):
            return
        if BODY_HASH.require(request) != hashlib.sha256(request.body).hexdigest():
            raise Refusal(Reason.SIGNATURE_MISMATCH, f"The body does not match {BODY_HASH}.")

    def sign(self, request: Request, secret: str) -> None:
        if request.body_format != formats.FORM:
            BODY_HASH.write(request, hashlib.sha256(request.body).hexdigest())
        FormHmac.sign(self._as_announced(request), request, secret)

    def urls(self, request: Request) -> Iterable[str]:
        yield request.url
        scheme, _, rest = request.url.partition("://")
        host, slash, path = rest.partition("/")
        name, _, port = host.rpartition(":")
        other_host = name if name and port.isdecimal() else f"{host}:{443 if scheme == 'https' else 80}"
        urls = [request.url, f"{scheme}://{other_host}{slash}{path}"]
        yield urls[1]
        for unescaped in ("!'()*", "!'()*@:") if request.query else ():
            query = urlencode(request.query_fields, safe=unescaped)
            yield from (f"{url.partition('?')[0]}?{query}" for url in urls)

    def _as_announced(self, request: Request) -> FormHmac:
        if not request.header(SETTINGS):
            return self
        if algorithm := ALGORITHMS.get(Part(SETTINGS, "algorithm").read(request)):
            return dataclasses.replace(self, algorithm=algorithm)
        raise Refusal(Reason.INVALID_SIGNATURE_FORMAT, f"The header {SETTINGS} names no known algorithm.")


def is_query(request: Request) -> bool:
    return request.method == "GET" and not request.body


def is_stream(request: Request) -> bool:
    return isinstance(request.payload, list)


def as_attempt(request: Request, item: dict[str, Any], count: str | None) -> Any:
    """Return the query and the fields that the attempt with this RetryCount has, or one without a count."""

    def recounted(fields: Iterable[tuple[str, Any]]) -> list[tuple[str, Any]]:
        return [
            (name, count if name == RETRY_COUNT else value) for name, value in fields if count or name != RETRY_COUNT
        ]

    # The body's digest would tell apart the same event in two batches, or in two spacings.
    query = [field for field in request.query_fields if field[0] != BODY_HASH.name]
    if is_query(request):
        query = recounted(query)
    # One signature fits many spellings of a form, and each would otherwise be a new event.
    is_form = request.body_format == formats.FORM or all(isinstance(value, str) for value in item.values())
    item = dict(recounted(item.items()))
    return [query, signed_fields(item) if is_form else item]


class Twilio(Provider):
    label = "Twilio"
    guide = Guide(
        secret="The account's Auth Token, or the secret of the shared key that signs your webhooks.",
        authenticated="The URL, and the form's fields or a JSON body. No time is signed. Behind a proxy that changes "
        "the URL, set the option `public_url`.",
        dedupe="The payload, whatever its `RetryCount`, together with the query. Requests within a call that have no "
        "`SequenceNumber` can be alike, so their key lasts a minute and includes `I-Twilio-Idempotency-Token`. For "
        "Event Streams, each event's `id`.",
        retries="Not after a 5xx, unless you end the URL with `#rp=all&rc=5`. Event Streams retries for four hours.",
        notes="Types are such as `message.delivered`, `call.completed`, `recording.completed`, "
        "`conference.participant-join`, `video.room-ended`, `stream.stream-started` and `amd.human`, or else the "
        "`EventType`. Statuses that have no time are ordered by their meaning, so `sent` comes before `delivered`. The "
        "answer is empty TwiML, so this cannot steer a call. A GET's payload is its query.",
    )
    scheme = TwilioSignature(Header("X-Twilio-Signature"))
    event_id = When(is_stream, Body("id"))
    event_type = When(is_stream, Body("type"), callbacks.CallbackType())
    occurred_at = (
        Body("time") | Body("TimestampMs") | Body("Timestamp") | Body("DateFired") | Derived(callbacks.action_time)
    )
    object_id = (
        Body("MessageSid")
        | Body("SmsSid")
        | Body("RecordingSid")
        | Body("CallSid")
        | Body("ConversationSid")
        | Body("data.messageSid")
        | Derived(callbacks.streamed_call)
        | Body("ConferenceSid")
        | Body("CompositionSid")
        | Body("TrackSid")
        | Body("ParticipantSid")
        | Body("RoomSid")
        | Body("ResourceSid")
        | Body("UserSid")
        | Body("FaxSid")
        | Body("UsageTriggerSid")
    )
    object_scope = Derived(callbacks.part_of_object)
    stages = callbacks.STAGES
    leads_to = staticmethod(callbacks.is_numbered_before)
    account = Body("AccountSid") | Body("data.accountSid")
    schema_version = Body("ApiVersion") | Body("dataschema")
    id_required = False
    body_formats = (formats.FORM, formats.JSON)
    methods = ("POST", "GET")
    sample_type = "message.delivered"
    sample_payload = {"MessageSid": "SMsample", "AccountSid": "ACsample", "MessageStatus": "delivered"}

    def format_of(self, request: Request) -> str:
        return formats.FORM if is_query(request) else super().format_of(request)

    def items(self, request: Request) -> list[dict[str, Any]]:
        if is_query(request):
            return [{name: value for name, value in request.query.items() if not is_credential(name.lower())}]
        return objects(request.payload if is_stream(request) else [request.payload])

    def event(self, request: Request, item: dict[str, Any]) -> Event:
        event = super().event(request, item)
        # A call's end is dated in whole seconds, and must follow its requests, which stand at their arrival.
        event.stage_outranks_time = event.type.startswith("call.") and event.stage > 0
        if "Digits" in item or ("CallSid" in item and callbacks.common_type(item) in ("call.in-progress", "")):
            token = request.header("I-Twilio-Idempotency-Token")
            if "SequenceNumber" not in item:  # Nothing else tells this request from a later one that is alike.
                event.scope, event.key_lifetime = token, RETRY_PERIOD
            elif token:
                event.aliases = (Alias(event.id, token),)  # The key that 0.1.0 gave it.
        if re.fullmatch(r"[1-9][0-9]{0,8}", count := Body(RETRY_COUNT).read(request, item)):
            # 0.1.0 kept the count in the key, and may have stored any attempt so far.
            counts = [None, *map(str, range(1, min(int(count), MAX_RETRY_COUNT) + 1))]
            event.aliases += tuple(Alias(content_digest(as_attempt(request, item, each))) for each in counts)
        return event

    def identity(self, request: Request, item: dict[str, Any]) -> Any:
        return as_attempt(request, item, "0")

    def answer(self, request: Request, receipts: Sequence[Receipt]) -> HttpResponse:
        return HttpResponse("<Response/>", content_type="text/xml")

    def sample(self) -> Any:
        return super().sample() | {"Sample": uuid.uuid4().hex}

    def envelope(self, payload: Any) -> Any:
        return [payload] if isinstance(payload, dict) and "specversion" in payload else payload

    def format_to_send(self, payload: Any) -> str:
        if isinstance(payload, bytes):
            return formats.JSON if payload.lstrip().startswith((b"{", b"[")) else formats.FORM
        is_flat = isinstance(payload, dict) and not any(isinstance(value, dict) for value in payload.values())
        return formats.FORM if is_flat else formats.JSON

    def check_secret(self, secret: str) -> None:
        super().check_secret(secret)
        if re.fullmatch(r"[A-Z]{2}[0-9a-f]{32}", secret):
            raise ValueError("This looks like the SID of an account or a key, not the secret that verifies webhooks.")
