from typing import Any

import django.db.models.deletion
from django.db import migrations, models

from webhook_inbox.migrations._operations import AddUncheckedConstraint, lock_tables

RELEASED = {"claim": None, "ready": True, "suspect": True}


def take_back_claims(apps: Any, schema_editor: Any) -> None:
    """From here on the constraint keeps a worker of 0.1.0 from claiming, and this keeps it from committing."""
    events = apps.get_model("webhook_inbox", "InboxEvent")._base_manager.using(schema_editor.connection.alias)
    claimed = events.filter(status="processing")
    claimed.filter(done__isnull=True, retries__isnull=True, replayed_from="").update(status="received", **RELEASED)
    claimed.update(status="retrying", **RELEASED)


class Migration(migrations.Migration):
    dependencies = [
        ("webhook_inbox", "0004_order_indexes"),
    ]

    operations = [
        lock_tables("webhook_inbox_inboxevent"),
        migrations.CreateModel(
            name="Job",
            fields=[
                ("id", models.BigAutoField(primary_key=True, serialize=False)),
                ("handler", models.CharField(max_length=255)),
                (
                    "state",
                    models.CharField(
                        choices=[
                            ("waiting", "Waiting"),
                            ("paused", "Paused"),
                            ("failed", "Failed"),
                            ("blocked", "Blocked"),
                        ],
                        default="waiting",
                        max_length=10,
                    ),
                ),
                ("due", models.FloatField(default=0, null=True)),
                ("attempts", models.IntegerField(default=0)),
                ("failing_since", models.FloatField(null=True)),
                ("deferred_since", models.FloatField(null=True)),
                ("runs_alone", models.BooleanField(default=False)),
                ("key_name", models.CharField(blank=True, max_length=255)),
            ],
            options={
                "abstract": False,
                "default_permissions": (),
                "base_manager_name": "objects",
            },
        ),
        migrations.CreateModel(
            name="Release",
            fields=[
                ("digest", models.CharField(max_length=32, primary_key=True, serialize=False)),
                ("handlers", models.JSONField()),
                ("live_since", models.DateTimeField()),
            ],
            options={
                "abstract": False,
                "default_permissions": (),
                "base_manager_name": "objects",
            },
        ),
        migrations.CreateModel(
            name="Upkeep",
            fields=[
                ("name", models.CharField(max_length=255, primary_key=True, serialize=False)),
                ("due", models.FloatField(default=0)),
                ("position", models.JSONField(null=True)),
            ],
            options={
                "abstract": False,
                "default_permissions": (),
                "base_manager_name": "objects",
            },
        ),
        migrations.AddField(
            model_name="inboxevent",
            name="handed_to",
            field=models.CharField(blank=True, db_default="", default="", editable=False, max_length=32),
        ),
        migrations.AddField(
            model_name="worker",
            name="expires",
            field=models.FloatField(null=True),
        ),
        migrations.AlterField(
            model_name="inboxevent",
            name="hold",
            field=models.CharField(
                blank=True,
                choices=[
                    ("handler", "A paused handler"),
                    ("order", "An earlier event of its object"),
                    ("release", "A worker whose code has its handlers"),
                ],
                db_default="",
                default="",
                editable=False,
                max_length=10,
            ),
        ),
        migrations.AddField(
            model_name="job",
            name="event",
            field=models.ForeignKey(
                db_constraint=False,
                db_index=False,
                on_delete=django.db.models.deletion.CASCADE,
                related_name="jobs",
                to="webhook_inbox.inboxevent",
            ),
        ),
        migrations.AddField(
            model_name="worker",
            name="release",
            field=models.ForeignKey(
                db_constraint=False,
                db_index=False,
                null=True,
                on_delete=django.db.models.deletion.DO_NOTHING,
                related_name="workers",
                to="webhook_inbox.release",
            ),
        ),
        migrations.AddIndex(
            model_name="job",
            index=models.Index(fields=["state", "handler", "event"], name="webhook_inbox_jobs"),
        ),
        migrations.AddConstraint(
            model_name="job",
            constraint=models.UniqueConstraint(fields=("event", "handler"), name="webhook_inbox_one_job"),
        ),
        migrations.AddConstraint(
            model_name="job",
            constraint=models.CheckConstraint(
                condition=models.Q(
                    models.Q(("due__isnull", False), ("state__in", ["waiting", "paused"])),
                    models.Q(("due__isnull", True), ("state__in", ["failed", "blocked"])),
                    _connector="OR",
                ),
                name="webhook_inbox_valid_job",
            ),
        ),
        migrations.RunPython(take_back_claims, migrations.RunPython.noop),
        AddUncheckedConstraint(
            model_name="inboxevent",
            constraint=models.CheckConstraint(
                condition=models.Q(
                    models.Q(("claim__isnull", False), ("ready", False), ("status", "processing"), ("step__gt", 0)),
                    models.Q(
                        ("claim__isnull", True),
                        ("status__in", ["received", "retrying"]),
                        models.Q(("due", None), ("hold", ""), ("ready", False), _negated=True),
                    ),
                    models.Q(
                        ("claim__isnull", True),
                        ("due", None),
                        ("hold", ""),
                        ("ready", False),
                        ("status__in", ["processed", "ignored", "failed"]),
                    ),
                    _connector="OR",
                ),
                name="webhook_inbox_valid_state",
            ),
        ),
    ]
