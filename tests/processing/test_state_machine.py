"""Any interleaving of deliveries, workers, lost leases, deploys and staff leaves each effect there exactly once."""

import functools
from collections import Counter
from contextlib import suppress

import pytest
from django.db.models import F
from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule

from tests.operations.helpers import days_ago
from tests.processing.helpers import apply, running, send_about
from tests.testapp.models import Effect
from webhook_inbox import batch_handler, handler
from webhook_inbox.models import Attempt, InboxEvent, Job, PausedHandler, Replay, WebhookEndpoint, Worker
from webhook_inbox.operations import erase, pausing, replaying, retention
from webhook_inbox.processing import maintenance
from webhook_inbox.processing.batch import Batch
from webhook_inbox.processing.registry import registry
from webhook_inbox.processing.releases import LiveReleases
from webhook_inbox.processing.time_travel import TimeTravel
from webhook_inbox.processing.watchdog import Watchdog
from webhook_inbox.processing.worker import RoundRobin
from webhook_inbox.storage import claims, waiting, workers
from webhook_inbox.testing import drain

HANDLERS = ("first", "listed", "last")
RELEASES = (HANDLERS, ("first", "listed"), ("listed", "last"))
handlers = st.sampled_from(HANDLERS)
releases = st.sampled_from(RELEASES)
numbers = st.integers(0, 5)
broken = set()


def run_handler(name, events):
    for event in events if isinstance(events, list) else [events]:
        assert event.payload is not None
        apply(event, name)
        assert (name, int(event.event_id) % 2) not in broken


