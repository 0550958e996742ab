from django.http import HttpResponse

from webhook_inbox.providers import (
    Body,
    Dedupe,
    Guide,
    Handshake,
    Header,
    Hmac,
    Joined,
    Provider,
    Reason,
    Refusal,
    Request,
    Stages,
)
from webhook_inbox.providers.fields import NOWHERE


class Xero(Provider):
    label = "Xero"
    guide = Guide(
        secret="The webhooks key, on the Webhooks page of the app in the developer portal.",
        authenticated="The body. No time of sending is signed.",
        dedupe="Each event's own content, which names the tenant, the resource, the change and its time. The "
        "sequence numbers and the entropy of the request play no part.",
        retries="For 24 hours. Then Xero disables the webhook.",
        notes='The type is the category and the change, as in `INVOICE.UPDATE`. The "intent to receive" check is '
        "answered, and leaves some rejections, since Xero signs part of it wrongly on purpose. It fails if "
        "middleware or a proxy adds a cookie to the answer.",
    )
    scheme = Hmac(Header("X-Xero-Signature"), encoding="base64")
    batch = "events"
    event_id = NOWHERE
    event_type = Joined(Body("eventCategory"), Body("eventType"))
    occurred_at = Body("eventDateUtc")
    object_id = Body("resourceId")
    stages = Stages("*.CREATE", ...)
    account = Body("tenantId")
    dedupe = Dedupe.CONTENT
    retries_429 = True
    sample_type = "INVOICE.UPDATE"
    sample_payload = {"resourceId": "invoice-sample", "tenantId": "tenant-sample", "tenantType": "ORGANISATION"}

    def verified_handshake(self, request: Request, secret: str) -> Handshake | None:
        return None if self.items(request) else Handshake()

    def refuse(self, refusal: Refusal) -> HttpResponse:
        if refusal.status == 401 or refusal.reason is Reason.MISSING_REQUIRED_HEADERS:
            return HttpResponse(status=401, content_type="text/plain")
        return super().refuse(refusal)
