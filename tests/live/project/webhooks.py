import os
import re
import signal
import socket
import threading
import time
from contextlib import suppress

from django.db import connection

from tests.live.project.models import Effect
from tests.live.project.stage import Stage
from webhook_inbox import batch_handler, handler
from webhook_inbox.models import InboxEvent

stage = Stage(os.environ["STAGE"])


def effect(name, event, **fields):
    return Effect(handler=name, event_id=event.event_id, pid=os.getpid(), **fields)


def hold(event):
    stage.wait_for_release(event.event_id)


def hold_unlabelled(event):
    """A rescuer ends the transactions that it finds by their label. Without one, only the claim guard is left."""
    with connection.cursor() as cursor:
        cursor.execute("SET LOCAL application_name = 'shop'")
    hold(event)


def hold_with_a_lock(event):
    with connection.cursor() as cursor:
        cursor.execute("SELECT pg_advisory_xact_lock(1)")
    stage.note_run(f"{event.event_id}-locked")
    hold(event)


def hold_stubbornly(event):
    while not stage.is_released(event.event_id):
        with suppress(BaseException):
            hold(event)


def hold_in_a_query(event):
    with connection.cursor() as cursor:
        cursor.execute("SELECT pg_sleep(3600)")


def fail(event):
    if not stage.is_released(event.event_id):
        raise RuntimeError("Not yet.")


def die(event):
    os.kill(os.getpid(), signal.SIGKILL)


ACTS = {
    act.__name__: act for act in (hold, hold_unlabelled, hold_with_a_lock, hold_stubbornly, hold_in_a_query, fail, die)
}


def add_act(function):
    ACTS[function.__name__] = function
    return function


@add_act
def linger(event):
    time.sleep(event.payload["linger"])


@add_act
def take_the_lock(event):
    with connection.cursor() as cursor:
        cursor.execute("SELECT pg_advisory_xact_lock(1)")


def write_late(event):
    with suppress(BaseException):
        effect("late", event).save()
    stage.note_run(f"{event.event_id}-returned")


@add_act
def stick_in_recv(event):
    take_the_lock(event)
    ours, theirs = socket.socketpair()
    threading.Thread(target=lambda: (hold(event), theirs.close()), daemon=True).start()
    with ours, suppress(BaseException):
        ours.recv(1)
    write_late(event)


@add_act
def stick_in_a_loop(event):
    take_the_lock(event)
    hold_stubbornly(event)
    write_late(event)


@add_act
def stick_with_the_gil(event):
    take_the_lock(event)
    re.fullmatch(r"(a+)+", "a" * 100 + "!")


@add_act
def hold_the_other_events(event):
    list(InboxEvent.objects.exclude(pk=event.pk).select_for_update(no_key=True).values_list("status"))
    hold(event)


def perform(event):
    """Do what the payload asks for. It comes after the handler's write, which is therefore at stake."""
    time.sleep(event.payload.get("seconds", 0))
    if act := event.payload.get("act"):
        stage.note_run(event.event_id)
        ACTS[act](event)


@handler("shop", "payment", "order", name="credit")
def credit(event):
    effect("credit", event).save()
    perform(event)


@handler("shop", "step", name="advance")
def advance(event):
    predecessors = Effect.objects.filter(object_id=event.object_id).count()
    effect("advance", event, object_id=event.object_id, predecessors=predecessors).save()
    perform(event)


@handler("shop", "order", name="invoice")
def invoice(event):
    effect("invoice", event).save()
    event.emit("invoiced", {"order": event.event_id})


@handler("outbox", "invoiced", name="ship")
def ship(event):
    Effect.objects.create(handler="ship", event_id=event.payload["order"], pid=os.getpid())


@batch_handler("shop", "order", "view", name="tally")
def tally(events):
    Effect.objects.bulk_create(effect("tally", event) for event in events)
    for event in events:
        if event.event_type == "view":
            perform(event)
