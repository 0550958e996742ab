from django.db import migrations, models

from webhook_inbox.migrations._operations import AddIndexOnline, RemoveIndexOnline


class Migration(migrations.Migration):
    atomic = False

    dependencies = [("webhook_inbox", "0003_stage_and_content")]

    operations = [
        AddIndexOnline(
            "inboxevent",
            models.Index(
                condition=models.Q(("object_id", ""), _negated=True),
                fields=["object_id", "endpoint", "status", "order_at", "stage", "message"],
                name="webhook_inbox_object_order",
            ),
        ),
        AddIndexOnline(
            "inboxevent",
            models.Index(
                condition=models.Q(("hold", ""), _negated=True),
                fields=["hold", "endpoint", "object_id", "order_at", "stage", "message"],
                name="webhook_inbox_held_order",
            ),
        ),
        RemoveIndexOnline("inboxevent", "webhook_inbox_object"),
        RemoveIndexOnline("inboxevent", "webhook_inbox_held"),
    ]
