from django.db import migrations, models

from webhook_inbox.migrations._operations import lock_tables


class Migration(migrations.Migration):
    dependencies = [("webhook_inbox", "0002_duplicates_and_modes")]

    operations = [
        lock_tables("webhook_inbox_message", "webhook_inbox_inboxevent"),
        migrations.AddField(
            model_name="inboxevent",
            name="stage",
            field=models.SmallIntegerField(db_default=0, default=0, editable=False),
        ),
        migrations.AddField(
            model_name="message",
            name="content_sha256",
            field=models.CharField(blank=True, db_default="", default="", editable=False, max_length=64),
        ),
        migrations.AddField(
            model_name="message",
            name="format_version",
            field=models.SmallIntegerField(db_default=1, default=2, editable=False),
        ),
    ]
