"""Releases with different handlers, side by side and one after the other.

Most tests keep the worker that should get an event busy until its rivals have seen it, so no race is won by luck.
"""

import json
import signal
import time

import pytest
from celery import Celery

from tests.live.deployment import ENDPOINT, POOLS, SETTINGS
from tests.live.rollout import Rollout, install, on, pids

LEASE = 2
# A handler keeps retrying for as long as a test takes to start and stop its workers.
RETRIES = {"MAX_ATTEMPTS": 10_000, "MAX_RETRY_DELAY": 0.1}
OTHER_SESSIONS = "pg_stat_activity WHERE backend_type = 'client backend' AND pid <> pg_backend_pid()"

REFUND, NOTIFY, RECORD = (on(label, "dispute") for label in ("refund", "notify", "record"))

both_kinds = pytest.mark.parametrize("kind", ["work", "prefork"], indirect=True)


@pytest.fixture
def rollout(site, request):
    if "kind" in request.fixturenames:
        request.getfixturevalue("kind")  # The web server needs the broker too.
    site.configure(**RETRIES)
    site.start_web()
    return Rollout(site)


def send_past_rivals(rollout, worker, prefix, event_type="dispute", slug="shop"):
    """Send a few events while the worker is busy, and let its rivals see them first."""
    with rollout.busy(worker, slug):
        event_ids = rollout.site.send_many(prefix, 3, event_type, slug=slug)
        rollout.catch_up(slug)
    return event_ids


def leave_unfinished(rollout, state):
    """Send the event "evt", and return once the handler `refund` is in this state."""
    site = rollout.site
    if state == "paused":
        site.manage("webhooks", "pause", "--handler=refund")
        site.send("evt", "dispute")
        rollout.catch_up()
    else:
        act = {"retrying": "fail", "deferred": "defer", "deferred_for_long": "defer_for_an_hour"}[state]
        site.send("evt", "dispute", acts={"refund": act})
        site.wait_for_run("evt-refund")
        site.wait_for_status("evt", "retrying")


def let_finish(site, state):
    site.stage.release("evt-refund")
    if state == "paused":
        site.manage("webhooks", "resume", "--handler=refund")


