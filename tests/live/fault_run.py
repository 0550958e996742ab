"""Senders post every event twice while the processes around them are killed, frozen and replaced by new releases.

The seed fixes the events, the faults and their order. What each process is doing at that moment is up to the machine.
"""

import os
import random
import signal
import time
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPException
from itertools import count

from tests.live import sender
from tests.live.rollout import install, on
from tests.servers import wait_until

LEASE = 2
SENDERS = 8
HANDLERS = {"payment": ["credit"], "order": ["credit", "invoice", "ship", "tally"], "step": ["advance"]}
TYPES_OF_ADDED_HANDLERS = ("order", "step")


class FaultRun:
    def __init__(self, site, postgres, redis, seed):
        self.site, self.postgres, self.redis = site, postgres, redis
        self.random = random.Random(seed)
        self.numbers = count()
        self.event_types = {}
        self.answers = []
        self.added = ()  # The handlers that deploys have added, each from the moment that a worker with it was live.
        self.added_when_sent = {}
        site.configure(LEASE_TIMEOUT=LEASE)
        self.web = site.start_web("gunicorn", "--workers=2")
        self.start_celery()
        self.start_work()

    def start_celery(self):
        self.celery = self.site.start_worker("prefork", concurrency=2, supervised=True)

    def start_work(self):
        self.work = self.site.start_worker("work")

    def run(self, events, faults):
        """Send the events in one round per fault, which strikes part of the way through its round."""
        faults = self.random.sample(faults, len(faults))
        pool = ThreadPoolExecutor(SENDERS)
        self.site.callback(pool.shutdown, cancel_futures=True)
        for turn, fault in enumerate(faults):
            copies = [self.make_event() for _ in range(turn, events, len(faults))] * 2
            self.random.shuffle(copies)
            deliveries = [pool.submit(self.deliver, *copy) for copy in copies]
            self.random.choice(deliveries[: len(deliveries) // 2]).result()
            fault(self)
            for delivery in deliveries:
                delivery.result()
        self.site.wait_until(lambda: not self.site.unfinished(), "the backlog to clear", timeout=60 + events / 20)
        # A worker that is still about to commit a second effect must do so before the count.
        self.site.supervised.clear()
        assert self.work.running, "`webhooks work` exited by itself"
        self.work.stop()
        self.celery.stop()

    def make_event(self):
        if self.random.random() < 0.8:
            return self.new_event("shop", "order")
        return self.new_event("ordered", "step", data={"id": f"object{len(self.event_types) // 100}"})

    def new_event(self, slug, event_type, **payload):
        event_id = f"evt{next(self.numbers)}"
        self.event_types[event_id] = event_type
        return event_id, slug, sender.encode(event_id, event_type, **payload)

    def deliver(self, event_id, slug, body):
        """Post until the event is acknowledged, as a provider would."""
        self.added_when_sent.setdefault(event_id, self.added)

        def acknowledged():
            try:
                status = sender.post(self.web.port, body, slug, timeout=5).status
            except OSError, HTTPException:
                return False
            self.answers.append((event_id, status))
            return status in (200, 202)

        wait_until(acknowledged, f"{event_id} to be acknowledged")

    def catch_a_handler(self, act="hold"):
        """Hold a handler between its write and its commit. Return its event's id, its process id and its worker."""
        event_id, slug, body = self.new_event("busy", "payment", act=act)
        self.deliver(event_id, slug, body)
        pid = self.site.wait_for_run(event_id)
        return event_id, pid, self.work if pid == self.work.pid else self.celery

    def replace(self, worker):
        """Stop or kill a worker, and start one of the installed release in its place."""
        if worker is self.celery:
            self.site.supervised.remove(worker)
        else:
            assert worker.running, "`webhooks work` exited by itself"
        self.random.choice([worker.stop, worker.kill])()
        self.start_celery() if worker is self.celery else self.start_work()

    def pause(self):
        time.sleep(self.random.uniform(0.2, 1.5 * LEASE))

    def violations(self):
        """Return every broken promise, by kind."""
        expected = Counter((name, key) for key, kind in self.event_types.items() for name in HANDLERS[kind])
        allowed = expected.copy()
        for key, kind in self.event_types.items():
            if kind in TYPES_OF_ADDED_HANDLERS:
                # An event that was sent before a deploy may have been handled on either side of it.
                expected.update((name, key) for name in self.added_when_sent[key])
                allowed.update((name, key) for name in self.added)
        effects = Counter(self.site.query("SELECT handler, event_id FROM project_effect"))
        stored = Counter(event_id for event_id, status in self.answers if status == 202)
        found = {
            "lost effects": list(expected - effects),
            "doubled effects": list(effects - allowed),
            # Its second copy would otherwise hide an event that was acknowledged and then lost.
            "accepted twice": [event_id for event_id, times in stored.items() if times > 1],
            "wrong answers": [answer for answer in self.answers if answer[1] not in (200, 202, 503)],
            "not processed": [item for item in self.site.statuses().items() if item[1] != "processed"],
            "objects with overlapping handlers": self.overlapping_objects(),
        }
        return {kind: cases for kind, cases in found.items() if cases}

    def overlapping_objects(self):
        seen = defaultdict(list)
        for key, number in self.site.query("SELECT object_id, predecessors FROM project_effect WHERE object_id <> ''"):
            seen[key].append(number)
        return [key for key, numbers in seen.items() if sorted(numbers) != list(range(len(numbers)))]

    def summary(self):
        answers = dict(sorted(Counter(status for _, status in self.answers).items()))
        return f"{len(self.event_types)} events, {len(self.site.effects())} effects, answers {answers}"


def kill_a_running_handler(run):
    event_id, pid, worker = run.catch_a_handler()
    if pid == worker.pid:
        crash(run, worker)
    else:
        os.kill(pid, signal.SIGKILL)  # Celery replaces its own children.
    run.site.stage.release(event_id)


def freeze_a_running_handler_past_its_lease(run):
    event_id, _, worker = run.catch_a_handler("hold_unlabelled")
    worker.freeze()
    run.site.stage.release(event_id)
    run.site.wait_for_status(event_id, "processed")
    worker.thaw()


def deploy(run):
    """Roll out a release with one more handler, one worker at a time, with events and a fault in between."""
    added = (*run.added, f"audit{len(run.added)}")
    install(run.site, [on(name, *TYPES_OF_ADDED_HANDLERS) for name in added])
    first, second = run.random.sample([run.celery, run.work], 2)
    run.replace(first)
    with_the_handler = f"""webhook_inbox_worker WHERE handlers::text LIKE '%"{added[-1]}"%'"""
    run.site.wait_until(lambda: run.site.count(with_the_handler), "the new release to be live")
    run.added = added

    # The new worker is spared, since its release would end with it.
    fault, victim = run.random.choice([(crash, run.postgres), (crash, run.redis), (crash, second), (freeze, second)])
    copies = [run.make_event() for _ in range(60)] * 2
    run.random.shuffle(copies)
    with ThreadPoolExecutor(SENDERS) as pool:
        deliveries = [pool.submit(run.deliver, *copy) for copy in copies]
        deliveries[len(deliveries) // 2].result()
        fault(run, victim)
        for delivery in deliveries:
            delivery.result()
    run.replace(second)


def crash(run, process):
    process.kill()
    run.pause()
    process.start()


def freeze(run, process):
    process.freeze()
    run.pause()
    process.thaw()


FAULTS = [
    kill_a_running_handler,
    freeze_a_running_handler_past_its_lease,
    lambda run: crash(run, run.postgres),
    lambda run: crash(run, run.web),
    lambda run: crash(run, run.redis),
    lambda run: crash(run, run.celery),
    lambda run: crash(run, run.work),
    lambda run: freeze(run, run.web),
    lambda run: freeze(run, run.redis),
    lambda run: freeze(run, run.celery),
    lambda run: freeze(run, run.work),
]
