from collections.abc import Sequence

from webhook_inbox.providers import Body, Dedupe, Guide, Handshake, Header, Hmac, Provider, Request, Stages


class Intercom(Provider):
    label = "Intercom"
    guide = Guide(
        secret="The app's client secret, under Basic information in the Developer Hub.",
        authenticated="The body. No time of sending is signed.",
        dedupe="The body's `id`. A ping has none, and is never merged.",
        retries="Reportedly once, a minute later. Seven days of errors suspend the subscription.",
        notes="The type is the `topic`. The HEAD request that checks the URL is answered.",
    )
    scheme = Hmac(Header("X-Hub-Signature"), algorithm="sha1", prefix="sha1=")
    event_type = Body("topic")
    occurred_at = Body("created_at")
    object_id = Body("data.item.id")
    object_scope = Body("data.item.type")
    # Not every `*.created`: the item of a new note or tag may be the ticket or the contact that got it.
    stages = Stages(
        (
            *("conversation.user.created", "conversation.admin.single.created", "ticket.created"),
            *("contact.user.created", "contact.lead.created", "contact.created", "user.created", "company.created"),
        ),
        ...,
        ("conversation.deleted", "contact.deleted", "user.deleted", "company.deleted"),
    )
    account = Body("app_id")
    id_required = False
    dedupe_without_id = Dedupe.NEVER
    mistaken_secrets = {"dG9rO": "an Intercom access token"}
    sample_type = "conversation.user.created"
    sample_payload = {"type": "notification_event", "data": {"item": {"type": "conversation", "id": "1"}}}

    def handshake(self, request: Request, secrets: Sequence[str]) -> Handshake | None:
        return Handshake() if request.method == "HEAD" else None
