from collections.abc import Sequence

from webhook_inbox.providers import Body, Dedupe, Guide, Handshake, Header, Hmac, Provider, Request, Stages
from webhook_inbox.providers.lookups import id_or_other_kind

# The other kinds are Data Center's changed repositories and comments on commits.
OBJECT_ID, OTHER_KIND = id_or_other_kind(
    Body("pullrequest.id") | Body("pullRequest.id") | Body("repository.uuid"), "new.id", "comment.id"
)


class Bitbucket(Provider):
    label = "Bitbucket"
    guide = Guide(
        secret="Generate one, and paste it into the Secret field of the webhook.",
        authenticated="The body. The request id and the event key are unsigned headers, and no time is signed.",
        dedupe="`X-Request-UUID` on Cloud or `X-Request-Id` on Data Center, together with the payload. A proxy must "
        "not replace the latter.",
        retries="Twice, after a 5xx or a timeout.",
        notes="A push is one event, however many branches it changes. Data Center's unsigned connection test is "
        "answered and not stored. The object of a comment on a pull request is the pull request.",
    )
    scheme = Hmac(Header("X-Hub-Signature"), prefix="sha256=")
    event_id = Header("X-Request-UUID") | Header("X-Request-Id")
    event_type = Header("X-Event-Key")
    # Cloud's other events get no time: pushes, builds and issues all have the repository as their object.
    occurred_at = Body("date") | Body("pullrequest.updated_on")
    object_id = OBJECT_ID
    object_scope = Body("repository.uuid") | Body("pullRequest.toRef.repository.id") | OTHER_KIND
    stages = Stages(
        ("pullrequest:created", "pr:opened", "repo:comment:added"),
        ...,
        "MERGED",
        ("pr:deleted", "repo:comment:deleted"),
        of=(event_type, Body("pullrequest.state"), Body("pullRequest.state")),
    )
    account = Body("repository.workspace.slug")
    dedupe = Dedupe.ID_AND_CONTENT
    mistaken_secrets = dict.fromkeys(("ATATT", "ATCTT", "ATBB"), "an Atlassian API token or app password")
    sample_type = "pullrequest:created"
    sample_payload = {"pullrequest": {"id": 1, "title": "A sample"}}

    def configure(self) -> None:
        if self.options.get("object_id_path"):
            self.occurred_at = Body("date")  # When a pull request last changed says nothing about another object.

    def handshake(self, request: Request, secrets: Sequence[str]) -> Handshake | None:
        if self.event_type.read(request) == "diagnostics:ping" and not self.scheme.place.read(request):
            return Handshake()
        return None
