"""The time, the object, the stages and the mode that each payment provider reads."""

import json
import random
from datetime import UTC, datetime

import pytest

from tests.providers.ordering import applied, assert_in_order, assert_unrelated
from tests.providers.sender import stored
from webhook_inbox import handler
from webhook_inbox.models import InboxEvent
from webhook_inbox.providers import Body
from webhook_inbox.providers.builtin.xendit import Xendit
from webhook_inbox.testing import drain, send_webhook

EARLY, LATE = "2020-05-01T12:00:00Z", "2020-05-01T12:00:09Z"
GID = "gid://shopify/Thing/7"


def nested(fields):
    """Build a payload from dotted paths."""
    payload = {}
    for path, value in fields.items():
        Body(path).put(payload, value)
    return payload


def steps(types, fields):
    """Events that differ only in their types."""
    return [(event_type, nested(fields)) for event_type in types.split()]


def values(event_type, fields, path, *changing):
    """Events that differ only in one field."""
    return [(event_type, nested(fields | {path: value})) for value in changing]


def adyen_platform(types, fields):
    return [(None, nested({"type": event_type} | fields)) for event_type in types.split()]


def midtrans(status, attempt=1, **fields):
    began = f"2020-05-01 19:0{attempt}:00"
    return status, {"order_id": "o1", "transaction_id": f"t{attempt}", "transaction_time": began, **fields}


def razorpay(types, **entities):
    payload = {name: {"entity": {"id": entity_id}} for name, entity_id in entities.items()}
    return [(each, {"created_at": 1588334400, "contains": [*entities], "payload": payload}) for each in types.split()]


def paystack_refund(step, amount=500, **fields):
    return f"refund.{step}", {"data": {"transaction_reference": "r1", "amount": amount, **fields}}


def chargebee(event_type, **customer):
    return event_type, {"occurred_at": 1588334400, "content": {"customer": {"id": "c1", **customer}}}


APP_SUBSCRIPTION = {"app_subscription.admin_graphql_api_id": GID}
LEVEL = {"inventory_item_id": 1, "location_id": 2}
LEMON = {"data.type": "subscriptions", "data.id": "1"}
LEMON_AT_ONCE = LEMON | {"data.attributes.updated_at": EARLY}
SQUARE = {"created_at": EARLY, "data.id": "1"}
TRANSFER = {"type": "balancePlatform.transfer.updated", "timestamp": EARLY, "data.id": "T1"}

