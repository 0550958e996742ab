import hashlib
import re
from contextlib import suppress
from typing import Any

from webhook_inbox.providers import Body, Dedupe, Guide, Joined, Provider, Reason, Refusal, Request, Stages
from webhook_inbox.providers.fields import NOWHERE, as_text
from webhook_inbox.providers.schemes import Signature
from webhook_inbox.providers.stages import is_lower, ranks_lower

SIGNED_FIELDS = {name: Body(name) for name in ("order_id", "status_code", "gross_amount")}
# The steps of one attempt to pay.
STEPS = {"pending": 0, "authorize": 1, "capture": 2, "cancel": 3, "expire": 3, "failure": 3, "settlement": 4, "deny": 5}
UNSETTLED = tuple(step for step in STEPS if step != "settlement")
REVERSIBLE = ("bank_transfer.settlement", "cstore.settlement", "echannel.settlement")  # By a `deny`.


class KeyedDigest(Signature):
    def compute(self, message: bytes, key: bytes) -> bytes:
        return hashlib.sha512(message + key).digest()


class Midtrans(Provider):
    label = "Midtrans"
    guide = Guide(
        secret="The server key, under Settings, Access Keys. Sandbox and production keys differ.",
        authenticated="Only `order_id`, `status_code` and `gross_amount`. The type, `transaction_status`, is not "
        "signed: check `status_code` and the amount, and ask the status API before giving anything of value.",
        dedupe="The payload, so that each status and each partial refund of an order is an event.",
        retries="Up to five times, depending on the answer: four after a 503.",
        notes="`signature_key` is removed before storage. Account-linking notifications are not covered. The "
        "object is the order, which may see several attempts to pay. No notification has a time of its own, so they "
        "are ordered by status: a settlement follows all that is unsettled, and a refund follows the settlement. "
        "A `deny` reverses its own transaction's settlement by bank transfer, bill or store. Such a settlement "
        "outranks other statuses only while its payload is kept.",
    )
    scheme = KeyedDigest(Body("signature_key"), signed="{order_id}{status_code}{gross_amount}", values=SIGNED_FIELDS)
    event_id = NOWHERE
    event_type = Body("transaction_status")
    object_id = Body("order_id")
    # An order's id is used again after a failed attempt, so that `pending` can follow `expire`. All that a new attempt
    # can follow therefore shares a stage, within which `leads_to` decides.
    stages = Stages(
        ...,
        (*UNSETTLED, *REVERSIBLE),
        "settlement",
        ("partial_refund", "partial_chargeback"),
        ("refund", "chargeback"),
        of=[Joined(Body("payment_type"), event_type), event_type],
        without_times=True,
    )
    account = Body("merchant_id")
    dedupe = Dedupe.CONTENT
    credential_fields = ("signature_key",)  # It would vouch for any status of the order.
    retries_429 = True
    mistaken_secrets = dict.fromkeys(("Mid-client-", "SB-Mid-client-"), "the Midtrans client key")
    sample_type = "settlement"
    sample_payload = {"order_id": "order-1001", "status_code": "200", "gross_amount": "100000.00"}

    def verify(self, request: Request, secret: str) -> None:
        super().verify(request, secret)
        # Nothing separates the signed fields, so a code of another length would move digits to or from the amount.
        if not re.fullmatch(r"[1-5][0-9][0-9]", SIGNED_FIELDS["status_code"].read(request)):
            raise Refusal(Reason.INVALID_SIGNATURE_FORMAT, "The signed status_code is not a status of three digits.")

    def leads_to(self, first: Any, second: Any) -> bool:
        status, next_status = (payload.get("transaction_status") for payload in (first, second))
        if first.get("transaction_id") != second.get("transaction_id"):
            if next_status == "settlement":
                return status in UNSETTLED
            # An attempt that brought no money gives way to one that began later. The times share a zone and a form.
            began, next_began = (as_text(payload.get("transaction_time")) for payload in (first, second))
            return status in ("pending", "cancel", "deny", "expire", "failure") and "" < began < next_began
        refunds = (len(listed) if isinstance(listed := each.get("refunds"), list) else None for each in (first, second))
        return ranks_lower(STEPS, status, next_status) or is_lower(*refunds)

    def label_item(self, request: Request, item: dict[str, Any], event_id: str | None, event_type: str | None) -> None:
        super().label_item(request, item, event_id, event_type)
        for name, field in SIGNED_FIELDS.items():
            field.fill(request, self.sample_payload[name], item)

    def sign(self, request: Request, secret: str) -> None:
        with suppress(Refusal):  # A malformed body has no place for a signature.
            self.items(request)
            super().sign(request, secret)
