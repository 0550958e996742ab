import os
import time

from celery import shared_task

from tests.live.project.models import Effect
from tests.live.project.webhooks import stage


@shared_task(name="host_task")
def host_task():
    Effect.objects.create(handler="host_task", event_id="host_task", pid=os.getpid())


@shared_task(name="held_task")
def held_task():
    stage.note_run("held_task")
    stage.wait_for_release("held_task")


@shared_task(name="endless_chain")
def endless_chain():
    """Keep the queue as long as it is."""
    time.sleep(0.02)
    endless_chain.delay()


@shared_task(name="set_the_clock_back")
def set_the_clock_back():
    import time_machine  # Not above: it imports pytest, which would slow every worker's start.

    time_machine.travel(time.time() - 3600).start()
    stage.note_run("set_the_clock_back")