class TestWhichReleaseGetsAnEvent:
    @both_kinds
    def test_an_added_handler_runs_on_every_event_while_both_releases_work(self, site, rollout, kind):
        rollout.start([REFUND], kind)
        rollout.start([REFUND, NOTIFY, on("review", "claim", batch=True)], kind)

        disputes, claims = [], []
        for number in range(9):
            disputes += site.send_many(f"dispute{number}-", 10, "dispute")
            claims += site.send_many(f"claim{number}-", 10, "claim")

        rollout.assert_processed(disputes, "refund", "notify")
        rollout.assert_processed(claims, "review")
        assert site.count("webhook_inbox_attempt") == 0

    def test_the_release_with_the_wider_pattern_gets_an_event_whichever_is_newer(self, rollout):
        old = rollout.start([on("refund", "dispute.opened"), on("record", "claim.*")])
        new = rollout.start([on("refund", "dispute.*"), on("record", "claim.opened")])

        rollout.assert_processed(send_past_rivals(rollout, new, "widened", "dispute.closed"), "refund")
        rollout.assert_processed(send_past_rivals(rollout, old, "narrowed", "claim.closed"), "record")

    def test_a_handlers_source_is_part_of_its_release(self, rollout):
        rollout.start([on("refund", "dispute", source="bank")])
        new = rollout.start([REFUND])

        rollout.assert_processed(send_past_rivals(rollout, new, "evt"), "refund")

    def test_a_removed_handler_runs_until_its_last_worker_stops(self, site, rollout):
        old = rollout.start([REFUND, NOTIFY])
        rollout.start([NOTIFY])
        rollout.assert_processed(send_past_rivals(rollout, old, "during"), "refund", "notify")

        assert old.stop() == 0

        rollout.assert_processed(site.send_many("after", 3, "dispute"), "notify")

    def test_after_a_rename_and_after_its_rollback_events_go_to_the_last_to_become_live(self, rollout):
        old = rollout.start([REFUND])
        new = rollout.start([on("repay", "dispute")])
        rollout.assert_processed(send_past_rivals(rollout, new, "deployed"), "repay")

        assert old.stop() == 0
        restored = rollout.start([REFUND])

        rollout.assert_processed(send_past_rivals(rollout, restored, "rolled-back"), "refund")

    def test_of_three_releases_one_must_include_both_others_or_the_last_to_become_live_gets_the_event(self, rollout):
        first = rollout.start([on("refund", "dispute", "claim"), on("notify", "dispute", "claim")])
        rollout.start([on("refund", "dispute", "claim"), on("record", "claim")])
        last = rollout.start([on("refund", "dispute", "claim")])

        rollout.assert_processed(send_past_rivals(rollout, first, "included", "dispute"), "refund", "notify")
        rollout.assert_processed(send_past_rivals(rollout, last, "undecided", "claim"), "refund")

    def test_code_that_differs_otherwise_is_the_same_release_and_a_further_worker_does_not_renew_it(
        self, site, rollout
    ):
        first = rollout.start([on("refund", "dispute", "claim"), NOTIFY])
        renamed = rollout.start([on("repay", "dispute"), NOTIFY])
        # The order of registration and of patterns, the options and the function's place have changed.
        second = rollout.start([NOTIFY, on("refund", "claim", "dispute", timeout=99, path="billing.pay_back")])

        rollout.assert_processed(send_past_rivals(rollout, renamed, "contested"), "repay", "notify")
        for busy, free in ((first, second), (second, first)):
            with rollout.busy(busy):
                site.send(f"claim{free.pid}", "claim")
                rollout.assert_processed([f"claim{free.pid}"], "refund")
            assert site.query(f"SELECT pid FROM project_effect WHERE event_id = 'claim{free.pid}'") == [(free.pid,)]

    def test_an_emitted_event_gets_the_new_releases_handler_whichever_release_emits_it(self, site, rollout):
        shared = [on("pack", "sale", emits="packed"), on("linger", "sale")]
        old = rollout.start(shared)
        new = rollout.start([*shared, on("post", "packed", source="outbox")])

        with rollout.busy(old):
            site.send("from-new", "sale", acts={"linger": "hold"})
            assert site.wait_for_run("from-new-linger") in pids(new)
        # The new worker has emitted, and stays in the next handler while the old one sees both emitted events.
        site.send("from-old", "sale")
        site.wait_for_status("from-old", "processed")
        rollout.catch_up()
        site.stage.release("from-new-linger")

        site.wait_until(lambda: not site.unfinished(), "every event to finish")
        rollout.assert_processed(["from-new", "from-old"], "pack", "linger", "post")
        assert set(site.statuses().values()) == {"processed"}

    def test_an_ordered_objects_events_stay_in_order_from_one_release_to_the_other(self, site, rollout):
        rollout.start([on("refund", "dispute", "claim", "sale"), on("record", "claim")])
        new = rollout.start([on("refund", "dispute", "claim", "sale"), NOTIFY])
        types = {f"evt{number}": event_type for number, event_type in enumerate(["dispute", "sale", "claim"] * 4)}

        with rollout.busy(new, "ordered"):
            for event_id, event_type in types.items():
                site.send(event_id, event_type, slug="ordered", data={"id": "order"})
            rollout.catch_up("ordered")
            assert not types.keys() & site.effects()

        for event_type, *labels in (("dispute", "notify"), ("claim", "record"), ("sale",)):
            rollout.assert_processed([each for each in types if types[each] == event_type], "refund", *labels)
        written = [event_id for event_id in site.effects() if event_id in types]
        assert written == sorted(written, key=list(types).index)

    def test_a_replay_brings_a_finished_event_to_the_added_handler(self, site, rollout):
        rollout.start([REFUND])
        site.send("evt", "dispute")
        rollout.assert_processed(["evt"], "refund")
        new = rollout.start([REFUND, NOTIFY])

        with rollout.busy(new):
            site.manage("webhooks", "replay", "--type=dispute", "--status=processed", "--no-input")
            rollout.catch_up()

        rollout.assert_processed(["evt"], "refund", "notify")

    @pytest.mark.parametrize(
        ("kind", "default", "reports"),
        [("work", "--queue=", "--queue=reports"), ("prefork", "--queues=celery", "--queues=reports")],
        indirect=["kind"],
        ids=["work", "prefork"],
    )
    def test_a_release_counts_only_on_the_queues_of_its_workers(self, site, rollout, kind, default, reports):
        rollout.start([REFUND])  # Plain `work` takes every queue.
        on_reports = rollout.start([REFUND, NOTIFY], kind, reports)
        rollout.assert_processed(site.send_many("elsewhere", 3, "dispute"), "refund")
        on_default = rollout.start([REFUND, RECORD], kind, default)

        rollout.assert_processed(send_past_rivals(rollout, on_reports, "report", slug="reports"), "refund", "notify")
        rollout.assert_processed(send_past_rivals(rollout, on_default, "default"), "refund", "record")

    def test_a_workers_first_claim_follows_a_change_of_source_in_its_settings(self, site):
        site.configure(ENDPOINTS=SETTINGS["ENDPOINTS"] | {"shop": ENDPOINT | {"source": "store"}})
        site.start_web()
        waiting = site.send_many("evt", 5)
        site.web.kill()

        site.configure()
        site.start_worker()

        site.assert_handled_once(*waiting)


