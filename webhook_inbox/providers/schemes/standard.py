"""The Standard Webhooks signature, in its versions v1, v1a and v2a."""

import base64
import hmac
import os
from dataclasses import dataclass
from datetime import UTC, datetime

from standardwebhooks import Webhook, WebhookAsymmetric

from webhook_inbox.exceptions import Reason, Refusal
from webhook_inbox.providers.fields import Field, Header
from webhook_inbox.providers.request import Request
from webhook_inbox.providers.schemes import Hmac, Timestamp
from webhook_inbox.providers.schemes.public_keys import Ed25519
from webhook_inbox.text import utf8

PUBLIC_KEY_PREFIX = "whpk_"


def decode_key(secret: str) -> bytes:
    """Decode strictly: the library drops stray characters, which would hide a mistyped secret."""
    is_public = secret.startswith(PUBLIC_KEY_PREFIX)
    encoded = secret.removeprefix(PUBLIC_KEY_PREFIX) if is_public else secret.removeprefix("v1,").removeprefix("whsec_")
    encoded = encoded.rstrip("=")
    try:
        key = base64.b64decode(encoded + "=" * (-len(encoded) % 4), validate=True)
    except ValueError:
        raise ValueError("The secret must be base64, after an optional whsec_ or whpk_.") from None
    if is_public and len(key) != 32:
        raise ValueError("A whpk_ public key must hold 32 bytes.")
    return key


@dataclass(frozen=True, kw_only=True)
class StandardSignature(Hmac):
    """The secret's prefix picks the algorithm, so that a public key never serves as an HMAC key.

    The library computes what is signed. The window is ours, since its own is fixed at 300 s from the present.
    """

    timestamp: Timestamp
    endpoint_id: str = ""

    def verify(self, request: Request, secret: str) -> None:
        key = self.usable_key(secret)
        listed = self.place.require(request)
        self.values["id"].require(request)
        self.timestamp.check(request)
        if secret.startswith(PUBLIC_KEY_PREFIX):
            self._public_key_scheme(listed).verify(request, secret)
            return
        (expected,) = self.decode(self._hmac_signature(request, key))
        if not any(hmac.compare_digest(signature, expected) for signature in self.decode(listed)):
            raise self.mismatch()

    def sign(self, request: Request, secret: str) -> None:
        self.timestamp.stamp(request)
        self.place.write(request, self._hmac_signature(request, self.usable_key(secret)))

    def can_sign(self, secret: str) -> bool:
        return not secret.startswith(PUBLIC_KEY_PREFIX)

    def generate_secret(self) -> str:
        return "whsec_" + base64.b64encode(os.urandom(32)).decode()

    def challenge_response(self, challenge: str, secret: str) -> str:
        key = self.usable_key(secret)
        if secret.startswith(PUBLIC_KEY_PREFIX) and self.endpoint_id:
            padded = WebhookAsymmetric.format_public_key(key)
            return WebhookAsymmetric(self.endpoint_id, [padded]).endpoint_verification_response(challenge)
        return Webhook(key).endpoint_verification_response(challenge)

    def _hmac_signature(self, request: Request, key: bytes) -> str:
        return Webhook(key).sign(*self._signed_parts(request))

    def _public_key_scheme(self, listed: str) -> Ed25519:
        if "v2a," in listed and "v1a," not in listed and not self.endpoint_id:
            raise Refusal(Reason.INVALID_SIGNATURE_FORMAT, "A v2a signature needs the option 'endpoint_id'.")
        is_v2a = bool(self.endpoint_id) and "v2a," in listed
        prefix, signed = ("v2a,", self._v2a_text) if is_v2a else ("v1a,", self._v1a_text)
        return Ed25519(self.place, signed=signed, prefix=prefix, encoding="base64", separators=r"\s+", key=decode_key)

    def _v1a_text(self, request: Request) -> bytes:
        return utf8(f"{self.values['id'].read(request)}.{self.timestamp.place.read(request)}.") + request.body

    def _v2a_text(self, request: Request) -> bytes:
        return WebhookAsymmetric.signed_content_hash(self.endpoint_id, *self._signed_parts(request))

    def _signed_parts(self, request: Request) -> tuple[str, datetime, bytes]:
        try:
            sent = datetime.fromtimestamp(self.timestamp.seconds(self.timestamp.place.require(request)), UTC)
        except ValueError, OverflowError, OSError:
            raise Refusal(Reason.INVALID_TIMESTAMP, "The signed time is beyond the calendar.") from None
        return self.values["id"].require(request), sent, request.body


def standard_header(name: str, first: str = "webhook", second: str = "svix") -> Field:
    return Header(f"{first}-{name}") | Header(f"{second}-{name}")


def standard_signature(
    first: str = "webhook", second: str = "svix", kind: type[StandardSignature] = StandardSignature
) -> StandardSignature:
    """Return the scheme under both spellings of its headers, of which `first` is preferred."""
    return kind(
        standard_header("signature", first, second),
        values={"id": standard_header("id", first, second)},
        timestamp=Timestamp(standard_header("timestamp", first, second)),
        prefix="v1,",
        encoding="base64",
        separators=r"\s+",
        key=decode_key,
    )
