from dataclasses import dataclass
from typing import Any

from webhook_inbox.providers import Body, Dedupe, Event, Guide, Header, Joined, Provider, Request, Stages, Token
from webhook_inbox.providers.fields import NOWHERE, Derived, as_text
from webhook_inbox.providers.lookups import ByKind, Latest, latest
from webhook_inbox.providers.schemes.standard import (
    StandardSignature,
    standard_header,
    standard_signature,
)
from webhook_inbox.providers.stages import ranks_lower

SIGNING_PREFIX = "whsec_"
SECRET_TOKEN = Token(Header("X-Gitlab-Token"))

KIND = Body("object_kind")
OTHER_IDS = {
    "build": Body("build_id"),
    "deployment": Body("deployment_id"),
    "push": Body("ref"),
    "release": Body("id"),
    "tag_push": Body("ref"),
    "vulnerability": Body("object_attributes.url"),
    "wiki_page": Body("object_attributes.slug"),
}
# A wiki page's slug can be used again, so its deletion need not be its end.
ACTION = ByKind(KIND, {"wiki_page": NOWHERE}, Body("object_attributes.action") | Body("action"))
PIPELINE_STEPS = {"created": 0, "pending": 1, "running": 2, "success": 3, "failed": 3, "canceled": 3, "skipped": 3}


def pipeline_time(item: dict[str, Any]) -> str:
    """Date a pipeline by its jobs too: its own times do not show that it has started, or is running again."""
    jobs = item.get("builds")
    parts = [item.get("object_attributes"), *(jobs if isinstance(jobs, list) else ())]
    places = [Body(name) for name in ("created_at", "started_at", "finished_at")]
    return latest(*(as_text(place.find(part)) for part in parts for place in places))


OTHER_TIMES = {
    "build": Latest("build_created_at", "build_started_at", "build_finished_at"),
    "deployment": Body("status_changed_at"),
    "pipeline": Derived(pipeline_time),
}


@dataclass(frozen=True, kw_only=True)
class SignatureOrToken(StandardSignature):
    """The secret picks the scheme. If the request did, a stranger could ask for the weaker one."""

    def verify(self, request: Request, secret: str) -> None:
        verify = super().verify if secret.startswith(SIGNING_PREFIX) else SECRET_TOKEN.verify
        verify(request, secret)

    def sign(self, request: Request, secret: str) -> None:
        sign = super().sign if secret.startswith(SIGNING_PREFIX) else SECRET_TOKEN.sign
        sign(request, secret)

    def check_secret(self, secret: str) -> None:
        if secret.startswith(SIGNING_PREFIX):
            super().check_secret(secret)


class GitLab(Provider):
    label = "GitLab"
    guide = Guide(
        secret="In the webhook's settings, generate a signing token, which begins with `whsec_`. Before GitLab 19, "
        "make up a secret token and paste it there.",
        authenticated="With a signing token: the id, the body and the time of sending, within 300 s. With a secret "
        "token: only the sender.",
        dedupe="`webhook-id`, else `Idempotency-Key`; if unsigned, together with the payload. An event without "
        "either, as before GitLab 17.4, is never merged.",
        retries="Not after an error status. Four failures in a row disable the webhook.",
        notes="The type is the kind and the action, as in `merge_request.open`. The object of a push is its ref.",
    )
    scheme = standard_signature(kind=SignatureOrToken)
    # Not X-Gitlab-Event-UUID, which an event shares with those that it causes.
    event_id = standard_header("id") | Header("Idempotency-Key")
    event_type = Joined(KIND | Body("event_name"), Body("object_attributes.action"))
    occurred_at = Body("object_attributes.updated_at") | ByKind(KIND, OTHER_TIMES)
    object_id = Body("object_attributes.id") | ByKind(KIND, OTHER_IDS)
    object_scope = KIND
    # A job that is retried gets a new id. A pipeline keeps its id, so its status is no stage.
    stages = Stages(
        ("open", "create", "award"),
        ...,
        "running",
        ("success", "failed", "canceled", "merged", "delete", "revoke"),
        of=(ACTION, Body("object_attributes.state"), Body("build_status"), Body("status")),
        without_times=True,
    )
    account = Body("project.id") | Body("project_id")
    dedupe = Dedupe.ID_AND_CONTENT
    id_required = False
    dedupe_without_id = Dedupe.NEVER
    mistaken_secrets = {"glpat-": "a GitLab access token"}
    sample_type = "merge_request.open"
    sample_payload = {"project": {"id": 1}, "object_attributes": {"id": 1, "iid": 1, "title": "A sample"}}

    def leads_to(self, first: Any, second: Any) -> bool:
        """Order a pipeline's statuses, unless it has finished before and so may be running again."""
        statuses = (Body("object_attributes.status").find(payload) for payload in (first, second))
        return not Body("object_attributes.finished_at").find(first) and ranks_lower(PIPELINE_STEPS, *statuses)

    def event(self, request: Request, item: dict[str, Any]) -> Event:
        event = super().event(request, item)
        if request.header("webhook-id") and request.header("webhook-signature"):
            event.dedupe = Dedupe.ID
        return event