# Events of one object, from first to last.
HISTORIES = {
    "shopify": [
        [
            ("app_subscriptions/update", nested(APP_SUBSCRIPTION | {"app_subscription.status": status}), headers)
            for status, headers in [
                ("ACTIVE", {"X-Shopify-Triggered-At": EARLY}),
                ("CANCELLED", {"X-Shopify-Triggered-At": LATE}),
            ]
        ],
        values("app_subscriptions/update", APP_SUBSCRIPTION, "app_subscription.updated_at", EARLY, LATE),
        values("app_subscriptions/update", APP_SUBSCRIPTION, "app_subscription.status", "PENDING", "ACTIVE", "EXPIRED"),
        values("inventory_levels/update", LEVEL, "updated_at", "2020-05-01T13:00:00+02:00", EARLY),
        values("customers/purchasing_summary", {"customerId": GID}, "occurredAt", EARLY, LATE),
        values("inventory_transfers/updated", {"id": GID}, "happened_at", EARLY, LATE),
        steps("companies/create companies/update companies/delete", {"admin_graphql_api_id": GID, "updated_at": EARLY}),
        steps("markets/create markets/update markets/delete", {"id": 1}),
        [("products/update", {"id": 1, "updated_at": LATE}), ("products/delete", {"id": 1})],
    ],
    "paddle": [
        steps(
            "transaction.created transaction.ready transaction.billed transaction.paid transaction.completed",
            {"occurred_at": EARLY, "data.id": "txn_1"},
        ),
    ],
    "square": [
        steps("customer.created customer.updated customer.deleted", SQUARE),
        values("payment.updated", SQUARE, "data.object.payment.status", "APPROVED", "COMPLETED"),
        values("order.updated", SQUARE, "data.object.order_updated.version", 9, 10),
    ],
    "adyen": [
        steps("PENDING AUTHORISATION CAPTURE REFUND REFUND_FAILED", {"pspReference": "P1", "eventDate": EARLY}),
        adyen_platform("balancePlatform.dispute.created balancePlatform.dispute.updated", {"data.id": "D1"}),
        values(None, TRANSFER, "data.sequenceNumber", 9, 10),
    ],
    "paypal": [
        values("CUSTOMER.DISPUTE.UPDATED", {"resource.dispute_id": "PP-D-1"}, "create_time", EARLY, LATE),
        steps(
            "CUSTOMER.DISPUTE.CREATED CUSTOMER.DISPUTE.UPDATED CUSTOMER.DISPUTE.RESOLVED",
            {"create_time": EARLY, "resource.dispute_id": "PP-D-1"},
        ),
        steps("PAYMENT.CAPTURE.PENDING PAYMENT.CAPTURE.COMPLETED", {"create_time": EARLY, "resource.id": "C1"}),
    ],
    "braintree": [
        steps("dispute_opened dispute_disputed dispute_won", {"timestamp": EARLY, "subject.dispute.id": "d1"}),
        steps("subscription_went_active subscription_canceled", {"timestamp": EARLY, "subject.subscription.id": "s1"}),
    ],
    "razorpay": [
        razorpay("payment.failed payment.authorized payment.captured", payment="pay_1"),
        razorpay("subscription.authenticated subscription.activated subscription.cancelled", subscription="sub_1"),
        razorpay("payment.downtime.started payment.downtime.resolved", **{"payment.downtime": "down_1"}),
    ],
    "gocardless": [
        steps(
            "payments.created payments.submitted payments.confirmed payments.paid_out payments.charged_back",
            {"created_at": EARLY, "links.payment": "PM1"},
        ),
    ],
    "lemonsqueezy": [
        values("subscription_updated", LEMON, "data.attributes.updated_at", "2020-05-01T11:00:00.000000Z", EARLY),
        steps("subscription_created subscription_updated subscription_cancelled subscription_expired", LEMON_AT_ONCE),
        values("subscription_updated", LEMON_AT_ONCE, "data.attributes.status", "active", "cancelled", "expired"),
        [
            ("subscription_cancelled", nested(LEMON_AT_ONCE)),
            ("subscription_resumed", nested(LEMON | {"data.attributes.updated_at": LATE})),
        ],
    ],
    "paystack": [
        steps("subscription.create subscription.disable", {"data.subscription_code": "SUB_1"}),
        steps("invoice.create invoice.update", {"data.invoice_code": "INV_1"}),
        steps("charge.dispute.create charge.dispute.remind charge.dispute.resolve", {"data.id": 1}),
        steps("transfer.success transfer.reversed", {"data.id": 1}),
        [
            ("transfer.success", {"data": {"id": 1, "updatedAt": EARLY}}),
            ("transfer.failed", {"data": {"id": 1, "updated_at": LATE}}),
        ],
        [paystack_refund(step) for step in ("pending", "processing", "processed")],
    ],
    "xendit": [
        values(None, {"id": "inv1"}, "status", "PENDING", "EXPIRED", "PAID", "SETTLED"),
        values("dispute.under_review", {"id": "d1"}, "updated_at", EARLY, LATE),
        values("payment.status", {"created": EARLY, "data.id": "py-1"}, "data.status", "AUTHORIZED", "SUCCEEDED"),
        [
            ("payment_method.activated", nested({"created": LATE, "data.id": "pm-1", "data.updated": EARLY})),
            ("payment_method.expired", nested({"created": EARLY, "data.id": "pm-1", "data.updated": LATE})),
        ],
    ],
    "midtrans": [
        [midtrans(status) for status in ("pending", "authorize", "capture", "settlement", "partial_refund", "refund")],
        [midtrans("capture"), midtrans("cancel")],
        [midtrans("pending"), midtrans("expire"), midtrans("pending", 2), midtrans("deny", 2), midtrans("capture", 3)],
        [midtrans("expire", 2), midtrans("settlement", 1)],
        [midtrans("deny", payment_type="credit_card"), midtrans("settlement", 2)],
        [midtrans("deny", payment_type="bank_transfer"), midtrans("settlement", 2)],
        [midtrans(status, payment_type="echannel") for status in ("pending", "expire", "settlement", "deny")],
        [midtrans("deny", payment_type="bank_transfer"), midtrans("pending", 2), midtrans("capture", 2)],
        *(
            [midtrans(status, 2, payment_type="cstore"), midtrans("settlement", payment_type="cstore")]
            for status in ("pending", "expire", "deny")
        ),
        [midtrans("partial_refund", refunds=[{}] * count) for count in (1, 2)],
    ],
    "woocommerce": [
        values("order.updated", {"id": 1}, "date_modified_gmt", "2020-05-01T12:00:00", "2020-05-01T12:00:09"),
        steps("order.created order.updated", {"id": 1, "date_modified_gmt": "2020-05-01T12:00:00"}),
        [("order.updated", {"id": 1, "date_modified_gmt": "2020-05-01T12:00:00"}), ("order.deleted", {"id": 1})],
    ],
    "mollie": [
        steps("sales-invoice.created sales-invoice.issued sales-invoice.paid", {"createdAt": EARLY, "entityId": "i_1"}),
    ],
    "xero": [steps("INVOICE.CREATE INVOICE.UPDATE", {"eventDateUtc": "2020-05-01T12:00:00.000", "resourceId": "r1"})],
    "quickbooks": [
        steps("qbo.bill.created.v1 qbo.bill.updated.v1 qbo.bill.deleted.v1", {"time": EARLY, "intuitentityid": "1"}),
        steps("Bill.Create Bill.Update Bill.Delete", {"lastUpdated": EARLY, "id": "1", "operation": ""}),
    ],
    "checkout": [
        steps("payment_pending payment_approved payment_captured payment_refunded", {"timestamp": EARLY, "data.id": 1}),
    ],
    "mercadopago": [
        steps("payment.created payment.updated", {"type": "payment", "data.id": "1"}),
        steps("order.action_required order.processed order.refunded", {"type": "order", "data.id": "ORD1"}),
    ],
    "chargebee": [
        [chargebee(f"customer_{action}") for action in ("created", "changed", "deleted")],
        [chargebee("customer_changed", resource_version=version) for version in (1588334400001, 1588334400002)],
    ],
    "polar": [
        steps("customer.created customer.updated customer.deleted", {"timestamp": EARLY, "data.id": "c1"}),
        values("order.updated", {"data.id": "o1", "data.created_at": EARLY}, "data.modified_at", None, LATE),
    ],
}

