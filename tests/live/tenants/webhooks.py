from django_tenants.utils import schema_context

from tests.live.project.webhooks import effect
from webhook_inbox import handler


@handler("shop", "rent", name="collect")
def collect(event):
    with schema_context(event.payload["schema"]):
        effect("collect", event).save()
