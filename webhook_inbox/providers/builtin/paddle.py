from webhook_inbox.providers import Body, Guide, Hmac, Part, Provider, Stages, Timestamp


class Paddle(Provider):
    label = "Paddle Billing"
    guide = Guide(
        secret="Under Developer tools, Notifications, edit the destination and copy its secret key.",
        authenticated="The body and the time of sending, within 300 s.",
        dedupe="The body's `event_id`. One event can have several values of `notification_id`.",
        retries="Sixty times over three days for a live account, in no particular order.",
        notes="An event does not say whether it is of the sandbox, so give the sandbox an endpoint of its own, and "
        "keep simulations off the live destination. Paddle Classic is not covered.",
    )
    scheme = Hmac(
        Part("Paddle-Signature", "h1", ";"),
        signed="{timestamp}:{body}",
        timestamp=Timestamp(Part("Paddle-Signature", "ts", ";")),
    )
    event_id = Body("event_id")
    event_type = Body("event_type")
    occurred_at = Body("occurred_at")
    object_id = Body("data.id")
    stages = Stages(
        "*.created",
        "transaction.ready",
        "transaction.billed",
        ...,
        ("transaction.completed", "*.canceled", "*.deleted"),
    )
    retries_429 = True
    mistaken_secrets = {
        "pdl_live_apikey_": "a Paddle API key",
        "pdl_sdbx_apikey_": "a Paddle API key",
        "ntfset_": "the id of the notification destination",
    }
    sample_type = "transaction.completed"
    sample_payload = {"data": {"id": "txn_sample", "status": "completed"}}
