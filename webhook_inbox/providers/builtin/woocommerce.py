import html
import re
from collections.abc import Sequence
from typing import Any

from webhook_inbox.providers import Body, Dedupe, Guide, Handshake, Header, Hmac, Provider, Request, Stages
from webhook_inbox.providers.fields import NOWHERE, Slice
from webhook_inbox.providers.lookups import ByKind
from webhook_inbox.text import utf8

ESCAPED = re.compile(r"&(amp|lt|gt|quot|#0*(34|38|39|60|62)|#x0*2[267]);")


def unescaped_key(secret: str) -> bytes:
    """WordPress stores the secret with HTML entities, and turns them back into characters before it signs."""
    return utf8(ESCAPED.sub(lambda entity: html.unescape(entity[0]), secret))


class WooCommerce(Provider):
    label = "WooCommerce"
    guide = Guide(
        secret="Generate one, and paste it into the webhook's Secret field under Settings, Advanced, Webhooks.",
        authenticated="The body. The topic and the shop are unsigned headers, and no time is signed.",
        dedupe="The shop, the topic, the delivery id and the payload together. The delivery id alone is shared by "
        "all the events of one second.",
        retries="Never. The seventh failure in a row disables the webhook.",
        notes="The type is the topic, as in `order.updated`, and the account is the shop's URL. The unsigned ping "
        "is answered and not stored. The time is `date_modified_gmt`. A deletion has none, so it and a restoration "
        "are ordered by their arrival, and an update that is dated before that arrival is stale.",
    )
    scheme = Hmac(Header("X-WC-Webhook-Signature"), encoding="base64", key=unescaped_key)
    event_id = Header("X-WC-Webhook-Delivery-ID")
    event_type = Header("X-WC-Webhook-Topic")
    # A deletion stands at its arrival, which can be later than the time of the restoration that undoes it.
    occurred_at = ByKind(event_type, {"*.restored": NOWHERE, "*": Body("date_modified_gmt")})
    object_id = Body("id")
    object_scope = Slice(event_type, r"(\w+)")
    stages = Stages("*.created", ..., "*.deleted")
    account = Header("X-WC-Webhook-Source")
    dedupe = Dedupe.CONTENT
    mistaken_secrets = {"ck_": "a WooCommerce consumer key"}
    sample_type = "order.updated"
    sample_payload = {"id": 1001, "status": "processing", "total": "10.50"}

    def handshake(self, request: Request, secrets: Sequence[str]) -> Handshake | None:
        if request.method == "POST" and re.fullmatch(rb"webhook_id=[0-9]{1,20}", request.body):
            return Handshake()
        return None

    def identity(self, request: Request, item: dict[str, Any]) -> Any:
        return [*(field.read(request) for field in (self.account, self.event_type, self.event_id)), item]

    def label_item(self, request: Request, item: dict[str, Any], event_id: str | None, event_type: str | None) -> None:
        super().label_item(request, item, self.fresh_id() if event_id is None else event_id, event_type)
