import re
import secrets
import uuid
from contextlib import suppress
from typing import Any

from cryptography.hazmat.primitives.hashes import SHA1, SHA256, HashAlgorithm

from webhook_inbox.providers import Body, Guide, Handshake, Provider, Reason, Refusal, Request, Timestamp, formats
from webhook_inbox.providers.fields import Derived, as_text
from webhook_inbox.providers.schemes.certificates import CertifiedSignature, is_rehearsed
from webhook_inbox.text import utf8

TOPIC_ARN = re.compile(r"arn:(?P<partition>aws[a-z-]*):sns:(?P<region>[a-z]+(-[a-z]+)+-\d+):\d{12}:[\w.-]+", re.ASCII)
DOMAINS = {  # Of each partition.
    "aws": "amazonaws.com",
    "aws-us-gov": "amazonaws.com",
    "aws-cn": "amazonaws.com.cn",
    "aws-eusc": "amazonaws.eu",
    "aws-iso": "c2s.ic.gov",
    "aws-iso-b": "sc2s.sgov.gov",
    "aws-iso-e": "cloud.adc-e.uk",
    "aws-iso-f": "csp.hci.ic.gov",
}
TOPIC, VERSION = Body("TopicArn"), Body("SignatureVersion")
SIGNATURE = CertifiedSignature(
    place=Body("Signature"),
    certificate_url=Body("SigningCertURL"),
    common_name=rf"sns([.-][\w.-]+)?\.({'|'.join(map(re.escape, DOMAINS.values()))})",
)
ALGORITHMS: dict[str, HashAlgorithm] = {"1": SHA1(), "2": SHA256()}
CONFIRMATION = ("Message", "MessageId", "SubscribeURL", "Timestamp", "Token", "TopicArn", "Type")
SIGNED_FIELDS = {
    "Notification": ("Message", "MessageId", "Subject", "Timestamp", "TopicArn", "Type"),
    "SubscriptionConfirmation": CONFIRMATION,
    "UnsubscribeConfirmation": CONFIRMATION,
}


def own_host(topic: str) -> str:
    """Return the pattern of the topic's SNS host. Other hosts under amazonaws.com belong to customers."""
    if not (arn := TOPIC_ARN.fullmatch(topic)):
        raise Refusal(Reason.NO_USABLE_SECRET, "The secret is not the ARN of a topic.")
    return re.escape(f"https://sns.{arn['region']}.{DOMAINS.get(arn['partition'], DOMAINS['aws'])}/")


def signed_text(request: Request) -> bytes:
    if (names := SIGNED_FIELDS.get(Body("Type").require(request))) is None:
        raise Refusal(Reason.INVALID_SIGNATURE_FORMAT, "The body's Type is not one that SNS signs.")
    fields = {name: request.payload.get(name) for name in names}
    if fields.get("Subject") is None:
        fields.pop("Subject", None)
    for name, value in fields.items():
        # With a line break in it, an id could swallow the subject and pass for a new id under the same signature.
        if not isinstance(value, str) or ("\n" in value and name not in ("Message", "Subject")):
            raise Refusal(Reason.INVALID_SIGNATURE_FORMAT, f"The signed field {name} is absent or malformed.")
    return b"".join(b"%b\n%b\n" % (utf8(name), utf8(value)) for name, value in fields.items())


def algorithm(request: Request) -> HashAlgorithm:
    if (found := ALGORITHMS.get(VERSION.read(request) or "1")) is None:
        raise Refusal(Reason.INVALID_SIGNATURE_FORMAT, "The body's SignatureVersion is neither 1 nor 2.")
    return found


def topic_owner(item: Any) -> str:
    topic = as_text(TOPIC.find(item))
    return topic.split(":")[4] if TOPIC_ARN.fullmatch(topic) else ""


class AmazonSns(Provider):
    label = "Amazon SNS"
    guide = Guide(
        secret="The ARN of the topic. SNS signs for every customer, so the topic is what identifies the sender.",
        authenticated="The message, its id, subject, time and topic, under a certificate downloaded from the topic's "
        "region. `MessageAttributes` and the headers are not signed.",
        dedupe="`MessageId`.",
        retries="By default three times, 20 s apart, and after no 4xx but 429. Give the subscription a longer "
        "delivery policy and a dead-letter queue.",
        notes='The type is `Notification`, and `payload["Message"]` is the published text. To confirm a subscription, '
        "open the link that appears on the endpoint's admin page. Raw message delivery is unsigned, and is refused.",
    )
    event_id = Body("MessageId")
    event_type = Body("Type")
    occurred_at = Body("Timestamp")
    account = Derived(topic_owner)
    max_body_size = 8 * 1024 * 1024  # JSON escaping can make a message six times as long.
    retries_429 = True
    requires = ("urllib3",)
    sample_type = "Notification"
    sample_payload = {"Message": '{"order":1001}'}

    def verify(self, request: Request, secret: str) -> None:
        message, certificate_urls = signed_text(request), own_host(secret) + r"[\w-]{1,200}\.pem"
        # A rehearsed message may keep the topic that a handler looks for.
        if TOPIC.read(request) != secret and not is_rehearsed(SIGNATURE.certificate_url.read(request), secret):
            raise Refusal(Reason.SIGNATURE_MISMATCH, "The body's TopicArn is not this endpoint's topic.")
        SIGNATURE.verify(request, secret, message, algorithm(request), certificate_urls)

    def verified_handshake(self, request: Request, secret: str) -> Handshake | None:
        kind, link = self.event_type.read(request), Body("SubscribeURL").read(request)
        if kind == "Notification":
            return None
        notice = "SNS asks to confirm a subscription." if kind.startswith("Sub") else "SNS ended the subscription."
        if re.fullmatch(own_host(secret) + r"\S*", link):
            notice += f" To subscribe, open {link}"
        return Handshake(notice=notice)

    def envelope(self, payload: Any) -> Any:
        """Take an SNS message, or what was published in one."""
        is_whole = isinstance(payload, dict) and payload.keys() & {"Message", "MessageId", "TopicArn"}
        whole = dict(payload) if is_whole else {"Message": payload}
        if not isinstance(message := whole.setdefault("Message", ""), str):
            whole["Message"] = formats.dump_json(message)
        return whole

    def label_item(self, request: Request, item: dict[str, Any], event_id: str | None, event_type: str | None) -> None:
        super().label_item(request, item, event_id, event_type)
        if not self.occurred_at.read(request):
            Timestamp(self.occurred_at, unit="iso").stamp(request)

    def fresh_id(self) -> str:
        return str(uuid.uuid4())

    def sign(self, request: Request, secret: str) -> None:
        with suppress(Refusal):  # A malformed body has no place for a signature.
            self.items(request)
            TOPIC.fill(request, secret)
            VERSION.fill(request, "2")
            SIGNATURE.sign(request, secret, signed_text(request), algorithm(request))

    def can_sign(self, secret: str) -> bool:
        return False

    def generate_secret(self) -> str:
        return f"arn:aws:sns:us-east-1:000000000000:{secrets.token_hex(8)}"

    def check_secret(self, secret: str) -> None:
        super().check_secret(secret)
        if not TOPIC_ARN.fullmatch(secret):
            raise ValueError("Give the topic's ARN, arn:aws:sns:<region>:<account>:<name>, not a subscription's.")
