import re
import secrets
import uuid
import zlib

from cryptography.hazmat.primitives.hashes import SHA256

from webhook_inbox.providers import Body, Guide, Header, Provider, Reason, Refusal, Request, Stages, Timestamp
from webhook_inbox.providers.lookups import ByKind
from webhook_inbox.providers.schemes.certificates import CertifiedSignature
from webhook_inbox.text import utf8

CERTIFICATE_URLS = r"https://api(-m)?(\.sandbox)?\.paypal\.com/v1/notifications/certs/[\w-]{1,200}"
SIGNATURE = CertifiedSignature(
    place=Header("PayPal-Transmission-Sig"),
    certificate_url=Header("PayPal-Cert-Url"),
    common_name=r"[\w.-]+\.paypal\.com",
)
TRANSMISSION_ID = Header("PayPal-Transmission-Id")
TRANSMISSION_TIME = Header("PayPal-Transmission-Time")
ALGORITHM, ONLY_ALGORITHM = Header("PayPal-Auth-Algo"), "SHA256withRSA"
# The objects of events whose resource has no `id`.
OBJECTS = {
    "*.DISPUTE.*": Body("resource.dispute_id"),
    "CHECKOUT.*": Body("resource.order_id"),
    "CUSTOMER.MANAGED-ACCOUNT.*": Body("resource.payer_id"),
    "CUSTOMER.MERCHANT-INTEGRATION.*": Body("resource.merchant_id"),
    "INVOICING.*": Body("resource.invoice.id"),
    "MERCHANT.*": Body("resource.merchant_id"),
    "PAYMENT.PAYOUTS-ITEM.*": Body("resource.payout_item_id"),
    "PAYMENT.PAYOUTSBATCH.*": Body("resource.batch_header.payout_batch_id"),
    "PAYMENT.REFERENCED-PAYOUT-ITEM.*": Body("resource.item_id"),
}


def signed_text(request: Request, webhook_id: str) -> bytes:
    transmission = f"{TRANSMISSION_ID.require(request)}|{TRANSMISSION_TIME.require(request)}"
    return utf8(f"{transmission}|{webhook_id}|{zlib.crc32(request.body)}")


class PayPal(Provider):
    label = "PayPal"
    guide = Guide(
        secret="The webhook's id, shown with the webhook on the app's page of the Developer Dashboard. The "
        "simulator signs for the id `WEBHOOK_ID`, which anyone can use: never give it to a live endpoint.",
        authenticated="The webhook's id and a CRC32 of the body, under a certificate downloaded from PayPal. Whoever "
        "captures a request can make another body with the same CRC32, so the signature is never stored.",
        dedupe="The body's `id`.",
        retries="Up to 25 times over three days.",
    )
    event_type = Body("event_type")
    occurred_at = Body("create_time")
    object_id = Body("resource.id") | ByKind(event_type, OBJECTS)
    stages = Stages(
        "*.CREATED",
        ("*.PENDING", "*.PROCESSING", "*.APPROVED"),
        ...,
        ("*.CANCELLED", "*.DELETED", "*.EXPIRED", "*.REFUNDED", "*.RESOLVED", "*.RETURNED", "*.REVERSED", "*.VOIDED"),
    )
    account = Body("resource.payee.merchant_id")
    schema_version = Body("event_version")
    retries_429 = True
    credential_headers = ("PayPal-Transmission-Sig",)
    mistaken_secrets = {"WH-": "the id of an event"}
    requires = ("urllib3",)
    sample_type = "PAYMENT.CAPTURE.COMPLETED"
    sample_payload = {"event_version": "1.0", "resource": {"id": "SAMPLECAPTURE001", "status": "COMPLETED"}}

    def verify(self, request: Request, secret: str) -> None:
        if ALGORITHM.require(request) != ONLY_ALGORITHM:
            raise Refusal(Reason.INVALID_SIGNATURE_FORMAT, f"Only {ONLY_ALGORITHM} is accepted in {ALGORITHM}.")
        SIGNATURE.verify(request, secret, signed_text(request, secret), SHA256(), CERTIFICATE_URLS)

    def sign(self, request: Request, secret: str) -> None:
        TRANSMISSION_ID.write(request, str(uuid.uuid4()))
        Timestamp(TRANSMISSION_TIME, unit="iso").stamp(request)
        ALGORITHM.write(request, ONLY_ALGORITHM)
        SIGNATURE.sign(request, secret, signed_text(request, secret), SHA256())

    def can_sign(self, secret: str) -> bool:
        return False

    def generate_secret(self) -> str:
        return secrets.token_hex(8).upper()

    def check_secret(self, secret: str) -> None:
        super().check_secret(secret)
        if not re.fullmatch(r"[\w-]{1,50}", secret):
            raise ValueError("Give the webhook's id, of about 17 letters and digits, not the client id or secret.")
