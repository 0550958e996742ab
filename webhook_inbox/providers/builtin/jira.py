from webhook_inbox.providers import Body, Dedupe, Guide, Header, Hmac, Provider, Stages
from webhook_inbox.providers.lookups import ByKind, id_or_other_kind

# Not comments, whose object is their issue.
KINDS = ("jira:issue", "worklog", "issuelink", "attachment", "sprint", "jira:version", "project", "board", "user")
USER_EVENTS = ("user_created", "user_updated", "user_deleted")


class Jira(Provider):
    label = "Jira"
    guide = Guide(
        secret="Generate one, and paste it into the Secret field of the webhook in Jira's system settings.",
        authenticated="The body. The id is an unsigned header, and no time of sending is signed.",
        dedupe="`X-Atlassian-Webhook-Identifier` together with the payload. It is unique only within a site, so give "
        "each site its own endpoint.",
        retries="Up to five times, 5 to 15 minutes apart.",
        notes="Jira Cloud's admin webhooks are covered. Those of OAuth apps carry a bearer token and are not.",
    )
    scheme = Hmac(Header("X-Hub-Signature"), prefix="sha256=")
    event_id = Header("X-Atlassian-Webhook-Identifier")
    event_type = Body("webhookEvent")
    occurred_at = Body("timestamp")
    object_id, object_scope = id_or_other_kind(
        # In other events, the user is whoever made the change.
        Body("issue.id") | ByKind(event_type, dict.fromkeys(USER_EVENTS, Body("user.accountId") | Body("accountId"))),
        *("worklog.id", "issueLink.id", "attachment.id", "sprint.id", "version.id", "project.id", "board.id"),
    )
    stages = Stages(tuple(f"{kind}_created" for kind in KINDS), ..., tuple(f"{kind}_deleted" for kind in KINDS))
    dedupe = Dedupe.ID_AND_CONTENT
    mistaken_secrets = {"ATATT": "an Atlassian API token"}
    sample_type = "jira:issue_created"
    sample_payload = {"issue": {"id": "10001", "key": "EX-1", "fields": {"summary": "A sample"}}}