# Events of different objects, or of one object that can go back and forth.
UNRELATED = {
    "shopify": [
        values("inventory_levels/update", LEVEL | {"updated_at": LATE}, "location_id", 2)
        + values("inventory_levels/update", LEVEL | {"updated_at": EARLY}, "location_id", 3),
        [
            ("orders/updated", {"id": 1, "updated_at": EARLY}),
            ("orders/edited", {"order_edit": {"id": 1, "order_id": 1}}),
        ],
        [("orders/updated", {"id": 1, "updated_at": EARLY}), ("orders/risk_assessment_changed", {"order_id": 1})],
        [
            ("customers/update", {"id": 1, "updated_at": EARLY}),
            ("customers/data_request", {"customer": {"id": 1}, "data_request": {"id": 1}}),
        ],
        [("customer.tags_added", {"customerId": GID, "tags": [time], "occurredAt": time}) for time in (EARLY, LATE)],
        [
            ("customers/update", {"id": 1, "updated_at": LATE}),
            ("customers/redact", {"customer": {"id": 1}}, {"X-Shopify-Triggered-At": EARLY}),
        ],
        [
            ("shop/update", {"id": 1, "updated_at": LATE}),
            ("shop/redact", {"shop_id": 1}, {"X-Shopify-Triggered-At": EARLY}),
        ],
        steps("locales/create locales/destroy", {"locale": "fr"}),
        steps("inventory_levels/connect inventory_levels/disconnect", LEVEL),
    ],
    "square": [
        steps("dispute.evidence.created dispute.evidence.deleted dispute.state.updated", SQUARE),
        steps("team_member.updated", SQUARE) + steps("team_member.wage_setting.updated", SQUARE | {"created_at": LATE}),
    ],
    "razorpay": [
        razorpay("payment.captured", payment="pay_1")
        + razorpay("payment.dispute.created", payment="pay_1", dispute="disp_1")
        + razorpay("payment.dispute.won", payment="pay_1", dispute="disp_2"),
    ],
    "paystack": [
        [paystack_refund("processed"), paystack_refund("pending", amount=700)],
        [paystack_refund("failed"), paystack_refund("pending")],
        [paystack_refund("processed", refund_reference="a"), paystack_refund("processing", refund_reference="b")],
        steps("subscription.disable subscription.enable subscription.not_renew", {"data.subscription_code": "SUB_1"}),
        steps("invoice.update invoice.payment_failed", {"data.invoice_code": "INV_1"}),
    ],
    "xendit": [
        steps("payment.capture", {"data.payment_id": "py-1", "data.updated": EARLY})
        + steps("refund.succeeded", {"data.payment_id": "py-1", "data.refund_id": "rfd-1", "data.updated": LATE}),
    ],
    "woocommerce": [
        [("order.deleted", {"id": 1}), ("order.restored", {"id": 1, "date_modified_gmt": "2020-05-01T12:00:00"})],
    ],
    "checkout": [
        steps("full_dd_passed", {"created_on": LATE, "data.sub_entity_id": "ent_1"})
        + steps("match_failed", {"created_on": EARLY, "data.sub_entity_id": "ent_1"}),
    ],
    "chargebee": [[chargebee("card_deleted"), chargebee("customer_changed")]],
}

