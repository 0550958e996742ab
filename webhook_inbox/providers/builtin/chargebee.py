from typing import Any

from webhook_inbox.providers import BasicAuth, Body, Guide, Provider, Stages
from webhook_inbox.providers.fields import Derived, as_text
from webhook_inbox.providers.stages import is_lower


def subject(item: Any) -> tuple[Any, str]:
    """`content` holds several objects. The type begins with the name of the one that the event is about."""
    content, event_type = item.get("content"), as_text(item.get("event_type"))
    if not isinstance(content, dict):
        return None, ""
    named = sorted((name for name in content if event_type.startswith(f"{name}_")), key=len, reverse=True)
    names = (*named, "transaction", "invoice", "subscription", "customer", *(content if len(content) == 1 else ()))
    return next(((found, name) for name in names if (found := Body("id").find(content.get(name)))), (None, ""))


def action(item: Any) -> str:
    """Return `deleted` for a customer's `customer_deleted`, but not for its `card_deleted`."""
    return as_text(item.get("event_type")).removeprefix(f"{subject(item)[1]}_")


def version(item: Any) -> Any:
    return Body(f"content.{subject(item)[1]}.resource_version").find(item)


class Chargebee(Provider):
    label = "Chargebee"
    guide = Guide(
        secret="Turn on basic authentication for the webhook, choose a user name and a password, and write them as "
        "`user:password`.",
        authenticated="Only the sender, by its password. Nothing is signed.",
        dedupe="The body's `id`, whatever else a retry changes.",
        retries="Seven times over about three days, in no particular order.",
        notes="Times are whole seconds. Within one, `is_stale` goes by the object's `resource_version`.",
    )
    scheme = BasicAuth()
    event_type = Body("event_type")
    occurred_at = Body("occurred_at")
    object_id = Derived(lambda item: subject(item)[0])
    object_scope = Derived(lambda item: subject(item)[1])  # A customer often has the id of its subscription.
    stages = Stages(("created", "created_with_backdating"), ..., "deleted", of=[Derived(action)])
    schema_version = Body("api_version")
    retries_429 = True
    sample_type = "subscription_renewed"
    sample_payload = {"api_version": "v2", "content": {"subscription": {"id": "subscription_sample"}}}

    def leads_to(self, first: Any, second: Any) -> bool:
        return is_lower(version(first), version(second))
