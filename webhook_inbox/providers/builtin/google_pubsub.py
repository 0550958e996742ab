import base64
import json
import re
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

from cryptography import x509
from cryptography.hazmat.primitives.asymmetric.rsa import RSAPublicKey

from webhook_inbox.providers import Body, Event, Fixed, Guide, Provider, Reason, Refusal, Request, downloads, formats
from webhook_inbox.providers.schemes import AUTHORIZATION
from webhook_inbox.providers.schemes.certificates import current_key, is_rehearsed, throwaway_name, throwaway_rsa

KEYS_URL = "https://www.googleapis.com/oauth2/v1/certs"
ISSUERS = ("https://accounts.google.com", "accounts.google.com")
CLOCK_SKEW = 30
LONGEST_TOKEN = 16 * 1024  # It is parsed before it is verified, and not every web server limits a header.
MESSAGE_KEYS = {"data", "attributes", "messageId", "message_id", "publishTime", "publish_time", "orderingKey"}


def bearer_token(request: Request) -> str:
    kind, _, token = AUTHORIZATION.require(request).partition(" ")
    if kind.lower() != "bearer":
        raise Refusal(Reason.INVALID_SIGNATURE_FORMAT, "The header Authorization holds no bearer token.")
    if len(token) > LONGEST_TOKEN:
        raise Refusal(Reason.INVALID_SIGNATURE_FORMAT, "The bearer token is too long to be one of Google's.")
    return token.strip()


def read_key(key_id: str, moment: float, content: bytes) -> RSAPublicKey | None:
    certificates = json.loads(content)
    if not (isinstance(certificates, dict) and certificates and all(map(is_pem, certificates.values()))):
        raise ValueError("The document is not a map of certificates.")
    if key_id not in certificates:
        return None
    return current_key(x509.load_pem_x509_certificate(certificates[key_id].encode()), moment)


def is_pem(value: object) -> bool:
    return isinstance(value, str) and "-----BEGIN CERTIFICATE-----" in value


@contextmanager
def token_errors_as_refusals() -> Iterator[None]:
    """The library's own messages can quote the token, so none is passed on."""
    import jwt

    try:
        yield
    except jwt.ExpiredSignatureError, jwt.ImmatureSignatureError:
        raise Refusal(Reason.TIMESTAMP_OUT_OF_WINDOW, "The token has expired, or is not valid yet.") from None
    except jwt.InvalidAudienceError:
        detail = "The token is for another audience. Give the option 'audience' or 'public_url'."
        raise Refusal(Reason.SIGNATURE_MISMATCH, detail) from None
    except jwt.InvalidSignatureError, jwt.InvalidIssuerError:
        raise Refusal(Reason.SIGNATURE_MISMATCH, "The token is not signed by Google.") from None
    except (jwt.PyJWTError, TypeError, *formats.UNREADABLE) as error:
        raise Refusal(Reason.INVALID_SIGNATURE_FORMAT, f"The token is malformed ({type(error).__name__}).") from None


class GooglePubSub(Provider):
    label = "Google Pub/Sub"
    guide = Guide(
        secret="Turn on authentication for the push subscription, and give the email address of its service account.",
        authenticated="Only the sender, by a token that Google issues for this service account and audience and that "
        "lasts an hour. The body is not signed.",
        dedupe="`message.messageId` within its `subscription`.",
        retries="Until the message expires, by default after seven days.",
        notes="The audience is the endpoint's URL, unless the option `audience` gives the subscription's own. The "
        "type is the attribute `eventType`, or else `message`, and the object is the ordering key. "
        '`payload["message"]["data"]` is base64. Payload unwrapping is not covered.',
    )
    event_id = Body("message.messageId") | Body("message.message_id")
    event_type = Body("message.attributes.eventType") | Fixed("message")
    occurred_at = Body("message.publishTime") | Body("message.publish_time")
    object_id = Body("message.orderingKey")
    object_scope = Body("subscription")
    max_body_size = 16 * 1024 * 1024  # Ten megabytes in base64, and the attributes.
    retries_429 = True
    credential_headers = ("Authorization",)
    option_types = {"audience": str}
    requires = ("jwt", "urllib3")
    sample_type = "message"
    sample_payload = {"message": {"data": "aGVsbG8="}, "subscription": "projects/sample/subscriptions/sample"}

    def verify(self, request: Request, secret: str) -> None:
        import jwt

        token = bearer_token(request)
        with token_errors_as_refusals():
            unverified = jwt.decode_complete(token, options={"verify_signature": False})
        claims, key_id = unverified["payload"], str(unverified["header"].get("kid"))
        # Any Google customer can get a token for any audience, so only the email identifies the sender.
        if claims.get("email") != secret or claims.get("email_verified") is not True:
            raise Refusal(Reason.SIGNATURE_MISMATCH, "The token is not for this endpoint's service account.")
        key = throwaway_rsa().public_key() if is_rehearsed(key_id, secret) else self._google_key(request, key_id)
        with token_errors_as_refusals():
            jwt.decode(
                token,
                jwt.Key.load(key, "RS256"),
                algorithms=["RS256"],
                audience=self._audience(request),
                issuer=ISSUERS,
                leeway=CLOCK_SKEW,
                options={"require": ["exp"]},
            )

    def _google_key(self, request: Request, key_id: str) -> RSAPublicKey:
        keys = downloads.document(KEYS_URL, re.escape(KEYS_URL))
        keys.keep()
        if (key := keys.key(request, partial(read_key, key_id, request.arrived))) is None:
            raise Refusal(Reason.SIGNATURE_MISMATCH, "The token names none of Google's current keys.")
        return key

    def _audience(self, request: Request) -> str:
        return str(self.options.get("audience") or request.url)

    def event(self, request: Request, item: dict[str, Any]) -> Event:
        event = super().event(request, item)
        event.scope = Body("subscription").read(request, item)  # An id is unique only within its topic.
        return event

    def envelope(self, payload: Any) -> Any:
        """Take a push body, its message, or what was published in one."""
        if isinstance(Body("message").find(payload), dict):
            return payload
        if isinstance(payload, dict) and payload.keys() <= MESSAGE_KEYS and isinstance(payload.get("data", ""), str):
            return {"message": payload}
        return {"message": {"data": base64.b64encode(formats.encode(payload, formats.JSON)).decode()}}

    def fresh_id(self) -> str:
        return str(secrets.randbits(56))

    def sign(self, request: Request, secret: str) -> None:
        import jwt

        now = int(request.arrived)
        claims = {"iss": ISSUERS[0], "aud": self._audience(request), "iat": now, "exp": now + 3600}
        claims |= {"email": secret, "email_verified": True}
        token = jwt.encode(claims, jwt.Key.load(throwaway_rsa(), "RS256"), headers={"kid": throwaway_name(secret)})
        AUTHORIZATION.write(request, f"Bearer {token}")

    def can_sign(self, secret: str) -> bool:
        return False

    def generate_secret(self) -> str:
        return f"push-{secrets.token_hex(8)}@sample.iam.gserviceaccount.com"

    def check_secret(self, secret: str) -> None:
        super().check_secret(secret)
        if not re.fullmatch(r"[\w.+-]+@[\w.-]+\.gserviceaccount\.com", secret):
            raise ValueError("Give the service account's email address, which ends in .gserviceaccount.com.")