# A type, a body with no id in the usual place, and the object that it is about.
OBJECTS = {
    "shopify": [
        ("app_subscriptions/update", APP_SUBSCRIPTION, GID),
        ("app_purchases_one_time/update", {"app_purchase_one_time.admin_graphql_api_id": GID}, GID),
        ("checkouts/update", {"token": "t", "cart_token": "c"}, "t"),
        ("checkouts/update", {"token": "t", "id": 1}, "1"),
        ("collection_listings/remove", {"collection_listing.collection_id": 1}, "1"),
        ("scheduled_product_listings/add", {"scheduled_product_listing.product_id": 1}, "1"),
        (
            "company_contact_roles/assign",
            {
                "company_contact.admin_graphql_api_id": "contact",
                "company_location.admin_graphql_api_id": "location",
                "company_contact_role.name": "Admin",
            },
            "contact/location/Admin",
        ),
        ("customer.joined_segment", {"customer_id": 1, "segment_id": 2}, "1/2"),
        ("customers_email_marketing_consent/update", {"customer_id": 1}, "1"),
        ("customers/redact", {"shop_id": 2, "customer.id": 1}, "1"),
        ("customers/redact", {"shop_id": 2, "customer.email": "guest@example.com"}, ""),
        ("shop/redact", {"shop_id": 2}, "2"),
        ("discounts/update", {"admin_graphql_api_id": GID}, GID),
        ("discounts/redeemcode_added", {"admin_graphql_api_id": GID, "redeem_code.id": "code"}, "code"),
        ("fulfillment_holds/added", {"fulfillment_order.id": 1, "fulfillment_hold.id": 2}, "2"),
        ("fulfillment_orders/cancelled", {"replacement_fulfillment_order.id": 2, "fulfillment_order.id": 1}, "1"),
        ("fulfillment_orders/moved", {"moved_fulfillment_order.id": 2, "original_fulfillment_order.id": 1}, "1"),
        ("inventory_levels/update", LEVEL | {"admin_graphql_api_id": GID}, "1/2"),
        ("inventory_levels/disconnect", LEVEL, "1/2"),
        ("inventory_levels/disconnect", {"inventory_item_id": 1}, ""),
        ("product_feeds/incremental_sync", {"productFeed.id": 1, "product.id": 2}, "1/2"),
        ("subscription_billing_cycles/skip", {"subscription_contract_id": 1, "cycle_index": 0}, "1/0"),
        ("future_things/update", {"future_thing.id": 1}, "1"),
        ("audit_events/admin_api_activity", {"events": [{"id": 1}]}, ""),
    ],
    "adyen": [
        (None, {"type": "balancePlatform.accountHolder.updated", "data.accountHolder.id": "AH1"}, "AH1"),
        (None, {"type": "balancePlatform.balanceAccountSweep.deleted", "data.sweep.id": "SW1"}, "SW1"),
        (None, {"type": "recurring.token.disabled", "data.storedPaymentMethodId": "M1"}, "M1"),
        (None, {"type": "merchant.updated", "data.merchantId": "M1"}, "M1"),
        (None, {"type": "terminalSettings.modified", "data.merchantId": "M1", "data.terminalId": "T1"}, "T1"),
    ],
    "paypal": [
        ("RISK.DISPUTE.CREATED", {"resource.dispute_id": "D1"}, "D1"),
        ("PAYMENT.PAYOUTSBATCH.SUCCESS", {"resource.batch_header.payout_batch_id": "B1"}, "B1"),
        ("PAYMENT.PAYOUTS-ITEM.HELD", {"resource.payout_batch_id": "B1", "resource.payout_item_id": "I1"}, "I1"),
        ("INVOICING.INVOICE.PAID", {"resource.invoice.id": "INV2"}, "INV2"),
        ("MERCHANT.ONBOARDING.COMPLETED", {"resource.merchant_id": "M1"}, "M1"),
        ("CUSTOMER.PAYOUT.COMPLETED", {"resource.merchant_id": "M1"}, ""),
    ],
    "braintree": [
        ("payment_method_revoked_by_customer", {"subject.paypal-account.token": "t1"}, "t1"),
        ("transaction_reviewed", {"subject.transaction-review.transaction-id": "t1"}, "t1"),
        ("local_payment_expired", {"subject.local-payment-expired.payment-id": "p1"}, "p1"),
        ("check", {"subject.check": True}, ""),
    ],
    "paystack": [
        ("customeridentification.failed", {"data.customer_code": "CUS_1"}, "CUS_1"),
        ("dedicatedaccount.assign.success", {"data.customer.customer_code": "CUS_1"}, "CUS_1"),
        ("subscription.not_renew", {"data.id": 1, "data.subscription_code": "SUB_1"}, "1"),
        ("subscription.expiring_cards", {"data": [{"subscription": {"id": 1}}]}, ""),
    ],
    "xendit": [
        ("payment_token.expiry", {"data.payment_token_id": "pt-1"}, "pt-1"),
        ("payment_session.expired", {"data.payment_session_id": "ps-1", "data.payment_token_id": "pt-1"}, "ps-1"),
        ("v3_payout.failed", {"data.payout_id": "po-1"}, "po-1"),
        ("refund.succeeded", {"data.refund_id": "rfd-1", "data.payment_id": "py-1"}, "py-1"),
    ],
    "checkout": [
        ("authentication_approved", {"data.session_id": "sid_1"}, "sid_1"),
        ("digital_card_activated", {"data.card_id": "crd_1", "data.digital_card_id": "dcr_1"}, "dcr_1"),
    ],
    "chargebee": [("subscription_ramp_created", {"content.ramp.id": "r1"}, "r1")],
}

