import re
from typing import Any
from urllib.parse import unquote

from webhook_inbox.providers import (
    Body,
    Dedupe,
    Event,
    Fixed,
    Guide,
    Header,
    Hmac,
    Joined,
    Provider,
    Request,
    Stages,
    Timestamp,
)
from webhook_inbox.providers.fields import NOWHERE, Slice, When
from webhook_inbox.providers.lookups import Latest, id_or_other_kind
from webhook_inbox.text import utf8

SENT = Header("X-HubSpot-Request-Timestamp")
# HubSpot decodes these escapes before it signs, and no others.
DECODED = re.compile("|".join(f"%{ord(char):02X}" for char in ":/?@!$'()*,;"), re.IGNORECASE)

# A workflow posts the record as its own API shows it, the call of an app's action, or fields of an admin's choice.
OBJECT_ID, WORKFLOW_KIND = id_or_other_kind(Body("objectId"), "vid", "object.objectId")
MODIFIED_AT = Latest(
    *("properties.hs_lastmodifieddate.value", "properties.lastmodifieddate.value"),
    *("hs_lastmodifieddate", "lastmodifieddate"),
)


def is_workflow(request: Request) -> bool:
    return isinstance(request.payload, dict) and "subscriptionType" not in request.payload


def signed_text(request: Request) -> bytes:
    url = DECODED.sub(lambda escape: unquote(escape[0]), request.url)
    return utf8(request.method + url) + request.body + utf8(SENT.read(request))


class HubSpot(Provider):
    label = "HubSpot"
    guide = Guide(
        secret="The app's client secret, on its Auth tab.",
        authenticated="The method, the URL, the body and the time of sending, within 300 s. Behind a proxy, set the "
        "option `public_url`.",
        dedupe="Each event's content without `attemptNumber`. Its `eventId` is not unique. A workflow's request has "
        "no id, so an equal body at the same URL is a duplicate for 22 hours. That lets a daily run through, and is "
        "long after the first retry of a stored request. The call of an app's action has a `callbackId`, and "
        "stays a duplicate.",
        retries="Up to ten times in 24 hours, after any error. A workflow retries for three days, but after no 4xx "
        "except 429.",
        notes="A request holds up to 100 events. A workflow's request is one event of the type `workflow`. Give each "
        "workflow a query of its own, such as `?workflow=welcome`, so that two cannot send equal requests. Only "
        "signature version 3 is accepted.",
    )
    scheme = Hmac(
        Header("X-HubSpot-Signature-v3"), signed=signed_text, timestamp=Timestamp(SENT, unit="ms"), encoding="base64"
    )
    batch = ""
    event_id = NOWHERE
    event_type = Body("subscriptionType") | When(is_workflow, Fixed("workflow"))
    occurred_at = Body("occurredAt") | MODIFIED_AT
    object_id = OBJECT_ID
    object_scope = (
        Body("objectTypeId")
        | Slice(Body("subscriptionType"), r"(\w+)")
        | Joined(WORKFLOW_KIND, Body("objectType") | Body("object.objectType"))
    )
    # A creation is no stage: the change of one property does not replace it.
    stages = Stages(..., ("*.deletion", "*.restore"), "*.privacyDeletion")
    account = Body("portalId") | Body("portal-id") | Body("origin.portalId")
    dedupe = Dedupe.CONTENT
    volatile = ("attemptNumber",)
    retries_429 = True
    mistaken_secrets = {"pat-": "a HubSpot access token"}
    sample_type = "contact.creation"
    sample_payload = {"eventId": 1, "portalId": 1, "objectId": 1, "attemptNumber": 0}

    def items(self, request: Request) -> list[dict[str, Any]]:
        return [request.payload] if isinstance(request.payload, dict) else super().items(request)

    def event(self, request: Request, item: dict[str, Any]) -> Event:
        event = super().event(request, item)
        if is_workflow(request) and "callbackId" not in item:
            # A second run can send the same bytes as a retry. A daily one must get through, also on a day of 23 hours.
            event.key_lifetime = 22 * 3600
        if is_workflow(request) and not event.occurred_at:
            event.object_scope += ":undated"  # It stands at its arrival, which is after the time of a later change.
        return event

    def identity(self, request: Request, item: dict[str, Any]) -> Any:
        content = super().identity(request, item)
        return [request.query_string, content] if is_workflow(request) and request.query_string else content
