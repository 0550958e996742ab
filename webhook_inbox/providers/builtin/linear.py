from dataclasses import dataclass

from webhook_inbox.providers import Body, Guide, Header, Hmac, Joined, Provider, Refusal, Request, Stages, Timestamp
from webhook_inbox.providers.lookups import id_or_other_kind


@dataclass(frozen=True, kw_only=True)
class TimeInBody(Hmac):
    """The signature is checked before the time, so that no stranger's body is parsed."""

    timestamp: Timestamp

    def verify(self, request: Request, secret: str) -> None:
        Hmac(self.place).verify(request, secret)
        request.is_authentic = True  # The body is Linear's own, so it is parsed under the limits for those.
        # Any other body becomes no event. It passes, to be kept as an authentic rejection.
        if isinstance(request.payload_if_any, dict):
            self.timestamp.check(request)

    def sign(self, request: Request, secret: str) -> None:
        if isinstance(request.payload_if_any, dict):
            try:
                self.timestamp.check(request)
            except Refusal:
                request.set_payload(request.payload | {"webhookTimestamp": int(request.arrived * 1000)})
        Hmac(self.place).sign(request, secret)


class Linear(Provider):
    label = "Linear"
    guide = Guide(
        secret="In the API settings, open the webhook and copy its signing secret.",
        authenticated="The body, and in it the time of sending, within 8 hours, since a retry may keep its first "
        "time. The delivery id is an unsigned header, so whoever has captured a request can repeat it under "
        "another id for that long.",
        dedupe="`Linear-Delivery`.",
        retries="After a minute, an hour and six hours. The webhook may then be disabled.",
        notes="The type is the kind and the action, as in `Issue.create`.",
    )
    scheme = TimeInBody(Header("Linear-Signature"), timestamp=Timestamp(Body("webhookTimestamp"), 8 * 3600, "ms"))
    event_id = Header("Linear-Delivery")  # Without the payload, in which a retry may have a new time.
    event_type = Joined(Body("type"), Body("action"))
    occurred_at = Body("createdAt")
    object_id, object_scope = id_or_other_kind(
        Body("data.id"), "agentActivity.id", "agentSession.id", "notification.id", "issueData.id"
    )
    stages = Stages("*.create", ..., "*.remove")
    account = Body("organizationId")
    max_body_size = 5 * 1024 * 1024
    mistaken_secrets = {"lin_api_": "a Linear API key", "lin_oauth_": "a Linear OAuth token"}
    sample_type = "Issue.create"
    sample_payload = {"data": {"id": "issue_sample", "title": "A sample"}}