# Where a payload tells its mode, and the values for live and for test.
MODES = [
    ("adyen", {"type": "balancePlatform.transfer.updated"}, "environment", "live", "test"),
    ("adyen", {"notificationItems": [{"NotificationRequestItem": {"pspReference": "P1"}}]}, "live", "true", "false"),
    ("lemonsqueezy", {}, "meta.test_mode", False, True),
    ("lemonsqueezy", {}, "data.attributes.test_mode", False, True),
    ("mercadopago", {"data.id": "1"}, "live_mode", True, False),
    ("mollie", {}, "_embedded.entity.mode", "live", "test"),
    ("paystack", {}, "data.domain", "live", "test"),
]


def cases(table):
    rows = [(slug, number, row) for slug, rows in table.items() for number, row in enumerate(rows)]
    return [pytest.param(slug, row, id=f"{slug}-{number}") for slug, number, row in rows]


@pytest.mark.parametrize(("slug", "events"), cases(HISTORIES))
def test_the_later_state_has_the_last_word(make_endpoint, slug, events):
    make_endpoint(slug, slug)

    assert_in_order(slug, *events)


@pytest.mark.parametrize(("slug", "events"), [case for case in cases(HISTORIES) if len(case.values[1]) > 2])
def test_a_shuffled_history_ends_on_its_last_event(make_endpoint, slug, events):
    make_endpoint(slug, slug)
    chance = random.Random(slug)

    for ordered in (False, True):
        arrival = chance.sample(events, len(events))
        assert arrival[applied(slug, arrival, ordered=ordered, one_by_one=not ordered)[-1]] == events[-1]


