from collections.abc import Iterator
from typing import Any

from django.db import migrations, models

from webhook_inbox.migrations._operations import AddIndexOnline, validate_constraint

STEP = 1000


def move_retries(apps: Any, schema_editor: Any) -> None:
    """Give each unfinished handler its row, in short steps that can be repeated after an interruption."""
    alias = schema_editor.connection.alias
    events, jobs, paused = (
        apps.get_model("webhook_inbox", name)._base_manager.using(alias)
        for name in ("InboxEvent", "Job", "PausedHandler")
    )
    paused_names = set(paused.values_list("name", flat=True))
    unsettled = events.filter(status__in=["received", "retrying", "failed"]).order_by("pk")
    rows = unsettled.values_list("pk", "done", "retries", "forced", "hold")
    last = 0
    while step := list(rows.filter(pk__gt=last)[:STEP]):
        last, new, unclear = step[-1][0], [], []
        for pk, done, retries, forced, hold in step:
            fields: dict[str, dict[str, Any]] = {name: {} for name in forced or () if name not in (done or ())}
            fields.update(read_retries(retries or {}))
            settled = {*(done or ()), *(name for name, each in fields.items() if each.get("due", 0) is None)}
            # 0.1.0 did not record which paused handler an event waits for. Where it is unclear, a worker finds out.
            if hold == "handler" and len(awaited := paused_names - settled) == 1:
                (name,) = awaited
                fields[name] = fields.get(name, {}) | {"state": "paused"}
            elif hold == "handler":
                unclear.append(pk)
            new += [jobs.model(event_id=pk, handler=name, **each) for name, each in fields.items()]
        jobs.bulk_create(new, ignore_conflicts=True)
        events.filter(pk__in=unclear, hold="handler").update(hold="", ready=True)


def read_retries(retries: dict[str, Any]) -> Iterator[tuple[str, dict[str, Any]]]:
    for name, retry in retries.items():
        was_tried = retry["attempts"] > 1 or retry["deferred_since"] or not retry["never_ran"]
        fields = {key: retry[key] for key in ("attempts", "due", "failing_since", "deferred_since")}
        state = "waiting" if retry["due"] is not None else "failed" if was_tried else "blocked"
        yield name, fields | {"state": state, "runs_alone": retry["has_crashed"], "key_name": retry["first_name"]}


class Migration(migrations.Migration):
    atomic = False

    dependencies = [("webhook_inbox", "0005_jobs_and_releases")]

    operations = [
        migrations.RunPython(move_retries, migrations.RunPython.noop),
        # The column stays, since web processes of 0.1.0 still select it.
        migrations.SeparateDatabaseAndState(state_operations=[migrations.RemoveField("inboxevent", "retries")]),
        validate_constraint("webhook_inbox_inboxevent", "webhook_inbox_valid_state"),
        AddIndexOnline(
            "inboxevent",
            models.Index(
                condition=models.Q(("hold", "release")),
                fields=["handed_to", "endpoint", "priority", "message"],
                name="webhook_inbox_handed_over",
            ),
        ),
    ]
