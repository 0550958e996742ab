from webhook_inbox.providers import (
    Body,
    Dedupe,
    Guide,
    Header,
    Hmac,
    Joined,
    Provider,
    Request,
    Stages,
    formats,
)
from webhook_inbox.providers.builtin.github.objects import KINDS, Kind, named_object
from webhook_inbox.providers.fields import NOWHERE, id_and_kind

EVENT_NAME = Header("X-Gitea-Event")
KEYED_ID, KEYED_SCOPE = id_and_kind("pull_request.id", "issue.id", "release.id")
NAMED_ID, NAMED_SCOPE, NAMED_TIME = named_object(
    {name: KINDS[name] for name in ("create", "delete", "push", "repository", "status")}
    # A rerun keeps these ids and clears their times, so they are left to arrival.
    | {name: Kind(name, Body(f"{name}.id")) for name in ("workflow_job", "workflow_run")},
    EVENT_NAME,
)


def signed_json(request: Request) -> bytes:
    """Of a form, Gitea signs the JSON inside it. GitHub does the opposite."""
    if request.body_format != formats.JSON_IN_FORM:
        return request.body
    return dict(request.form).get(b"payload", b"")


class Gitea(Provider):
    label = "Gitea"
    guide = Guide(
        secret="Generate one, and paste it into the Secret field of the webhook.",
        authenticated="The payload. The delivery id and the event name are unsigned headers, and no time is signed.",
        dedupe="`X-Gitea-Delivery` together with the payload. A manual replay gets a new id, and so is a new event.",
        retries="Never by itself.",
        notes="The type is the event name and the action, as in `issues.opened`. JSON and form bodies are both read; "
        "the method must be POST. A comment or a review has the object and the time of its issue or pull request.",
    )
    scheme = Hmac(Header("X-Gitea-Signature"), signed=signed_json)
    event_id = Header("X-Gitea-Delivery")
    event_type = Joined(EVENT_NAME, Body("action"))
    occurred_at = Body("pull_request.updated_at") | Body("issue.updated_at") | NAMED_TIME
    object_id = KEYED_ID | NAMED_ID
    object_scope = KEYED_SCOPE | NAMED_SCOPE
    stages = Stages(
        ("issues.opened", "pull_request.opened", "repository.created"),
        ...,
        ("issues.deleted", "pull_request.deleted", "repository.deleted"),
    )
    account = Body("repository.owner.login")
    dedupe = Dedupe.ID_AND_CONTENT
    body_formats = (formats.JSON, formats.JSON_IN_FORM)
    sample_type = "issues.opened"
    sample_payload = {"issue": {"id": 1, "number": 1, "title": "A sample"}}

    def configure(self) -> None:
        if self.options.get("object_id_path"):
            self.occurred_at = NOWHERE  # When Gitea's object last changed says nothing about another one.