@pytest.mark.parametrize(("slug", "events"), cases(UNRELATED))
def test_no_update_is_lost_to_an_event_that_need_not_be_later(make_endpoint, slug, events):
    make_endpoint(slug, slug)

    assert_unrelated(slug, *events)


@pytest.mark.parametrize(("slug", "row"), cases(OBJECTS))
def test_the_object_is_found_where_each_type_names_it(make_endpoint, slug, row):
    make_endpoint(slug, slug)
    event_type, fields, expected = row

    send_webhook(slug, nested(fields), event_type=event_type)

    assert [event.object_id for event in stored()] == [expected]


def test_a_midtrans_order_can_be_paid_again_after_a_reversal(make_endpoint):
    make_endpoint("midtrans", "midtrans")
    first = [midtrans(status, payment_type="bank_transfer") for status in ("pending", "settlement", "deny")]
    second = [midtrans(status, 2, payment_type="bank_transfer") for status in ("pending", "settlement")]

    assert applied("midtrans", first + second) == [0, 1, 2, 3, 4]


def test_a_final_midtrans_settlement_needs_no_payload_to_have_the_last_word(make_endpoint):
    make_endpoint("midtrans", "midtrans")
    stale = []
    handler("midtrans")(lambda event: stale.append(event.is_stale))

    for status, payload in (midtrans(each, payment_type="gopay") for each in ("settlement", "pending", "expire")):
        send_webhook("midtrans", payload, event_type=status)
        drain()
        InboxEvent.objects.update(cleared="pruned", body=b"")

    assert stale == [False, True, True]


@pytest.mark.parametrize("path", ["data.updated", "updated_at"])
def test_xendit_passes_over_a_value_that_is_no_time(make_endpoint, path):
    make_endpoint("xendit", "xendit")

    for created in (EARLY, LATE):
        send_webhook("xendit", nested({"created": created, path: "soon"}))

    assert [event.occurred_at for event in stored()] == [datetime.fromisoformat(time) for time in (EARLY, LATE)]


def test_shopifys_header_outranks_the_time_in_the_body(make_endpoint):
    make_endpoint("shopify", "shopify")

    send_webhook("shopify", {"id": 1, "updated_at": EARLY}, headers={"X-Shopify-Triggered-At": LATE})

    assert stored()[0].occurred_at == datetime(2020, 5, 1, 12, 0, 9, tzinfo=UTC)


@pytest.mark.parametrize(("slug", "fields", "path", "live", "test"), MODES)
def test_test_events_are_handled_until_a_live_one_comes(make_endpoint, slug, fields, path, live, test):
    make_endpoint(slug, slug)
    handler(slug, name="count")(lambda event: None)

    for number, mode in enumerate([test, live, test, {"odd": []}]):
        send_webhook(slug, nested(fields | {path: mode}), event_type=f"type.{number}")
        drain()

    assert [event.status for event in stored()] == ["processed", "processed", "ignored", "processed"]


