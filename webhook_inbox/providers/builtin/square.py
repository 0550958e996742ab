from typing import Any

from webhook_inbox.providers import Body, Guide, Header, Hmac, Provider, Stages
from webhook_inbox.providers.fields import Slice
from webhook_inbox.providers.stages import is_lower


def version(payload: Any) -> Any:
    """`data.object` holds the object under the name of its kind."""
    named = Body("data.object").find(payload)
    return Body("version").find(*named.values()) if isinstance(named, dict) and len(named) == 1 else None


class Square(Provider):
    label = "Square"
    guide = Guide(
        secret="In the Developer Console, open the webhook subscription and copy its signature key.",
        authenticated="The notification URL and the body. No time is signed.",
        dedupe="The body's `event_id`.",
        retries="For at least a day. Three weeks without a success disable the subscription.",
        notes="The URL must be the registered one, character for character. Behind a proxy that changes it, give "
        "the option `public_url`.",
    )
    scheme = Hmac(Header("X-Square-HmacSha256-Signature"), signed="{url}{body}", encoding="base64")
    event_id = Body("event_id")
    occurred_at = Body("created_at")
    object_id = Body("data.id")
    # These have the id of their team member or location.
    object_scope = Slice(Body("type"), r"\w+\.(wage_setting|location_settings)\.")
    stages = Stages(
        "created",
        ("PENDING", "APPROVED", "sent"),
        ...,
        "deleted",
        of=[
            Slice(Body("type"), r"(?!dispute\.evidence\.).*\.(\w+)"),  # Evidence has the id of its dispute.
            Body("data.object.payment.status"),
            Body("data.object.refund.status"),
        ],
    )
    account = Body("merchant_id")
    retries_429 = True
    mistaken_secrets = {
        "EAAA": "a Square access token",
        "sq0atp-": "a Square access token",
        "sq0csp-": "a Square application secret",
        "sq0idp-": "a Square application id",
        "wbhk_": "the id of the webhook subscription",
    }
    sample_type = "payment.updated"
    sample_payload = {"merchant_id": "MLSAMPLE", "data": {"type": "payment", "id": "payment_sample"}}

    def leads_to(self, first: Any, second: Any) -> bool:
        return is_lower(version(first), version(second))
