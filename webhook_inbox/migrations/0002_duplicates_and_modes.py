import django.db.models.deletion
from django.db import migrations, models

from webhook_inbox.migrations._operations import lock_tables


class Migration(migrations.Migration):
    dependencies = [
        ("webhook_inbox", "0001_initial"),
    ]

    operations = [
        migrations.CreateModel(
            name="Duplicate",
            fields=[
                ("id", models.BigAutoField(primary_key=True, serialize=False)),
                ("slot", models.SmallIntegerField()),
                ("request_id", models.CharField(max_length=128, verbose_name="request id")),
                ("received_at", models.DateTimeField(verbose_name="received")),
            ],
            options={
                "abstract": False,
                "default_permissions": (),
                "base_manager_name": "objects",
            },
        ),
        migrations.CreateModel(
            name="DuplicateCount",
            fields=[
                (
                    "event",
                    models.OneToOneField(
                        db_constraint=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        primary_key=True,
                        related_name="+",
                        serialize=False,
                        to="webhook_inbox.inboxevent",
                    ),
                ),
                ("count", models.BigIntegerField()),
            ],
            options={
                "abstract": False,
                "default_permissions": (),
                "base_manager_name": "objects",
            },
        ),
        migrations.CreateModel(
            name="EndpointMode",
            fields=[
                (
                    "endpoint",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        primary_key=True,
                        related_name="+",
                        serialize=False,
                        to="webhook_inbox.webhookendpoint",
                    ),
                ),
                ("is_live", models.BooleanField()),
            ],
            options={
                "abstract": False,
                "default_permissions": (),
                "base_manager_name": "objects",
            },
        ),
        migrations.CreateModel(
            name="RejectionCopy",
            fields=[
                ("id", models.BigAutoField(primary_key=True, serialize=False)),
                ("request_id", models.CharField(db_index=True, max_length=128, verbose_name="request id")),
                ("sealed_headers", models.TextField(blank=True, editable=False)),
            ],
            options={
                "abstract": False,
                "default_permissions": (),
                "base_manager_name": "objects",
            },
        ),
        lock_tables("webhook_inbox_rejection"),
        migrations.RemoveConstraint(
            model_name="rejection",
            name="webhook_inbox_kept_once",
        ),
        migrations.AddField(
            model_name="rejection",
            name="content_sha256",
            field=models.CharField(blank=True, db_default="", default="", editable=False, max_length=64),
        ),
        migrations.AddField(
            model_name="rejection",
            name="header_digests",
            field=models.JSONField(editable=False, null=True),
        ),
        migrations.AddField(
            model_name="rejection",
            name="headers_sha256",
            field=models.CharField(blank=True, db_default="", default="", editable=False, max_length=64),
        ),
        migrations.AddIndex(
            model_name="rejection",
            index=models.Index(
                condition=models.Q(("resolution", "accepted"), ("resolution", "erased"), _connector="OR"),
                fields=["endpoint", "content_sha256"],
                name="webhook_inbox_settled",
            ),
        ),
        migrations.AddConstraint(
            model_name="rejection",
            constraint=models.UniqueConstraint(
                condition=models.Q(("authentic", True)),
                fields=("endpoint", "body_sha256", "headers_sha256"),
                name="webhook_inbox_kept_delivery",
            ),
        ),
        migrations.AddField(
            model_name="duplicate",
            name="event",
            field=models.ForeignKey(
                db_constraint=False,
                db_index=False,
                on_delete=django.db.models.deletion.CASCADE,
                related_name="+",
                to="webhook_inbox.inboxevent",
            ),
        ),
        migrations.AddField(
            model_name="rejectioncopy",
            name="rejection",
            field=models.ForeignKey(
                db_constraint=False,
                on_delete=django.db.models.deletion.CASCADE,
                related_name="copies",
                to="webhook_inbox.rejection",
            ),
        ),
        migrations.AddIndex(
            model_name="duplicate",
            index=models.Index(fields=["request_id"], name="webhook_inbox_resent_request"),
        ),
        migrations.AddConstraint(
            model_name="duplicate",
            constraint=models.UniqueConstraint(fields=("event", "slot"), name="webhook_inbox_duplicate_slot"),
        ),
        # Going back, each body may be kept only once. The other deliveries stay, under a digest that matches nothing.
        migrations.RunSQL(
            migrations.RunSQL.noop,
            """
            UPDATE webhook_inbox_rejection SET body_sha256 = 'delivery ' || id WHERE authentic AND id NOT IN (
                SELECT min(id) FROM webhook_inbox_rejection WHERE authentic GROUP BY endpoint_id, body_sha256
            )
            """,
        ),
    ]