def test_shopifys_test_orders_are_handled_beside_real_ones(make_endpoint):
    make_endpoint("shopify", "shopify")
    handler("shopify", name="count")(lambda event: None)

    for is_test in (False, True):
        send_webhook("shopify", {"id": 1, "test": is_test}, headers={"X-Shopify-Test": str(is_test).lower()})
    drain()

    assert [event.status for event in stored()] == ["processed", "processed"]


@pytest.mark.parametrize("slug", ["adyen", "chargebee", "midtrans", "paystack", "square"])
def test_a_tie_between_odd_payloads_is_left_to_arrival(make_endpoint, slug):
    provider, chance = make_endpoint(slug, slug).get_provider(), random.Random(slug)
    keys = [
        "data",
        "object",
        "content",
        "customer",
        "event",
        "event_type",
        "transaction_status",
        "transaction_id",
        "refunds",
        "amount",
    ]

    def odd(depth):
        return {key: chance.choice([None, "x", 1, [[]], depth and odd(depth - 1)]) for key in chance.sample(keys, 5)}

    for payload in (odd(2) for _ in range(200)):
        assert provider.leads_to(payload, payload) is False
        assert provider.leads_to(payload, {}) is False


class TestXenditRetries:
    PAYLOAD = {"event": "payment.capture", "created": EARLY, "data": {"payment_id": "py-1", "updated": EARLY}}
    FORMER_ID = "6543a0847fc7dbd047bf5ad3b6469eaea4c6167142b8cbf9053d087ebc2e70cb"

    @pytest.fixture(autouse=True)
    def endpoint(self, make_endpoint):
        make_endpoint("xendit", "xendit")

    def test_a_new_time_of_sending_makes_no_new_event(self):
        for created in (EARLY, LATE):
            send_webhook("xendit", self.PAYLOAD | {"created": created})

        assert len(stored()) == 1

    def test_events_that_only_the_envelope_dates_are_kept_apart(self):
        for created in (EARLY, LATE):
            send_webhook("xendit", {"event": "account.suspended", "created": created, "data": {"user_id": "u1"}})

        assert len(stored()) == 2

    def test_a_resend_of_what_the_first_release_stored_is_a_duplicate(self, monkeypatch):
        with monkeypatch.context() as former:
            former.delattr(Xendit, "identity")
            former.delattr(Xendit, "event")
            send_webhook("xendit", self.PAYLOAD)

        send_webhook("xendit", self.PAYLOAD)

        assert [event.event_id for event in stored()] == [self.FORMER_ID]


def test_quickbooks_takes_a_cloud_event_that_comes_alone(make_endpoint):
    make_endpoint("quickbooks", "quickbooks")
    event = {"specversion": "1.0", "id": "e1", "type": "qbo.bill.updated.v1", "intuitentityid": "42"}

    statuses = [send_webhook("quickbooks", json.dumps(body)).status_code for body in (event, [event])]

    assert (statuses, [(each.event_id, each.object_id) for each in stored()]) == ([200, 200], [("e1", "42")])


def test_a_quickbooks_body_with_notifications_is_legacy_whatever_else_it_holds(make_endpoint):
    make_endpoint("quickbooks", "quickbooks")
    change = {"entities": [{"name": "Bill", "operation": "Update", "id": "42"}]}

    send_webhook("quickbooks", json.dumps({"specversion": "1.0", "eventNotifications": [{"dataChangeEvent": change}]}))

    assert [(event.event_type, event.object_id) for event in stored()] == [("Bill.Update", "42")]


def test_a_classic_adyen_platform_notification_has_its_type(make_endpoint):
    make_endpoint("adyen", "adyen")

    send_webhook("adyen", json.dumps({"eventType": "ACCOUNT_CLOSED", "pspReference": "P1", "live": False}))

    assert [event.event_type for event in stored()] == ["ACCOUNT_CLOSED"]
