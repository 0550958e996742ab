from typing import Any

from webhook_inbox.providers import Body, Guide, Hmac, Part, Provider, Stages, Timestamp
from webhook_inbox.providers.fields import Derived, as_text
from webhook_inbox.providers.retries import RETRY_TOLERANCE


def own_action(item: Any) -> str:
    """Return the end of the type, unless the event is about a part of the object, such as an asset's track."""
    *kinds, action = as_text(item.get("type")).split(".")
    return action if len(kinds) == 2 or kinds[-1:] == [Body("object.type").find(item)] else ""


class Mux(Provider):
    label = "Mux"
    guide = Guide(
        secret="In the dashboard's webhook settings, show the signing secret of this webhook.",
        authenticated="The body and the time of sending, within 48 hours, since a retry may keep its first time.",
        dedupe="The body's `id`. A retry may list the earlier attempts, so its body can differ.",
        retries="For 24 hours.",
    )
    scheme = Hmac(
        Part("Mux-Signature", "v1"),
        signed="{timestamp}.{body}",
        timestamp=Timestamp(Part("Mux-Signature", "t"), RETRY_TOLERANCE),
    )
    occurred_at = Body("created_at")
    object_id = Body("object.id")
    stages = Stages(
        "created",
        ("waiting", "preparing"),
        ...,
        "deleted",
        of=[Derived(own_action), Derived(lambda item: own_action(item) and Body("data.status").find(item))],
    )
    account = Body("environment.id")
    sample_type = "video.asset.ready"
    sample_payload = {"object": {"type": "asset", "id": "asset_sample"}, "data": {"id": "asset_sample"}}
