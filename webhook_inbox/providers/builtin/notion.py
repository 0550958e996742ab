from collections.abc import Sequence

from webhook_inbox.providers import Body, Guide, Handshake, Header, Hmac, Provider, Request, Stages, formats

LARGEST_HANDSHAKE = 2000


class Notion(Provider):
    label = "Notion"
    guide = Guide(
        secret="Make the endpoint without one, then create the subscription. Notion posts a verification token, "
        "which the admin shows as a notice of the endpoint. Paste it back into Notion, and once Notion accepts it, "
        "add it as the secret.",
        authenticated="The body. No time of sending is signed. Anyone can post a verification token, so none is "
        "adopted by itself.",
        dedupe="The body's `id`.",
        retries="Reportedly up to eight times in about 24 hours.",
        notes="An event says only that something changed; fetch the entity to learn what.",
    )
    scheme = Hmac(Header("X-Notion-Signature"), prefix="sha256=")
    occurred_at = Body("timestamp")
    object_id = Body("entity.id")
    stages = Stages("*.created", ..., ("*.deleted", "*.undeleted"))
    account = Body("workspace_id")
    schema_version = Body("api_version")
    mistaken_secrets = {"ntn_": "a Notion API token"}
    sample_type = "page.created"
    sample_payload = {"attempt_number": 1, "entity": {"id": "page_sample", "type": "page"}}

    def handshake(self, request: Request, secrets: Sequence[str]) -> Handshake | None:
        if len(request.body) > LARGEST_HANDSHAKE:
            return None
        try:
            payload = formats.parse(request.body, formats.JSON)
        except formats.UNREADABLE:
            return None
        match payload:
            case {"verification_token": str(token)} if token and "id" not in payload:
                return Handshake(notice=f"Notion's verification token: {token}")
        return None
