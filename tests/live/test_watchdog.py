"""Leases and timeouts hold when the database makes it hard to look after a running handler."""

import json

import pytest

LEASE = 2
TIMEOUT = 2 * LEASE  # So a rival takes the event first, unless the lease is renewed.
FULL_ACCESS = "IN ROLE pg_read_all_data, pg_write_all_data"


@pytest.fixture
def create_role(site, postgres):
    """Return a function that creates a role, and returns the URL with which it logs in."""
    names = []

    def create_role(name, options):
        admin.execute(f"CREATE ROLE {name} {options}")
        names.append(name)
        return site.database_url.replace("postgres@", f"{name}@")

    with postgres.connect() as admin:
        yield create_role
        for name in names:
            admin.execute(f"DROP ROLE {name}")


def assert_each_timed_out_in_its_first_run(site, *event_ids):
    def runs():
        return [len(site.stage.runs(event_id)) for event_id in event_ids]

    site.wait_until(lambda: not site.unfinished() or max(runs()) > 1, "the timeouts", timeout=5 * TIMEOUT)
    assert runs() == [1] * len(event_ids)
    assert site.errors() == ["HandlerTimeout"] * len(event_ids)


def test_a_row_lock_on_a_waiting_event_stops_neither_renewals_nor_the_timeout(site):
    site.configure(LEASE_TIMEOUT=LEASE, HANDLER_TIMEOUT=TIMEOUT, MAX_ATTEMPTS=1)
    site.start_web()
    site.send("slow", act="hold_the_other_events")
    site.send("waiting")
    site.start_worker()
    site.wait_for_run("slow")

    site.start_worker()

    assert_each_timed_out_in_its_first_run(site, "slow")
    site.assert_handled_once("waiting")


def test_handlers_that_use_up_djangos_pool_stop_neither_renewals_nor_timeouts(site, redis):
    site.configure(LEASE_TIMEOUT=LEASE, HANDLER_TIMEOUT=TIMEOUT, MAX_ATTEMPTS=1)
    site.start_web()
    site.env["DATABASE_KEYS"] = json.dumps({"OPTIONS": {"pool": True}})
    site.start_worker("threads", concurrency=4)
    slow = [f"slow{number}" for number in range(4)]
    for event_id in slow:
        site.send(event_id, act="hold")
        site.wait_for_run(event_id)

    site.start_worker()

    assert_each_timed_out_in_its_first_run(site, *slow)
    site.send("next")
    site.assert_handled_once("next")


def test_a_healthy_slow_handler_finishes_with_no_second_connection_to_be_had(site, create_role):
    site.configure(LEASE_TIMEOUT=LEASE)
    site.start_web()
    site.send("slow", act="linger", linger=2 * LEASE)
    site.env["DATABASE_URL"] = create_role("limited", f"LOGIN CONNECTION LIMIT 1 {FULL_ACCESS}")
    limited = site.start_worker()
    site.wait_for_run("slow")

    site.env["DATABASE_URL"] = site.database_url
    site.start_worker()

    site.assert_handled_once("slow")
    assert site.stage.runs("slow") == [limited.pid]
    assert site.errors() == []


def test_a_frozen_workers_locks_are_freed_under_an_assumed_role(site, create_role):
    site.configure(LEASE_TIMEOUT=LEASE)
    site.start_web()
    create_role("shop", FULL_ACCESS)
    site.env["DATABASE_URL"] = create_role("visitor", "LOGIN NOINHERIT IN ROLE shop")
    site.env["DATABASE_KEYS"] = json.dumps({"OPTIONS": {"assume_role": "shop"}})
    frozen = site.start_worker()
    site.send("evt", act="hold_with_a_lock")
    site.wait_for_run("evt-locked")

    frozen.freeze()
    site.stage.release("evt")
    site.start_worker()

    site.assert_handled_once("evt")