class TestHowLongAReleaseIsLive:
    @both_kinds
    def test_it_ends_with_its_last_worker_and_what_waited_for_it_goes_on(self, site, rollout, kind):
        rollout.start([REFUND], kind)
        first, last = (rollout.start([REFUND, NOTIFY], kind) for _ in range(2))
        assert first.stop() == 0
        rollout.assert_processed(send_past_rivals(rollout, last, "one-left"), "refund", "notify")

        with rollout.busy(last):
            waiting = site.send_many("waiting", 3, "dispute")
            rollout.catch_up()
            last.signal(signal.SIGTERM)
            site.wait_until(lambda: "Stopping" in last.log or "Warm shutdown" in last.log, "the signal to be noticed")
            rollout.catch_up()
        assert last.wait() == 0

        # The lease is an hour long, so it is not what ends the release.
        rollout.assert_processed([*waiting, *site.send_many("after", 3, "dispute")], "refund")

    def test_a_drain_leaves_another_releases_events_alone_and_its_own_release_ends_with_it(self, site, rollout):
        live = rollout.start([REFUND, NOTIFY])
        with rollout.busy(live):
            waiting = site.send_many("waiting", 3, "dispute")
            install(site, [REFUND, on("record", "claim")])
            site.manage("webhooks", "work", "--drain")

        rollout.assert_processed(waiting, "refund", "notify")
        site.send("claim", "claim")
        site.wait_for_status("claim", "ignored")

    @both_kinds
    def test_it_ends_soon_after_its_last_worker_is_killed(self, site, rollout, kind):
        site.configure(**RETRIES, LEASE_TIMEOUT=LEASE)
        rollout.start([REFUND], kind)
        new = rollout.start([REFUND, NOTIFY], kind)
        with rollout.busy(new):
            waiting = site.send_many("waiting", 3, "dispute")
            rollout.catch_up()
            assert not set(waiting) & set(site.effects())

            new.kill()

        waiting += site.send_many("after", 3, "dispute")
        rollout.wait_for_end(*waiting, timeout=2 * LEASE + 10)  # The ten are for a busy machine.
        rollout.assert_processed(waiting, "refund")

    @pytest.mark.parametrize("kind", ["prefork"], indirect=True)
    def test_celery_neither_ends_nor_renews_it_by_replacing_its_children(self, site, rollout, kind):
        site.configure(**RETRIES, LEASE_TIMEOUT=LEASE)
        rollout.start([REFUND, on("record", "claim")], kind, "--max-tasks-per-child=1")
        new = rollout.start([on("repay", "dispute")])

        claims, until = [], time.monotonic() + 2 * LEASE
        while time.monotonic() < until or len(claims) < 2:
            claims += site.send_many(f"claim{len(claims)}-", 1, "claim")
            rollout.assert_processed(claims[-1:], "record")

        assert len(site.query("SELECT DISTINCT pid FROM project_effect")) > 1
        rollout.assert_processed(send_past_rivals(rollout, new, "contested"), "repay")

    @pytest.mark.parametrize("kind", ["work", *POOLS], indirect=True)
    def test_a_long_task_of_the_host_or_a_long_handler_neither_ends_nor_renews_it(self, site, rollout, kind):
        site.configure(**RETRIES, LEASE_TIMEOUT=LEASE)
        rollout.start([REFUND, on("record", "claim")], kind)
        if kind == "work":
            site.send("long", act="hold")
        else:
            with Celery(broker=site.env["CELERY_BROKER_URL"], set_as_current=False) as host:
                host.send_task("long_host_task", ["long"])
        site.wait_for_run("long")
        lapsed_at = time.monotonic() + 2 * LEASE
        new = rollout.start([on("repay", "dispute")])
        claims = site.send_many("claim", 3, "claim")

        assert len(json.loads(site.manage("webhooks", "status", "--json"))["workers"]) == 2
        time.sleep(max(0, lapsed_at - time.monotonic()))
        rollout.catch_up()
        site.stage.release("long")

        rollout.assert_processed(claims, "record")
        rollout.assert_processed(send_past_rivals(rollout, new, "contested"), "repay")

    def test_it_outlasts_an_outage_of_the_database_whichever_worker_is_back_first(self, site, postgres, rollout):
        site.configure(**RETRIES, LEASE_TIMEOUT=LEASE)
        old = rollout.start([REFUND])
        new = rollout.start([REFUND, NOTIFY])
        with rollout.busy(new):
            waiting = site.send_many("waiting", 3, "dispute")
            rollout.catch_up()

            postgres.stop()
            time.sleep(2 * LEASE)
            new.freeze()
            postgres.start()
            site.wait_until(lambda: site.count(OTHER_SESSIONS), "the old worker to connect")
            time.sleep(LEASE / 8)
            new.thaw()

        rollout.assert_processed(waiting, "refund", "notify")
        assert old.running


