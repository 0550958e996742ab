from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any
from urllib.parse import quote

from webhook_inbox.providers import (
    BasicAuth,
    Body,
    Dedupe,
    Guide,
    Handshake,
    Header,
    Joined,
    Provider,
    Reason,
    Refusal,
    Request,
    Stages,
    formats,
)
from webhook_inbox.providers.batches import objects
from webhook_inbox.providers.fields import NOWHERE
from webhook_inbox.providers.formats.budget import TooLarge
from webhook_inbox.providers.schemes.signed_forms import FormHmac
from webhook_inbox.text import utf8

EVENTS = Body("mandrill_events")
SIGNATURE = Header("X-Mandrill-Signature")
WELL_KNOWN_KEY = "test-webhook"


class MandrillSignature(FormHmac):
    def urls(self, request: Request) -> Iterable[str]:
        """Credentials in the configured URL are signed there, but arrive in a header."""
        yield request.url
        with suppress(Refusal):
            (pair,) = BasicAuth().presented(request)
            for spelling in (pair, quote(pair, safe=":")):
                yield request.url.replace("://", f"://{spelling}@", 1)


def own_key(secret: str) -> bytes:
    if secret == WELL_KNOWN_KEY:
        raise ValueError("This is the key of Mandrill's test requests, which everyone knows.")
    return utf8(secret)


class Mandrill(Provider):
    label = "Mailchimp Transactional (Mandrill)"
    guide = Guide(
        secret="The webhook's key, which the list of webhooks shows once it is created.",
        authenticated="The URL and the events. No time is signed. Behind a proxy that changes the URL, set the option "
        "`public_url`.",
        dedupe="Each event's payload. Two identical opens within one second are taken for one.",
        retries="Yes, on a schedule that we could not confirm.",
        notes="Mandrill's check of the URL is answered before the endpoint has a secret.",
    )
    scheme = MandrillSignature(SIGNATURE, key=own_key)
    event_id = NOWHERE
    event_type = Body("event") | Body("type")
    occurred_at = Body("ts")
    object_id = Body("_id") | Body("msg._id") | Body("reject.email") | Body("entry.email")
    # An address may stand on both lists, and on those of several subaccounts.
    object_scope = Joined(Body("type"), Body("reject.subaccount"))
    stages = Stages(
        "send", "deferral", ..., ("hard_bounce", "soft_bounce", "reject"), "open", "click", ("spam", "unsub")
    )
    account = Body("msg.subaccount")
    dedupe = Dedupe.CONTENT
    body_formats = (formats.FORM,)
    max_body_size = 64 * 1024 * 1024  # Inbound events hold whole mails.
    mistaken_secrets = {"md-": "a Mandrill API key"}
    sample_type = "send"
    sample_payload = {"_id": "message_sample", "msg": {"_id": "message_sample", "email": "someone@example.com"}}

    def handshake(self, request: Request, secrets: Sequence[str]) -> Handshake | None:
        return Handshake() if request.method == "HEAD" or is_test(request) else None

    def items(self, request: Request) -> list[dict[str, Any]]:
        try:
            return objects(request.parse(utf8(EVENTS.read(request)), formats.JSON))
        except TooLarge as error:
            raise Refusal(Reason.BODY_TOO_LARGE, f"The body {error}.") from None
        except formats.UNREADABLE:
            raise Refusal(Reason.INVALID_PAYLOAD, f"There is no JSON in {EVENTS}.") from None

    def envelope(self, payload: Any) -> Any:
        if EVENTS.find(payload) is None:
            payload = {EVENTS.path: payload if isinstance(payload, list) else [payload]}
        events = payload[EVENTS.path]
        return payload if isinstance(events, str) else payload | {EVENTS.path: formats.dump_json(events)}

    def compose(self, url: str, payload: Any, event_id: str | None = None, event_type: str | None = None) -> Request:
        request = super().compose(url, payload)
        if not isinstance(payload, bytes | str) and (items := self.items_if_any(request)):
            for item in items:
                self.label_item(request, item, event_id, event_type)
            EVENTS.write(request, formats.dump_json(items))
        return request


def is_test(request: Request) -> bool:
    if len(request.body) < 100 and EVENTS.read(request) == "[]":
        with suppress(Refusal):
            MandrillSignature(SIGNATURE).verify(request, WELL_KNOWN_KEY)
            return True
    return False
