"""Costs that must not grow with a backlog or with the number of workers, as PostgreSQL's statistics count them.

The backlogs are small, to be quick. Under a held snapshot only steep growth shows at that size. For large ones:

FULL_SIZE=1 pytest tests/live/test_costs.py -s
"""

import os
import time
from collections import Counter
from contextlib import contextmanager

import psycopg
import pytest

from tests.live.deployment import ENDPOINT, SETTINGS
from tests.live.rollout import Rollout, install, on

IS_FULL_SIZE = os.environ.get("FULL_SIZE") == "1"
BACKLOG = 200_000 if IS_FULL_SIZE else 4000
ONE_OBJECT = 5000 if IS_FULL_SIZE else 1000
UNDER_A_SNAPSHOT = (20_000, 200_000) if IS_FULL_SIZE else (2000, 10_000)
MAX_ROWS_IN_A_STATEMENT = 2500
LEASE = 2  # What workers do now and then, they do at least once in a lease.
PATIENCE = 3600 if IS_FULL_SIZE else 30

RELEASE = [on("refund", "dispute", batch=True), on("record", "claim")]

OF_THE_INBOX = r"WHERE relname LIKE 'webhook\_inbox\_%'"
COUNTERS = {
    "updates": "n_tup_upd FROM pg_stat_user_tables",
    "rows_scanned": "seq_tup_read FROM pg_stat_user_tables",
    "index_entries": "idx_tup_read FROM pg_stat_user_indexes",
    "blocks": "heap_blks_hit + heap_blks_read + idx_blks_hit + idx_blks_read FROM pg_statio_user_tables",
}


@pytest.fixture
def site(site):
    install(site, RELEASE)
    # Autovacuum's work would be counted too, and would come at any time.
    for table in tables(site):
        execute(site, f"ALTER TABLE {table} SET (autovacuum_enabled = false)")
    return site


def tables(site):
    return [name for (name,) in site.query(f"SELECT relname FROM pg_stat_user_tables {OF_THE_INBOX}")]


def execute(site, statement):
    with psycopg.connect(site.database_url, autocommit=True) as connection:
        connection.execute(statement)


def pile_up(site, slug, count, event_type, *options, prefix="evt"):
    site.manage("pile_up", slug, str(count), f"--type={event_type}", f"--prefix={prefix}", *options)
    execute(site, "ANALYZE")
    return [f"{prefix}{number}" for number in range(count)]


def drain(site):
    site.manage("webhooks", "work", "--drain")


def start_workers(site, count):
    listed = Rollout(site).workers
    known, workers = listed(), [site.start_worker() for _ in range(count)]
    site.wait_until(lambda: len(listed() - known) == count, "the workers to be live")
    return workers


def wait_for_effects(site, count):
    """Watch the host's table, so that the test's own queries add nothing to the inbox's statistics."""
    site.wait_until(lambda: site.count("project_effect") >= count, f"{count} effects", timeout=PATIENCE)


@contextmanager
def counting(site):
    """Yield a Counter that holds, after the block, what the inbox's tables have cost. Its processes must have ended."""

    def read():
        # A session has reported all its work by the time it is gone.
        others = "datname = current_database() AND pid <> pg_backend_pid() AND application_name <> 'report'"
        site.wait_until(lambda: not site.count(f"pg_stat_activity WHERE {others}"), "the sessions to end")
        return {
            name: sum(value or 0 for (value,) in site.query(f"SELECT {counter} {OF_THE_INBOX}"))
            for name, counter in COUNTERS.items()
        }

    costs = Counter()
    costs.subtract(read())
    yield costs
    costs.update(read())


def time_out_large_statements(site):
    """Set a `statement_timeout`, which a change of many rows exceeds however fast the machine is."""
    execute(
        site,
        f"""
        ALTER DATABASE site SET statement_timeout = '2s';
        CREATE FUNCTION stall() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
            PERFORM pg_sleep(60) FROM changed HAVING count(*) > {MAX_ROWS_IN_A_STATEMENT};
            RETURN NULL;
        END $$
        """,
    )
    for table in tables(site):
        for change in ("UPDATE", "DELETE"):
            trigger = f"stall_{change} AFTER {change} ON {table} REFERENCING OLD TABLE AS changed"
            execute(site, f"CREATE TRIGGER {trigger} EXECUTE FUNCTION stall()")


def hold_behind_a_deferred_event(site, count):
    """Store events of one ordered object, whose first event waits for an hour."""
    site.start_web()
    site.send("first", "claim", slug="ordered", data={"id": "order"}, acts={"record": "defer_for_an_hour"})
    site.web.stop()
    return pile_up(site, "ordered", count, "dispute", "--object=order", prefix="behind")


