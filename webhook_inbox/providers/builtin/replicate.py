from webhook_inbox.providers import Body, Guide, Stages
from webhook_inbox.providers.builtin.standard_webhooks import StandardWebhooks


class Replicate(StandardWebhooks):
    label = "Replicate"
    guide = Guide(
        secret="Fetch it from the API at `/v1/webhooks/default/secret`. It begins with `whsec_`, and serves the "
        "whole account.",
        authenticated="The id, the body and the time of sending, within 300 s.",
        dedupe="`webhook-id`. The body's `id` names the prediction.",
        retries="It may retry when no 2xx comes within a few seconds.",
        notes="The body is the prediction or training, and the type is its `status`, such as `succeeded`.",
    )
    event_type = Body("status")
    occurred_at = Body("completed_at") | Body("started_at") | Body("created_at")
    object_id = Body("id")
    stages = Stages("starting", ..., ("succeeded", "failed", "canceled", "aborted"), without_times=True)
    retries_429 = False
    mistaken_secrets = {"r8_": "a Replicate API token"}
    sample_type = "succeeded"
    sample_payload = {"id": "prediction_sample", "output": "A sample"}
