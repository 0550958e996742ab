"""Running the handlers on the events of one claim."""

import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from functools import cache, partial
from math import inf
from time import monotonic

from django.utils import timezone, translation
from django.views.decorators.debug import sensitive_variables

from webhook_inbox import signals, telemetry
from webhook_inbox.conf import config
from webhook_inbox.exceptions import RetryLater
from webhook_inbox.models import Attempt, InboxEvent, Status, database
from webhook_inbox.models.event import Hold
from webhook_inbox.processing import failures, transaction, waking
from webhook_inbox.processing.errors import EventDeleted, HandlerTimeout, TransactionEnded
from webhook_inbox.processing.execute import Call
from webhook_inbox.processing.leases import MAX_HOLD_SECONDS, ClaimKeeper
from webhook_inbox.processing.plan import ClaimedEvent, Progress, Route
from webhook_inbox.processing.registry import Handler
from webhook_inbox.processing.releases import LiveReleases
from webhook_inbox.processing.transaction import Hook
from webhook_inbox.processing.watchdog import Abandoned, Watchdog
from webhook_inbox.storage import claims, erasing, outcomes, replays, sql, workers
from webhook_inbox.storage.claims import Claim, ClaimLost
from webhook_inbox.storage.outcomes import Change
from webhook_inbox.telemetry import logs

Step = tuple[ClaimedEvent, Progress, Change]
Failure = tuple[ClaimedEvent, str, BaseException]