class TestUnderAStatementTimeout:
    def test_a_resumed_handler_gets_all_its_events_and_one_that_stays_paused_gets_none(self, site):
        for name in ("refund", "record"):
            site.manage("webhooks", "pause", f"--handler={name}")
        pile_up(site, "shop", 10, "claim", prefix="still-paused")
        held = pile_up(site, "shop", BACKLOG, "dispute")
        drain(site)
        assert site.effects() == []
        time_out_large_statements(site)

        site.manage("webhooks", "resume", "--handler=refund")
        worker = site.start_worker()

        wait_for_effects(site, BACKLOG)
        assert worker.stop() == 0
        assert Counter(site.effects()) == Counter(held)
        assert Counter(site.statuses().values()) == {"processed": BACKLOG, "received": 10}
        assert "statement timeout" not in worker.log

    def test_an_endpoint_that_is_no_longer_ordered_lets_all_its_held_events_go(self, site):
        site.configure(LEASE_TIMEOUT=LEASE)
        held = hold_behind_a_deferred_event(site, BACKLOG)
        drain(site)
        assert site.effects() == []
        time_out_large_statements(site)

        site.configure(ENDPOINTS=SETTINGS["ENDPOINTS"] | {"ordered": ENDPOINT}, LEASE_TIMEOUT=LEASE)
        worker = site.start_worker()

        wait_for_effects(site, BACKLOG)
        assert worker.stop() == 0
        assert Counter(site.effects()) == Counter(held)
        assert "statement timeout" not in worker.log


def test_four_workers_update_the_rows_of_an_ordered_object_little_more_often_than_one(site):
    expected, updates = [], {}
    for count in (1, 4):
        site.manage("webhooks", "pause", "ordered")
        expected += pile_up(site, "ordered", ONE_OBJECT, "claim", f"--object=order{count}", prefix=f"of{count}-")
        with counting(site) as costs:
            workers = start_workers(site, count)
            site.manage("webhooks", "resume", "ordered")
            wait_for_effects(site, len(expected))
            assert [worker.stop() for worker in workers] == [0] * count
        updates[count] = costs["updates"] / ONE_OBJECT

    print(f"Row updates for each event, by the number of workers: {updates}")
    assert site.effects() == expected
    assert 1 <= updates[4] <= 1.5 * updates[1]


def test_idle_workers_do_not_read_through_the_held_events(site):
    site.configure(LEASE_TIMEOUT=LEASE)
    site.manage("webhooks", "pause", "--handler=refund")
    pile_up(site, "shop", BACKLOG, "dispute", prefix="paused")
    hold_behind_a_deferred_event(site, BACKLOG)
    drain(site)
    execute(site, "VACUUM ANALYZE")

    with counting(site) as costs:
        workers = start_workers(site, 2)
        time.sleep(LEASE)
        assert [worker.stop() for worker in workers] == [0, 0]

    rows = costs["rows_scanned"] + costs["index_entries"]
    print(f"Rows and index entries read beside {2 * BACKLOG} held events: {rows}")
    assert site.unfinished() == 2 * BACKLOG + 1
    assert 0 < rows < BACKLOG


def test_while_a_snapshot_is_held_an_event_costs_no_more_blocks_in_a_long_backlog_than_in_a_short_one(site):
    site.configure(SWEEP_INTERVAL=3600)  # Or a slower machine would count more sweeps.
    expected, blocks = [], []
    backlogs = dict(zip(("shop", "busy"), UNDER_A_SNAPSHOT, strict=True))
    # Both are stored first, so that the indexes are as deep for one as for the other.
    for slug, count in backlogs.items():
        site.manage("webhooks", "pause", slug)
        expected += pile_up(site, slug, count, "dispute", prefix=slug)
    for slug, count in backlogs.items():
        site.manage("webhooks", "resume", slug)
        execute(site, "VACUUM")
        # As with a long report or a dump, no version of a row that changes from now on can be removed.
        with psycopg.connect(site.database_url, application_name="report") as report:
            report.isolation_level = psycopg.IsolationLevel.REPEATABLE_READ
            report.execute("SELECT 1")
            with counting(site) as costs:
                drain(site)
        blocks.append(costs["blocks"] / count)

    print(f"Blocks for each event in backlogs of {UNDER_A_SNAPSHOT}: {blocks}")
    assert Counter(site.effects()) == Counter(expected)
    margin = 1.1 if IS_FULL_SIZE else 1.25  # A small index gains a level on the way.
    assert 0 < blocks[1] <= margin * blocks[0]
