from webhook_inbox.providers import Body, Guide, Header, Hmac, Provider, Stages
from webhook_inbox.providers.lookups import ByKind, Template

# The objects of events that have no `data.id`.
OBJECTS = {
    "aml_verification_*": Body("data.aml_verification_id"),
    "authentication_*": Body("data.session_id"),
    "card_*": Body("data.card_id"),
    "digital_card_*": Body("data.digital_card_id"),
    "face_authentication_*": Body("data.face_authentication_id"),
    "id_document_verification_*": Body("data.id_document_verification_id"),
    "identity_verification_*": Body("data.identity_verification_id"),
    # A sub-entity's checks are independent, so the result of one must not make another's stale.
    "full_dd_*": Template("{data.sub_entity_id}/full_dd"),
    "match_*": Template("{data.sub_entity_id}/match"),
    "vmss_*": Template("{data.sub_entity_id}/vmss"),
    "payments_*abled": Template("{data.sub_entity_id}/payments"),
    "payouts_*abled": Template("{data.sub_entity_id}/payouts"),
    "status_changed": Body("data.sub_entity_id"),
    "sub_entity_*": Body("data.sub_entity_id"),
}


class Checkout(Provider):
    label = "Checkout.com"
    guide = Guide(
        secret="The signature key of the webhook configuration, not its authorization header key.",
        authenticated="The body. No time of sending is signed.",
        dedupe="The body's `id`.",
        retries="Eight times over about 30 hours.",
    )
    scheme = Hmac(Header("Cko-Signature"))
    occurred_at = Body("created_on") | Body("timestamp")
    object_id = Body("data.id") | ByKind(Body("type"), OBJECTS)
    stages = Stages(
        ("card_created", "payment_pending", "dispute_received"),
        ("*_started", "payment_approved", "dispute_evidence_required"),
        "payment_capture_pending",
        ...,
        "payment_refund_pending",
        ("payment_refunded", "payment_refund_declined", "payment_returned", "payment_voided", "*_won", "*_lost"),
    )
    schema_version = Body("version")
    retries_429 = True
    # A secret API key is not listed: the previous platform signs with it.
    mistaken_secrets = {"pk_": "a public Checkout.com API key", "wf_": "the id of the workflow"}
    sample_type = "payment_captured"
    sample_payload = {"data": {"id": "pay_sample", "action_id": "act_sample", "amount": 1050, "currency": "EUR"}}