class TestHandlersThatHaveBegun:
    @pytest.mark.parametrize(
        ("state", "kind"),
        [("retrying", "work"), ("deferred", "work"), ("paused", "work"), ("retrying", "prefork")],
        indirect=["kind"],
    )
    def test_one_that_only_the_old_release_has_finishes_there(self, site, rollout, state, kind):
        old = rollout.start([REFUND, RECORD], kind)
        leave_unfinished(rollout, state)
        # `notify` may be `refund` under another name. As the last to become live, this release gets all new events.
        with rollout.busy(old):
            rollout.start([NOTIFY, RECORD], kind)
            let_finish(site, state)
            rollout.catch_up()

        rollout.wait_for_end("evt")
        assert rollout.effects("evt") == ["record", "refund"]
        if site.status("evt") != "processed":
            rollout.assert_failed("evt", naming=["refund", "notify"])

    def test_an_event_that_still_retries_gets_an_added_handler(self, site, rollout):
        rollout.start([REFUND])
        leave_unfinished(rollout, "retrying")
        new = rollout.start([REFUND, NOTIFY])

        with rollout.busy(new):
            let_finish(site, "retrying")
            rollout.catch_up()

        rollout.assert_processed(["evt"], "refund", "notify")
        assert len(rollout.keys("evt", "refund")) == 1

    @pytest.mark.parametrize(
        ("state", "kind"), [("retrying", "work"), ("paused", "work"), ("paused", "prefork")], indirect=["kind"]
    )
    def test_one_fails_by_name_once_no_live_release_has_it_and_a_rollback_can_replay_it(
        self, site, rollout, state, kind
    ):
        old = rollout.start([REFUND], kind)
        leave_unfinished(rollout, state)
        new = rollout.start([], kind)
        rollout.catch_up()
        assert site.status("evt") != "failed"

        assert old.stop() == 0

        rollout.assert_failed("evt", naming=["refund"])
        assert new.stop() == 0
        install(site, [REFUND])
        let_finish(site, state)
        site.manage("webhooks", "replay", "--status=failed", "--no-input")
        site.start_worker()
        rollout.assert_processed(["evt"], "refund")

    def test_a_removed_one_that_is_resumed_fails_by_name(self, site, rollout):
        old = rollout.start([REFUND])
        leave_unfinished(rollout, "paused")
        assert old.stop() == 0
        install(site, [])
        let_finish(site, "paused")

        site.start_worker()

        rollout.assert_failed("evt", naming=["refund"])

    @pytest.mark.parametrize("state", ["retrying", "deferred_for_long", "paused"])
    def test_a_removed_ones_event_starts_no_new_handler_and_fails_naming_both(self, site, rollout, state):
        old = rollout.start([REFUND])
        leave_unfinished(rollout, state)
        assert old.stop() == 0

        rollout.start([NOTIFY])

        rollout.assert_failed("evt", naming=["refund", "notify"])
        assert rollout.effects("evt") == []

    def test_a_removed_one_that_is_done_also_stops_a_new_handler_but_no_known_one(self, site, rollout):
        old = rollout.start([RECORD, REFUND])
        leave_unfinished(rollout, "retrying")
        assert old.stop() == 0
        let_finish(site, "retrying")

        rollout.start([NOTIFY, REFUND])

        rollout.assert_failed("evt", naming=["record", "notify"])
        assert rollout.effects("evt") == ["record", "refund"]

    def test_a_paused_one_survives_a_gap_between_workers_and_a_release_on_another_queue(self, site, rollout):
        old = rollout.start([REFUND], "work", "--queue=")
        leave_unfinished(rollout, "paused")
        assert old.stop() == 0
        rollout.start([], "work", "--queue=reports")
        rollout.catch_up("reports")

        rollout.start([REFUND], "work", "--queue=")
        let_finish(site, "paused")

        rollout.assert_processed(["evt"], "refund")

    def test_only_a_name_moves_a_handler(self, site, rollout):
        def release(module, name=None):
            return [
                on("kept", "dispute", path=f"{module}.refund", name=name),
                on("forgotten", "claim", path=f"{module}.record", name=None),
            ]

        old = rollout.start(release("shop"))
        for event_id, event_type, label in (("named", "dispute", "kept"), ("unnamed", "claim", "forgotten")):
            site.send(event_id, event_type, acts={label: "fail"})
            site.wait_for_run(f"{event_id}-{label}")
        assert old.stop() == 0
        site.stage.release("named-kept")
        site.stage.release("unnamed-forgotten")

        rollout.start(release("billing", name="shop.refund"))

        rollout.assert_processed(["named"], "kept")
        assert len(rollout.keys("named", "kept")) == 1
        rollout.assert_failed("unnamed", naming=["shop.record", "billing.record"])
        assert rollout.effects("unnamed") == []