class Inbox(RuleBasedStateMachine):
    @initialize(ordered=st.booleans(), release=releases)
    def begin(self, ordered, release):
        for model in (InboxEvent, Effect, PausedHandler, Replay, Worker):
            model.objects.all().delete()
        WebhookEndpoint.objects.update(ordered=ordered, paused=False, keep_payloads_days=1)
        broken.clear()
        self.endpoint = WebhookEndpoint.objects.get()
        self.acknowledged = set()
        self.live = []
        self.batches = []  # Planned and not yet run, like the batch of a frozen worker.
        self.owed = {}  # The handlers that an event must get, since it came while a release with all was live.
        self.effects_when_cleared = {}
        self.start_release(release)

    @rule(some=st.lists(numbers, min_size=1, max_size=3))
    def receive(self, some):
        for number in some:
            event_id = send_about(f"object {number // 3}", 10 - number, str(number)).event_id
            if event_id not in self.acknowledged and HANDLERS in self.live:
                self.owed[event_id] = set(HANDLERS)
            self.acknowledged.add(event_id)

    @rule(release=releases)
    def start_release(self, release):
        if release not in self.live:
            self.live.append(release)
            with running(*release):
                workers.check_in(str(release), None, *registry.release())

    @precondition(lambda self: len(self.live) > 1)
    @rule(which=numbers)
    def end_release(self, which):
        workers.check_out(str(release := self.live.pop(which % len(self.live))))
        if release == HANDLERS:
            unfinished = InboxEvent.objects.exclude(status="processed").values_list("event_id", flat=True)
            self.owed = {event_id: names for event_id, names in self.owed.items() if event_id not in set(unfinished)}

    @rule(most=st.integers(1, 4), which=numbers, is_handed_over=st.booleans())
    def claim(self, most, which, is_handed_over):
        with running(*self.live[which % len(self.live)]):
            live = LiveReleases(workers.by_age_of_release())
            maintenance.follow_releases(None, live)
            taken = RoundRobin(None, live.mine.digest if is_handed_over else "", False).take(most)
            if taken and taken.claim:
                self.batches.append(Batch(taken.claim, Watchdog(None), has_rivals=False, is_stopping=lambda: False))
                self.batches[-1].plan(live)

    @precondition(lambda self: self.batches)
    @rule(which=numbers)
    def finish(self, which):
        batch = self.batches.pop(which % len(self.batches))
        with suppress(claims.ClaimLost):
            batch.run()
        batch.keeper.close()

    @rule(which=numbers)
    def work(self, which):
        for is_handed_over in (False, True, False):
            count = len(self.batches)
            self.claim(4, which, is_handed_over)
            if len(self.batches) > count:
                self.finish(count)

    @rule()
    def expire(self):
        InboxEvent.objects.update(lease_expires=0)
        maintenance.rescue()

    @rule()
    def retry(self):
        TimeTravel(3600).to_next_due()
        waiting.promote()
        maintenance.resume_handlers()

    @rule(name=handlers, parity=st.integers(0, 1))
    def break_or_mend(self, name, parity):
        broken.symmetric_difference_update({(name, parity)})

    @rule(name=handlers, pause=st.booleans())
    def pause_handler(self, name, pause):
        (pausing.pause_handler if pause else pausing.resume_handler)(name)

    @rule(pause=st.booleans())
    def pause_endpoint(self, pause):
        (pausing.pause_endpoint if pause else pausing.resume_endpoint)(self.endpoint)

    @rule(forced=st.none() | handlers, cancel=st.booleans())
    def replay(self, forced, cancel):
        record = replaying.replay(InboxEvent.objects.all(), handler=forced, force=bool(forced))
        if cancel:
            replaying.cancel(record)

    @rule(number=numbers, by_age=st.booleans())
    def erase_or_prune(self, number, by_age):
        event = InboxEvent.objects.filter(event_id=str(number))
        if by_age:
            unsettled = set(InboxEvent.objects.filter(cleared="").exclude(status__in=["processed", "ignored"]))
            event.update(received_at=days_ago(2), size=F("size"))
            retention.prune()
            assert unsettled <= set(InboxEvent.objects.filter(cleared=""))
        else:
            erase(event)
        for event_id in InboxEvent.objects.exclude(cleared="").values_list("event_id", flat=True):
            self.effects_when_cleared.setdefault(event_id, Effect.objects.filter(event_id=event_id).count())

    @invariant()
    def each_effect_has_its_mark(self):
        effects = Counter(Effect.objects.values_list("event_id", "handler"))
        for event in InboxEvent.objects.all():
            for name in HANDLERS:
                is_done, times_forced = name in (event.done or {}), (event.forced or {}).get(name, 0)
                assert is_done <= effects[event.event_id, name] <= is_done + times_forced
            if event.status == "processed":
                assert {name for name in HANDLERS if effects[event.event_id, name]} >= self.owed.get(
                    event.event_id, set()
                )
            assert event.status != "ignored" or event.cleared == "erased"

    @invariant()
    def nothing_runs_on_what_is_cleared(self):
        for event_id, count in self.effects_when_cleared.items():
            assert Effect.objects.filter(event_id=event_id).count() == count

    @invariant()
    def an_event_and_its_jobs_agree(self):
        for event in InboxEvent.objects.prefetch_related("jobs"):
            states = {job.state for job in event.jobs.all()}
            assert not {job.handler for job in event.jobs.all() if job.state != "blocked"} & set(event.done or ())
            if event.status in ("processed", "ignored"):
                assert not states
            elif event.status == "failed":
                assert states and states <= {"failed", "blocked"}
            assert event.hold != "handler" or "paused" in states
            assert (event.hold == "release") == bool(event.handed_to)

    def teardown(self):
        if not hasattr(self, "endpoint"):
            return
        broken.clear()
        pausing.resume_endpoint(self.endpoint)
        for name in HANDLERS:
            pausing.resume_handler(name)
        self.expire()
        drain(advance=3600, raise_errors=False)
        replaying.replay(InboxEvent.objects.filter(status="failed"))
        drain()
        while self.batches:
            self.finish(0)

        statuses = dict(InboxEvent.objects.values_list("event_id", "status"))
        erased = set(InboxEvent.objects.filter(cleared="erased").values_list("event_id", flat=True))
        assert statuses.keys() == self.acknowledged
        assert {status for event_id, status in statuses.items() if event_id not in erased} <= {"processed"}
        assert not Attempt.objects.filter(is_open=True).exists() and not Job.objects.exists()
        self.each_effect_has_its_mark()
        self.nothing_runs_on_what_is_cleared()


@pytest.mark.django_db(transaction=True)
def test_every_interleaving_ends_with_one_effect_for_each_handler(endpoint):
    for name, register in zip(HANDLERS, (handler, batch_handler, handler), strict=True):
        register("shop", name=name, max_attempts=2)(functools.partial(run_handler, name))
    Inbox.TestCase.settings = settings(
        max_examples=40, stateful_step_count=40, deadline=None, derandomize=True, suppress_health_check=HealthCheck
    )
    Inbox.TestCase().runTest()
