"""Handlers that no interruption can stop, and pools that could not even try."""

from importlib.util import find_spec

import psutil
import pytest

from tests.live.deployment import WORKERS

SOON = 15  # Seconds. Generous for a busy machine, and far less than a lease.


@pytest.fixture(autouse=True)
def impatient(site):
    site.configure(HANDLER_TIMEOUT=0.5, MAX_ATTEMPTS=1)


def wait_for_failure(site, event_id, seconds=SOON):
    site.wait_until(lambda: site.status(event_id) == "failed", f"{event_id} to fail", timeout=seconds)


def run_an_event_that_needs_the_lock(site):
    site.wait_until(lambda: not site.count("pg_locks WHERE locktype = 'advisory'"), "the lock to be free", timeout=SOON)
    site.send("next", act="take_the_lock")
    site.wait_for_status("next", "processed")


def has_ended(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.mark.parametrize("kind", [kind for kind in WORKERS if kind != "threads"], indirect=True)
def test_a_process_with_a_stuck_handler_records_the_timeout_and_makes_way(site, kind):
    site.start_web()
    site.start_worker(kind, supervised=kind != "prefork")  # Prefork replaces its own children.
    site.send("stuck", act="stick_in_a_loop")
    pid = site.wait_for_run("stuck")

    wait_for_failure(site, "stuck")
    site.wait_until(lambda: has_ended(pid), "the process to end", timeout=SOON)

    run_an_event_that_needs_the_lock(site)
    site.assert_handled_once("next")
    assert site.errors() == ["HandlerTimeout"]


@pytest.mark.parametrize("act", ["stick_in_recv", "stick_in_a_loop"])
def test_a_stuck_thread_is_replaced_and_cannot_commit_when_it_returns(site, redis, act):
    site.start_web()
    worker = site.start_worker("threads")
    site.send("stuck", act=act)
    site.wait_for_run("stuck")

    wait_for_failure(site, "stuck")
    run_an_event_that_needs_the_lock(site)

    site.stage.release("stuck")
    site.wait_for_run("stuck-returned")
    site.send("last")
    site.assert_handled_once("next", "last")
    assert site.status("stuck") == "failed"
    assert site.errors() == ["HandlerTimeout"]
    assert worker.running


def test_retries_that_get_stuck_too_neither_use_up_the_threads_nor_prevent_a_shutdown(site, redis):
    site.configure(HANDLER_TIMEOUT=0.5, MAX_ATTEMPTS=2)
    site.start_web()
    worker = site.start_worker("threads")
    site.send("stuck", act="stick_in_recv")

    wait_for_failure(site, "stuck", 2 * SOON)

    run_an_event_that_needs_the_lock(site)
    site.assert_handled_once("next")
    assert site.errors() == ["HandlerTimeout"] * 2
    assert worker.stop() == 0


def test_a_child_whose_handler_keeps_the_gil_is_ended(site, redis):
    site.start_web()
    site.start_worker("prefork")
    site.send("stuck", act="stick_with_the_gil")
    pid = site.wait_for_run("stuck")

    site.wait_until(lambda: has_ended(pid), "the process to end", timeout=2 * SOON)

    run_an_event_that_needs_the_lock(site)
    assert site.effects() == ["next"]


@pytest.fixture(params=["gevent", "eventlet"])
def green_pool(request, redis):
    if not find_spec(request.param):
        pytest.skip(f"{request.param} is not installed")
    return request.param


def test_a_pool_that_cannot_keep_a_timeout_is_refused(site, green_pool):
    with pytest.raises(RuntimeError, match=r"exited with [1-9]") as refusal:
        site.start_worker(green_pool)

    # Celery's banner names the pool too, and so may the paths in a traceback.
    lines = [line for line in str(refusal.value).splitlines() if "concurrency:" not in line and ".py" not in line]
    assert any(green_pool in line for line in lines)


def test_such_a_pool_may_serve_the_hosts_other_queues(site, green_pool):
    worker = site.start_worker(green_pool, "--queues=exports")

    site.send_task("host_task", queue="exports")

    site.wait_until(site.effects, "the host's task")
    assert site.listed_workers() == []
    assert worker.running
