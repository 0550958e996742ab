from typing import Any

from webhook_inbox.providers import Body, Dedupe, Guide, Header, Hmac, Provider, Stages
from webhook_inbox.providers.fields import Derived, Field, Slice
from webhook_inbox.providers.lookups import ByKind, Template


def shopify_header(name: str) -> Field:
    """Shopify Events sends the same headers without the `X-`."""
    return Header(f"X-Shopify-{name}") | Header(f"Shopify-{name}")


def own(key: str) -> Field:
    """A key of the body, or of the one object that it wraps, as in `{"app_subscription": {...}}`."""
    place = Body(key)

    def wrapped(item: Any) -> Any:
        return place.find(*item.values()) if len(item) == 1 else None

    return place | Derived(wrapped)


# The objects of bodies that have no `id`. What only belongs to an order or a customer, such as an edit, gets an id of
# its own: under its parent's it would make the parent's update stale, though it holds none of the parent's state.
# What holds only a change, such as the tags that were added, gets no object: no later event replaces it.
OBJECTS = {
    "checkouts/*": Body("token"),
    "collection_listings/*": own("collection_id"),
    "collection_publications/*": Template("{collection_id}/{publication_id}"),
    "company_contact_roles/*": Template(
        "{company_contact.admin_graphql_api_id}/{company_location.admin_graphql_api_id}/{company_contact_role.name}"
    ),
    "customer.*_segment": Template("{customer_id}/{segment_id}"),
    "customers/data_request": Template("{customer.id}/data_request/{data_request.id}"),
    "customers/merge": Template("{admin_graphql_api_customer_deleted_id}/merge"),
    "customers/purchasing_summary": Template("{customerId}/purchasing_summary"),
    "customers/redact": Body("customer.id"),
    "customers_*_consent/*": Body("customer_id"),
    "delivery_promise_settings/*": Body("shop_id"),
    "discounts/redeemcode_*": Body("redeem_code.id"),
    "fulfillment_holds/*": Body("fulfillment_hold.id"),
    "fulfillment_orders/*": Body("fulfillment_order.id")
    | Body("submitted_fulfillment_order.id")
    | Body("original_fulfillment_order.id")
    | Body("fulfillment_order_merges.fulfillment_order.id"),
    "inventory_levels/*": Template("{inventory_item_id}/{location_id}"),
    "inventory_shipments/*": Body("shipment_id"),
    "locales/*": Body("locale"),
    "orders/edited": Template("{order_edit.order_id}/edit/{order_edit.id}"),
    "orders/risk_assessment_changed": Template("{order_id}/risk/{provider_id}") | Template("{order_id}/risk"),
    "orders/shopify_protect_*": Template("{order_id}/protect"),
    "product_feeds/full_sync_finish": Body("metadata.fullSyncId"),
    "product_feeds/*_sync": Template("{productFeed.id}/{product.id}"),
    "*product_listings/*": own("product_id"),
    "product_publications/*": Template("{product_id}/{publication_id}"),
    "shop/redact": Body("shop_id"),
    "subscription_billing_attempts/*": Template("{subscription_contract_id}/{idempotency_key}"),
    "subscription_billing_cycle*": Template("{subscription_contract_id}/{cycle_index}"),
}
# The action of a topic, unless its object can be created again under the same id.
ACTION = r"(?!locales/|subscription_billing_cycle_edits/|\w+_publications/)\w+/(\w+)"


class Shopify(Provider):
    label = "Shopify"
    guide = Guide(
        secret="The app's client secret. A webhook made in a store's notification settings uses the key shown there.",
        authenticated="The body. The shop, the topic and the id are unsigned headers, and no time is signed, so "
        "whoever captures a request can send it again as another shop or topic.",
        dedupe="`X-Shopify-Webhook-Id` together with the payload. `X-Shopify-Event-Id` is not used, since all the "
        "topics of one action share it.",
        retries="Eight times over four hours, after which Shopify may remove the subscription.",
        notes="The type is the topic, as in `orders/create`, and the account is the shop's domain. The old secret "
        "can sign for an hour after a rotation. The object is the body's `id`, or else what the topic is about: an "
        "app subscription by its GraphQL id, an inventory level as `<item>/<location>`. Changes of a customer's "
        "tags have no object, and no update makes a `redact` topic stale. Test orders and test charges "
        "are handled like any other, since an app's development and review stores share its endpoint: check the "
        "body's `test` before you ship.",
    )
    scheme = Hmac(shopify_header("Hmac-Sha256"), encoding="base64")
    event_id = shopify_header("Webhook-Id")
    event_type = shopify_header("Topic")
    occurred_at = (
        shopify_header("Triggered-At")
        | Body("deleted_at")
        | own("updated_at")
        | Body("occurredAt")
        | Body("happened_at")
        | Body("metadata.occurred_at")
    )
    object_id = (
        Body("id")
        | shopify_header("Resource-Id")
        | ByKind(event_type, OBJECTS)
        | own("admin_graphql_api_id")
        | own("id")
    )
    object_scope = Slice(event_type, r"(\w+/redact|\w+)")  # No update replaces a demand to erase.
    account = shopify_header("Shop-Domain")
    schema_version = shopify_header("API-Version")
    stages = Stages(
        ("create", "PENDING"),
        ...,
        ("delete", "destroy", "CANCELLED", "DECLINED", "EXPIRED"),
        of=[Slice(event_type, ACTION), Body("app_subscription.status"), Body("app_purchase_one_time.status")],
        without_times=True,
    )
    dedupe = Dedupe.ID_AND_CONTENT
    retries_429 = True
    mistaken_secrets = dict.fromkeys(("shpat_", "shpca_", "shppa_", "shpua_"), "a Shopify access token")
    sample_type = "orders/create"
    sample_payload = {"id": 1001, "total_price": "10.50", "currency": "EUR"}
