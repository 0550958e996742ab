"""Handlers that come and go with a deploy. RELEASE lists them as JSON, in the form that `rollout.on` gives.

An event's payload may give each of them an act, as in `{"acts": {"refund": "fail"}}`. The act ends when the test
releases the run, which is named "EVENT-HANDLER". Release 0.1.0 runs this module too.
"""

import json
import os

from celery import shared_task

from tests.live.project.models import Effect
from tests.live.project.stage import Stage
from webhook_inbox import RetryLater, batch_handler, handler
from webhook_inbox.signals import event_received

stage = Stage(os.environ["STAGE"])


def perform(act, run):
    stage.note_run(run)
    if stage.is_released(run):
        return
    if act == "hold":
        stage.wait_for_release(run)
    elif act == "fail":
        raise RuntimeError("Not yet.")
    else:
        raise RetryLater(after={"defer": 0.1, "defer_for_an_hour": 3600}[act])


def register(label, source, patterns, path=None, emits=None, batch=False, **options):
    def effect(event):
        return Effect(handler=label, event_id=event.payload.get("parent", event.event_id), pid=os.getpid())

    def handle(event):
        run = f"{event.event_id}-{label}"
        if options.get("atomic", True):
            effect(event).save()
        if emits:
            event.emit(emits, {"parent": event.event_id})
        if act := event.payload.get("acts", {}).get(label):
            with (stage.directory / f"{run}.keys").open("a") as keys:
                keys.write(f"{event.idempotency_key}\n")
            perform(act, run)

    def handle_batch(events):
        Effect.objects.bulk_create(map(effect, events))

    function, decorator = (handle_batch, batch_handler) if batch else (handle, handler)
    if path:
        function.__module__, function.__qualname__ = path.rsplit(".", 1)
    decorator(source, *patterns, **{"name": label} | options)(function)


for each in json.loads(os.environ.get("RELEASE", "[]")):
    register(**each)


@shared_task(name="long_host_task")
def long_host_task(run):
    perform("hold", run)


def note_arrival(event, **_):
    stage.note_run(f"{event.event_id}-received")


if os.environ.get("NOTE_ARRIVALS"):
    event_received.connect(note_arrival)
