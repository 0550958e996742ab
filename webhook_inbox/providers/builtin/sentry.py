from webhook_inbox.providers import Body, Dedupe, Guide, Header, Hmac, Joined, Provider, Stages
from webhook_inbox.providers.fields import id_and_kind


class Sentry(Provider):
    label = "Sentry"
    guide = Guide(
        secret="The client secret of the integration, in the organization's developer settings.",
        authenticated="The body. The resource name, the request id and the time are unsigned headers.",
        dedupe="`Request-ID` together with the payload. A retry has a new one and is stored again, since it cannot "
        "be told from the same thing happening twice: use `once_per` where that matters.",
        retries="Rarely. It waits one second for the answer.",
        notes="The type is the resource and the action, as in `issue.created`. Only the integration platform's "
        "webhooks are covered, not the calls of its UI components.",
    )
    scheme = Hmac(Header("Sentry-Hook-Signature"))
    event_id = Header("Request-ID")
    event_type = Joined(Header("Sentry-Hook-Resource"), Body("action"))
    # An issue's times are those of its errors, and do not show when it was resolved or assigned.
    occurred_at = Body("data.timestamp") | Body("data.error.datetime")
    object_id, object_scope = id_and_kind(
        "data.issue.id", "data.metric_alert.id", "data.comment_id", "data.error.event_id", "data.installation.uuid"
    )
    # A resolved issue can come back. A metric alert that fires again has a new id.
    stages = Stages(
        ("issue.created", "comment.created", "installation.created"),
        ...,
        ("comment.deleted", "installation.deleted", "metric_alert.resolved"),
        without_times=True,
    )
    account = Body("installation.uuid")
    dedupe = Dedupe.ID_AND_CONTENT
    id_required = False
    dedupe_without_id = Dedupe.NEVER
    mistaken_secrets = {"sntrys_": "a Sentry auth token", "sntryu_": "a Sentry auth token", "https://": "a DSN"}
    sample_type = "issue.created"
    sample_payload = {"data": {"issue": {"id": "1", "title": "A sample"}}}
