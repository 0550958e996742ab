"""Workers of several releases of the live project, side by side."""

import json
from collections import Counter
from contextlib import contextmanager
from itertools import count

from tests.live.deployment import EVENTS


def on(label, *patterns, source="shop", **options):
    """Describe a handler of `project/releases.py`. Its effects bear the label, which is also its default `name`.

    Besides a handler's options, `path` is its function's dotted path, `emits` the type of an event that it emits, and
    `batch` makes it a batch handler. With `atomic=False` it writes no effect.
    """
    return {"label": label, "source": source, "patterns": patterns, **options}


def install(site, release):
    """Give these handlers, and the project's own, to the processes that start from now on."""
    # A new dictionary, so that a worker which restarts comes back with the release that it had.
    site.env = site.env | {"RELEASE": json.dumps(release)}


def pids(worker):
    return {worker.pid, *(child.pid for child in worker.descendants())}


class Rollout:
    """Every release has the project's handler for payments, so a payment may run on any worker."""

    def __init__(self, site):
        self.site = site
        self.numbers = count()

    def start(self, release, kind="work", *options):
        """Start a worker that runs one handler at a time, and wait until it is live."""
        install(self.site, release)
        known = self.workers()
        worker = self.site.start_worker(kind, *options)
        self.site.wait_until(lambda: self.workers() - known, "the worker to be live")
        return worker

    def workers(self):
        # This is what `webhooks status` lists, without the second that a command takes to start.
        return set(self.site.query("SELECT name FROM webhook_inbox_worker"))

    @contextmanager
    def busy(self, worker, slug="shop"):
        """Keep a worker inside a handler, so that only its rivals see what is sent meanwhile."""
        held = []
        while not held or self.site.wait_for_run(held[-1]) not in pids(worker):
            held.append(self.send_payment(slug, act="hold"))
        for event_id in held[:-1]:
            self.site.stage.release(event_id)
        yield
        self.site.stage.release(held[-1])

    def catch_up(self, slug="shop"):
        """Wait until a free worker has come past all that is due on the endpoint, quick retries included."""
        payment = self.send_payment(slug, act="fail")
        self.site.wait_for_run(payment, 2)
        self.site.stage.release(payment)
        self.site.wait_for_status(payment, "processed")

    def send_payment(self, slug, **payload):
        event_id = f"payment{next(self.numbers)}"
        self.site.send(event_id, slug=slug, **payload)
        return event_id

    def effects(self, event_id):
        """Return the labels of the event's committed effects, sorted."""
        rows = self.site.query(f"SELECT handler FROM project_effect WHERE event_id = '{event_id}'")
        return sorted(label for (label,) in rows)

    def keys(self, event_id, label):
        """Return the idempotency keys that a handler with an act has seen."""
        return set((self.site.stage.directory / f"{event_id}-{label}.keys").read_text().split())

    def wait_for_end(self, *event_ids, **options):
        def have_ended():
            statuses = self.site.statuses()
            return all(statuses[event_id] in ("processed", "ignored", "failed") for event_id in event_ids)

        self.site.wait_until(have_ended, f"the end of {', '.join(event_ids[:5])}", **options)

    def assert_processed(self, event_ids, *labels):
        """Check that each event ends as processed, with one effect of each of these handlers and no other."""
        self.wait_for_end(*event_ids)
        statuses = self.site.statuses()
        outcomes = Counter((statuses[event_id], *self.effects(event_id)) for event_id in event_ids)
        assert outcomes == {("processed", *sorted(labels)): len(event_ids)}

    def assert_failed(self, event_id, naming):
        self.wait_for_end(event_id, timeout=20)
        assert self.site.status(event_id) == "failed"
        event = f"(SELECT id FROM {EVENTS} WHERE event_id = '{event_id}')"
        causes = self.site.query(
            f"SELECT handler, error FROM webhook_inbox_attempt WHERE outcome = 'failed' AND event_id = {event}"
        )
        assert [name for name in naming if name not in str(causes)] == [], causes
