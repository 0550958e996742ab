import base64
import dataclasses
import hashlib
import hmac
import re
import secrets
from collections.abc import Iterable
from typing import Any

from webhook_inbox.providers import Body, Dedupe, Event, Guide, Provider, Reason, Refusal, Request, Stages, formats
from webhook_inbox.providers.fields import NOWHERE, Derived, as_text
from webhook_inbox.providers.formats.markup import dump_xml
from webhook_inbox.providers.schemes import Scheme
from webhook_inbox.text import utf8

PAYLOAD = Body("bt_payload")
SUBJECT = Body("notification.subject")
# Where the kinds of subject keep their ids. A payment method has a token, and a declined merchant is inside an error.
ID_PLACES = (
    Body("id"),
    Body("token"),
    Body("transaction-id"),
    Body("payment-id"),
    Body("partner-merchant-id"),
    Body("merchant-public-id"),
    Body("merchant-id"),
    Body("merchant-account.id"),
)
MAX_KEYS = 1000  # A stranger chooses how many pairs there are. A real one has under 100 characters.


class KeyedPairs(Scheme):
    """Pairs of `<public key>|<hex>` joined by `&`, one for each of the merchant's API keys."""

    def verify(self, request: Request, secret: str) -> None:
        pairs = utf8(self.place.require(request)[: MAX_KEYS * 100]).split(b"&", MAX_KEYS)
        payload = PAYLOAD.require(request)
        if not re.fullmatch(r"[A-Za-z0-9+/=\n]+", payload):
            raise Refusal(Reason.INVALID_PAYLOAD, f"There is more than base64 in {PAYLOAD}.")
        if not all(secret.partition(":")):
            raise Refusal(Reason.NO_USABLE_SECRET, "The secret is not of the form <public key>:<private key>.")
        # The payload's last line break is signed, and does not always arrive.
        expected = self._pair(payload, secret), self._pair(payload + "\n", secret)
        if not any(hmac.compare_digest(pair, utf8(ours)) for ours in expected for pair in pairs):
            raise self.mismatch()

    def sign(self, request: Request, secret: str) -> None:
        self.place.write(request, self._pair(PAYLOAD.read(request), secret))

    def check_secret(self, secret: str) -> None:
        if not all(secret.partition(":")):
            raise ValueError("Write the secret as <public key>:<private key>.")

    def _pair(self, payload: str, secret: str) -> str:
        public_key, _, private_key = secret.partition(":")
        return f"{public_key}|{hmac.digest(hashlib.sha1(utf8(private_key)).digest(), utf8(payload), 'sha1').hex()}"


def subject(item: Any) -> tuple[str, str]:
    """Return the id and the kind of what the notification is about."""
    entities = SUBJECT.find(item)
    named = entities.items() if isinstance(entities, dict) else ()
    kind, entity = next(((name, entity) for name, entity in named if isinstance(entity, dict)), ("", None))
    return next(filter(None, (as_text(place.find(entity)) for place in ID_PLACES)), ""), kind


class Braintree(Provider):
    label = "Braintree"
    guide = Guide(
        secret="The public and the private API key, from the Control Panel, written as `<public key>:<private key>`. "
        "They are full API credentials, so make a pair for a user with the fewest rights.",
        authenticated="The XML document. No time of sending is signed.",
        dedupe="The content of the XML document, which holds the time of the event to the second.",
        retries="Expect hourly retries for a day, in no particular order.",
        notes='The body is the XML document, read as in `payload["notification"]["subject"]`. The test notification '
        "is an event of type `check`. The former `bt_challenge` is not answered.",
    )
    scheme = KeyedPairs(Body("bt_signature"))
    event_id = NOWHERE
    event_type = Body("notification.kind")
    occurred_at = Body("notification.timestamp")
    object_id = Derived(lambda item: subject(item)[0])
    object_scope = Derived(lambda item: subject(item)[1])
    stages = Stages(
        "dispute_opened",
        ...,
        ("*_accepted", "*_canceled", "*_declined", "*_disbursed", "*_expired", "*_lost", "*_revoked*", "*_won"),
    )
    account = Body("notification.source-merchant-id")
    dedupe = Dedupe.CONTENT
    body_formats = (formats.FORM,)
    requires = ("defusedxml",)
    sample_type = "subscription_charged_successfully"
    sample_payload = {"subject": {"subscription": {"id": "subscription_sample", "status": "Active"}}}

    def split(self, request: Request) -> Iterable[Event]:
        if request.body_format != formats.FORM:  # A backfill gives the parsed document.
            return super().split(request)
        try:
            document = base64.b64decode(PAYLOAD.read(request))
        except ValueError:
            raise Refusal(Reason.INVALID_PAYLOAD, f"There is no base64 in {PAYLOAD}.") from None
        return super().split(dataclasses.replace(request, headers={}, body=document, body_format=formats.XML))

    def envelope(self, payload: Any) -> Any:
        return payload if "notification" in payload else {"notification": payload}

    def compose(self, url: str, payload: Any, event_id: str | None = None, event_type: str | None = None) -> Request:
        """Take the notification as a dict or as XML, or the whole form."""
        request = Request(url, {"content-type": formats.CONTENT_TYPES[formats.FORM]}, b"", body_format=formats.FORM)
        if isinstance(payload, str | bytes):
            document = utf8(payload) if isinstance(payload, str) else payload
        elif PAYLOAD.path in payload:
            document = formats.encode(payload, formats.FORM)
        else:
            notification = {"kind": self.sample_type, **self.envelope(payload)["notification"]}
            document = dump_xml("notification", notification | ({"kind": event_type} if event_type else {}))
        if document.startswith(b"bt_"):
            request.body = document
        else:
            request.set_payload({PAYLOAD.path: base64.encodebytes(document).decode()})
        return request

    def generate_secret(self) -> str:
        return f"{secrets.token_hex(8)}:{secrets.token_hex(16)}"