class Batch:
    """With rivals, it stops once its events have waited long, so that other workers can have the rest."""

    def __init__(self, claim: Claim, watchdog: Watchdog, *, has_rivals: bool, is_stopping: Callable[[], bool]) -> None:
        self.keeper = ClaimKeeper(claim, has_rivals=has_rivals)
        self.first_error: BaseException | None = None
        self.events_run, self.seconds = 0, 0.0  # Of those that ran one by one.
        self._keeps_first_error = not has_rivals  # Whole, for a test and its debugger.
        self._claim = claim
        self._watchdog = watchdog
        self._is_stopping = is_stopping
        self._is_outdated = False  # A handler has erased events that are in memory here.
        self._time_left = MAX_HOLD_SECONDS if has_rivals else inf
        self._outer = transaction.open_transactions()  # A test's.

    def plan(self, releases: LiveReleases) -> None:
        """Load the events, hand over those that belong to another release, and settle those with nothing to run."""
        self.keeper.load()
        paused = workers.paused_handlers()
        events = self.keeper.events
        replay_ids = {each.event.replay_id for each in events if each.event.replayed_from}
        forced = replays.forced_handlers(replay_ids) if replay_ids else {}
        route_of = cache(lambda queue, source, kind: Route.of(source, kind, releases.mine, releases.on(queue)))
        now, leaving = time.time(), defaultdict(list)
        failed: list[Failure] = []
        for each in events:
            event = each.event
            route = route_of(each.endpoint.queue, each.source, event.event_type)
            release, errors = each.plan(route, paused, forced.get(event.replay_id, ""), now)
            if release:
                each.is_held = False
                leaving[release].append(event.id)
            failed += [(each, name, error) for name, error in errors.items()]
        for release, ids in leaving.items():
            claims.give_back(self._claim, ids, hold=Hold.RELEASE, handed_to=release)
            waking.wake_all(self._claim.queues)
        if failed:
            self._record(failed)
        if idle := [each for each in events if each.is_held and not each.progress.pending]:
            self._commit([(each, each.progress, each.change(each.progress)) for each in idle])
            self._announce(idle)

    @sensitive_variables()
    def run(self) -> None:
        """Take each event through its handlers up to a batch handler, then run those, and so on."""
        _reset_locale()
        events = self.keeper.events
        while events and self._time_left > 0:
            lists = defaultdict(list)
            for each in events:
                if each.is_held and self._time_left > 0 and each.is_next_of_its_object():
                    began, has_run = monotonic(), False
                    while each.is_held and (each.event.suspect or not each.progress.pending[0].size):
                        if not self._attempt(each.progress.pending[0], [each]):
                            break
                        has_run = True
                    if has_run:
                        self._time_left -= (seconds := monotonic() - began)
                        self.events_run, self.seconds = self.events_run + 1, self.seconds + seconds
                    if each.is_held and each.progress.pending[0].size and not each.event.suspect:
                        lists[each.progress.pending[0]].append(each)
            if not self._run_lists(lists):
                return
            events = [each for each in events if each.is_held]

    def _run_lists(self, lists: dict[Handler, list[ClaimedEvent]]) -> bool:
        has_run = False
        for handler, listed in lists.items():
            for start in range(0, len(listed), size := handler.size or 1):
                began = monotonic()
                has_run |= self._attempt(handler, listed[start : start + size])
                self._time_left -= monotonic() - began
                if self._time_left <= 0:
                    return False
        return has_run

    def _attempt(self, handler: Handler, claimed: Sequence[ClaimedEvent]) -> bool:
        """Run the handler on the events and record what came of it. Return False if it could not begin."""
        if self._is_outdated or self._is_stopping() or not (claimed := self.keeper.activate(claimed, handler.seconds)):
            return False
        if (first := claimed[0]).event.suspect:
            # Write down what is about to run, so that another crash is pinned on it and costs no other event.
            if any(job.runs_alone for job in first.progress.jobs.values()):
                self.keeper.give_back_waiting()
            self._commit([(first, first.progress, first.change(first.progress, running=handler.name))])
        call, began, failure = Call(handler, claimed), monotonic(), None
        hooks: list[Hook] = []
        outer_erasures = erasing.in_this_run.set(call.erasures)
        try:
            try:
                steps = self._run_and_mark(call, hooks)
            except KeyboardInterrupt, Abandoned:
                raise
            except BaseException as error:  # Even sys.exit() only fails the handler.
                failure = error
            else:
                self._succeed(call, steps, hooks, monotonic() - began)
        finally:
            erasing.in_this_run.reset(outer_erasures)
            _reset_locale()
        if failure is not None:  # Outside the except clause, or the errors of a list's halves would be chained to it.
            if call.erasures.refused:
                self._run_again_after_the_others(call, failure)
            else:
                self._fail(handler, claimed, failure, monotonic() - began)
            if not (self._keeps_first_error and failure is self.first_error):
                transaction.end_generators(failure)
        self._is_outdated |= bool(call.erasures.erased)
        return True

    def _run_and_mark(self, call: Call, hooks: list[Hook]) -> list[Step]:
        handler, claimed, connection = call.handler, call.claimed, database.connection()
        self.keeper.label.put_on(connection)
        timeout = self._watchdog.limit(handler.seconds, connection, partial(self._record_stuck, call))
        with (
            telemetry.handler_span(handler.name, handler.source, (each.event for each in claimed)),
            transaction.hooks_of_other_databases(hooks) if self._outer else nullcontext(),
        ):
            if handler.atomic:
                # The mark is the last write. If the claim is lost it matches no row, and all of this rolls back.
                with transaction.atomic(connection, hooks):
                    self.keeper.label.put_on_transaction()
                    with transaction.guarded(connection), timeout:
                        earned = call.execute()
                    return self._mark(call, earned)
            if not self._is_held(claimed):  # The mark would find that out too, but only after the effects.
                raise ClaimLost
            with transaction.unguarded(connection, hooks, is_handler=True), timeout:
                earned = call.execute()
            with sql.short_transaction():
                return self._mark(call, earned)

    def _mark(self, call: Call, earned: str) -> list[Step]:
        steps = [
            (each, done := each.progress.with_done(call.handler, earned), each.change(done)) for each in call.claimed
        ]
        outcomes.save(self._claim, [change for _, _, change in steps])
        return steps

    def _succeed(self, call: Call, steps: list[Step], hooks: list[Hook], seconds: float) -> None:
        name = call.handler.name
        outcome = steps[0][1].done[name]
        telemetry.count_call(name, outcome, seconds, len(steps))
        for each in call.claimed if logs.logs_successes() else ():
            failures.log([each], name, outcome, seconds / len(steps))
        for each, progress, change in steps:
            each.advance(progress, change)
        for hook in hooks:
            self._call_after_commit(hook, call.handler.seconds, partial(self._record_hook_failure, call), hooks)
        self._announce(call.claimed)

    def _run_again_after_the_others(self, call: Call, error: BaseException) -> None:
        """The handler was about to erase events on which others have yet to run. That costs it no attempt."""
        transaction.mend_connections(self._outer, error)
        for each in call.claimed:
            if each.event.id in call.erasures.refused:
                each.move_eraser_to_the_end()
        if call.handler.atomic:  # Whatever else it had erased was rolled back.
            call.erasures.erased.clear()

    def _fail(self, handler: Handler, claimed: Sequence[ClaimedEvent], error: BaseException, seconds: float) -> None:
        self._watchdog.disarm()
        transaction.mend_connections(self._outer, error)
        if isinstance(error, ClaimLost):
            if not self._is_held(claimed):
                telemetry.count_call(handler.name, "lost", seconds)
                failures.log(claimed, handler.name, "lost", seconds)
                raise error
            error = EventDeleted()  # The rollback has brought the claim back, so it was the handler that ended it.
        # Halve a list until the culprit stands alone, unless that would only repeat a wait, or what was committed.
        if len(claimed) > 1 and not isinstance(error, RetryLater | HandlerTimeout | TransactionEnded):
            self._attempt(handler, claimed[: len(claimed) // 2])
            self._attempt(handler, claimed[len(claimed) // 2 :])
        else:
            self._record([(each, handler.name, error) for each in claimed], seconds, in_list=len(claimed) > 1)

    def _record(
        self, failed: list[Failure], seconds: float = 0, *, in_list: bool = False, is_stuck: bool = False
    ) -> None:
        """Schedule each handler's next attempt, or fail it."""
        progress: dict[ClaimedEvent, Progress] = {}
        attempts, reports, errors = [], [], {}
        for each, name, raised in failed:
            job, error = failures.after_error(each, name, raised, in_list=in_list)
            progress[each] = progress.get(each, each.progress).with_job(job)
            outcome = "deferred" if isinstance(error, RetryLater) else "failed" if job.has_failed else "retrying"
            reports.append((each, name, outcome, error, job.attempts))
            if outcome != "deferred":
                attempts.append(failures.attempt_of(job, error, seconds))
                errors[each] = error
                self.first_error = error if self.first_error is None else self.first_error
        self._commit([(each, now, each.change(now)) for each, now in progress.items()], attempts)
        for each, name, outcome, error, number in reports[:1] if in_list else reports:
            telemetry.count_call(name, outcome, seconds)
            failures.log([each], name, outcome, seconds, error, number)
        for each, error in errors.items():
            self._announce([each], error, is_timed=not is_stuck)

    def _record_hook_failure(self, call: Call, error: BaseException) -> None:
        name = call.handler.name
        self._commit([], [failures.attempt_of_hook(each.event.id, name, error) for each in call.claimed])
        telemetry.count_call(name, "hook_failed", 0)
        failures.log(call.claimed, name, "hook_failed", 0, error)

    def _record_stuck(self, call: Call, error: BaseException) -> None:
        failed = [(each, call.handler.name, error) for each in call.claimed]
        self._record(failed, call.handler.seconds, in_list=len(failed) > 1, is_stuck=True)

    def _commit(self, steps: list[Step], attempts: Sequence[Attempt] = ()) -> None:
        with sql.short_transaction():
            outcomes.save(self._claim, [change for _, _, change in steps])
            outcomes.add_attempts(attempts)
        for each, progress, change in steps:
            each.advance(progress, change)

    def _is_held(self, claimed: Sequence[ClaimedEvent]) -> bool:
        return outcomes.is_held(self._claim, {each.event.id: each.step for each in claimed})

    def _announce(
        self, claimed: Sequence[ClaimedEvent], error: BaseException | None = None, is_timed: bool = True
    ) -> None:
        for status, signal in ((Status.PROCESSED, signals.event_processed), (Status.FAILED, signals.event_failed)):
            if signal.has_listeners(InboxEvent) and (
                ids := [each.event.id for each in claimed if each.status == status]
            ):
                facts = {"error": error} if status == Status.FAILED else {}
                for event in InboxEvent.objects.order_by("pk").in_bulk(ids).values():
                    send = partial(signal.send_robust, InboxEvent, event=event, **facts)
                    record = partial(logs.log_fault, "A signal's receiver failed.")
                    if is_timed:
                        self._call_after_commit(send, config().HANDLER_TIMEOUT, record, [])
                    else:  # The watchdog is busy with a stuck run, and waits only a moment for this.
                        send()
                    _reset_locale()

    def _call_after_commit(
        self, function: Hook, seconds: float, record: Callable[[BaseException], object], hooks: list[Hook]
    ) -> None:
        """Call the host's code so that it can neither stop the worker nor keep it for ever."""
        connection = database.connection()
        try:
            with (
                transaction.unguarded(connection, hooks, is_handler=False),
                self._watchdog.limit(seconds, connection, record),
            ):
                function()
        except KeyboardInterrupt, Abandoned:
            raise
        except BaseException as error:
            self._watchdog.disarm()
            transaction.mend_connections(self._outer, error)
            record(error)
            transaction.end_generators(error)


def _reset_locale() -> None:
    timezone.deactivate()
    translation.deactivate()
