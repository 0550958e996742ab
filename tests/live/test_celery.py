"""Celery as people configure it."""

from datetime import UTC, datetime, timedelta

import pytest
from redis import Redis as RedisClient

from tests.live.deployment import ENDPOINT
from tests.servers import Redis
from webhook_inbox.processing.waking import MAX_QUEUE_LENGTH

NO_SWEEP = 3600
A_WHOLE_TURN = 1.05  # Seconds. A task that has taken this long gives way to the next.


def start_silent_web(site):
    """Start a web server that sends no wake-up."""
    site.configure(USE_CELERY=False)
    site.start_web()
    site.configure()


@pytest.mark.parametrize("join", [";".join, list], ids=["text", "list"])
def test_events_run_while_the_first_broker_is_dead(site, join):
    dead, live = site.enter_context(Redis()), site.enter_context(Redis())
    dead.kill()
    site.configure_django(CELERY_BROKER_URL=join([dead.url(), live.url()]))
    site.start_web()
    site.start_worker("solo")

    site.send("evt")

    site.assert_handled_once("evt")


def test_wake_ups_follow_the_workers_when_the_first_broker_dies(site):
    first, second = site.enter_context(Redis()), site.enter_context(Redis())
    site.configure_django(CELERY_BROKER_URL=f"{first.url()};{second.url()}")
    site.configure(SWEEP_INTERVAL=NO_SWEEP)
    site.start_web()
    site.start_worker("prefork", supervised=True)
    site.send("before")
    site.assert_handled_once("before")

    first.kill()
    site.send("after")

    site.assert_handled_once("before", "after")


@pytest.mark.parametrize(
    "limits",
    [
        {"CELERY_TASK_SOFT_TIME_LIMIT": 0.5},
        {"CELERY_TASK_TIME_LIMIT": 0.5},
        {"CELERY_TASK_ANNOTATIONS": {"*": {"soft_time_limit": 0.5, "time_limit": 0.75}}},
    ],
    ids=["soft", "hard", "annotations"],
)
def test_the_hosts_time_limits_cut_no_handler_short(site, redis, limits):
    site.configure_django(**limits)
    site.configure(MAX_ATTEMPTS=1)
    site.start_web()
    worker = site.start_worker("prefork")

    site.send("slow", seconds=1)

    site.wait_until(lambda: not site.unfinished() or "time limit" in worker.log, "the handler to end")
    assert "time limit" not in worker.log
    site.assert_handled_once("slow")


def test_children_that_live_for_one_task_still_prune(site, redis):
    site.configure(ENDPOINTS={"busy": {**ENDPOINT, "keep_payloads_days": 1}})
    site.manage("pile_up", "busy", "2500", "--failed")
    site.query(
        "UPDATE webhook_inbox_inboxevent SET status = 'processed', received_at = now() - interval '2 days' RETURNING 1"
    )

    site.start_worker("prefork", "--max-tasks-per-child=1")

    site.wait_until(lambda: not site.count("webhook_inbox_inboxevent WHERE cleared <> 'pruned'"), "the pruning")


def test_children_that_live_for_one_task_still_take_the_endpoints_in_turn(site, redis):
    start_silent_web(site)
    for slug in ("shop", "busy"):
        site.send_many(slug, 3, slug=slug, seconds=A_WHOLE_TURN)
    site.configure(SWEEP_INTERVAL=NO_SWEEP)  # So each child must wake the next.

    site.start_worker("prefork", "--max-tasks-per-child=1")

    site.wait_until(lambda: {"shop0", "busy0"} <= set(site.effects()), "a turn for each endpoint")
    assert {"shop0", "busy0"} <= set(site.effects()[:3])


def test_a_clock_that_steps_back_does_not_stall_the_worker(site, redis):
    start_silent_web(site)
    site.start_worker("solo")
    site.send("before")
    site.assert_handled_once("before")
    site.send_task("set_the_clock_back")
    site.wait_for_run("set_the_clock_back")

    # Wake-ups from before the step may still be on their way, and find the first of these.
    sent = ["before"]
    for event_id in ("first", "second", "third"):
        site.send(event_id)
        sent.append(event_id)
        site.assert_handled_once(*sent)


def test_a_wake_up_from_a_machine_whose_clock_is_behind_is_answered(site, redis):
    start_silent_web(site)
    site.configure(SWEEP_INTERVAL=NO_SWEEP)
    worker = site.start_worker("solo")
    site.wait_until(lambda: "succeeded" in worker.log, "the first turn to end")
    site.send("evt")

    site.send_task("webhook_inbox.work", "celery", (datetime.now(UTC) - timedelta(hours=1)).timestamp())

    site.assert_handled_once("evt")


def test_wake_ups_do_not_pile_up_in_the_queues_of_a_busy_worker(site, redis):
    site.start_web()
    site.configure(SWEEP_INTERVAL=0.05)
    sent = site.send_many("slow", 4, seconds=A_WHOLE_TURN)
    worker = site.start_worker("prefork", "--queues=celery,exports", "--prefetch-multiplier=1")
    lengths = []

    def has_finished():
        lengths.extend(broker.llen(queue) for queue in ("celery", "exports"))
        return not site.unfinished()

    with RedisClient.from_url(redis.url()) as broker:
        site.wait_until(has_finished, "the backlog")

    site.assert_handled_once(*sent)
    # Each process may add one after another has counted them, and a turn that has more to do adds its own.
    assert max(lengths) <= MAX_QUEUE_LENGTH + 3
    assert not any(word in worker.log for word in ("Discarding", "revoked", "ERROR"))


def test_a_queue_that_is_always_long_with_the_hosts_tasks_does_not_starve_the_inbox(site, redis):
    site.send_task("endless_chain", copies=20)
    site.start_web()
    site.start_worker("prefork")

    site.send("first")
    site.assert_handled_once("first")
    site.send("second")
    site.assert_handled_once("first", "second")


@pytest.mark.parametrize(
    ("kind", "busy_with"),
    [("work", "evt"), ("prefork", "evt"), ("prefork", "held_task"), ("solo", "held_task")],
    indirect=["kind"],
)
def test_a_busy_worker_is_still_listed(site, kind, busy_with):
    lease = 1
    site.configure(LEASE_TIMEOUT=lease)
    site.start_worker(kind)
    if busy_with == "evt":
        site.start_web()
        site.send("evt", act="hold")
    else:
        site.send_task("held_task")
    site.wait_for_run(busy_with)
    # By then, a worker that had last been seen before it became busy would count as gone.
    later = datetime.now(UTC) + timedelta(seconds=1.5 * lease)

    def was_seen_later():
        return any(datetime.fromisoformat(worker["seen_at"]) > later for worker in site.listed_workers())

    site.wait_until(was_seen_later, "the worker to be seen again")
