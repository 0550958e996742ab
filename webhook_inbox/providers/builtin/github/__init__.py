from typing import Any

from webhook_inbox.providers import Body, Dedupe, Event, Guide, Header, Hmac, Joined, Provider, Request, formats
from webhook_inbox.providers.builtin.github import objects
from webhook_inbox.providers.fields import NOWHERE, as_text


class GitHub(Provider):
    label = "GitHub"
    guide = Guide(
        secret="Generate one, and paste it into the Secret field of the webhook or the GitHub App.",
        authenticated="The body. The delivery id and the event name are unsigned headers, and no time is signed.",
        dedupe="`X-GitHub-Delivery` together with the payload, since two hooks can share a delivery id.",
        retries="Never by itself. Redeliver a failed delivery within three days.",
        notes="The type is the event name and the action, as in `issues.opened`. JSON and form bodies are both read. "
        "The time is that of the object's last change. A comment or a review has the object and the time of its "
        "issue, pull request or discussion, so `is_stale` speaks of that and not of the comment. In the same way, a "
        "deployment from Actions has the object and the time of its check run or workflow run. The object of a "
        "push is its ref, and that of a status is its commit, apart for each context. Each field of a project "
        "item is ordered apart. A Marketplace purchase is dated by its `effective_date`.",
    )
    scheme = Hmac(Header("X-Hub-Signature-256"), prefix="sha256=")
    event_id = Header("X-GitHub-Delivery")
    event_type = Joined(objects.EVENT_NAME, Body("action"))
    occurred_at = objects.CHANGED_AT
    object_id = objects.OBJECT_ID
    object_scope = objects.OBJECT_SCOPE
    stages = objects.LIFE
    account = Body("installation.id") | Body("organization.login") | Body("repository.owner.login")
    dedupe = Dedupe.ID_AND_CONTENT
    body_formats = (formats.JSON, formats.JSON_IN_FORM)
    mistaken_secrets = dict.fromkeys(("ghp_", "gho_", "ghs_", "ghu_", "github_pat_"), "a GitHub access token")
    sample_type = "issues.opened"
    sample_payload = {"issue": {"id": 1, "number": 1, "title": "A sample"}}

    def configure(self) -> None:
        if self.options.get("object_id_path"):
            self.occurred_at = NOWHERE  # When GitHub's object last changed says nothing about another one.

    def event(self, request: Request, item: dict[str, Any]) -> Event:
        event = super().event(request, item)
        if self.stages and event.occurred_at and not event.stage:
            event.stage = objects.PROGRESS.read(request, item, objects.STATE.read(request, item) or event.type)
        return event

    def leads_to(self, first: Any, second: Any) -> bool:
        """Order the statuses of a deployment that have the time of its run."""
        one, other = (as_text(Body("deployment_status.updated_at").find(payload)) for payload in (first, second))
        return "" < one < other
