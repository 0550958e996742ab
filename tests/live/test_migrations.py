"""`migrate` on a busy PostgreSQL."""

import sys

import psycopg
import pytest

from tests.live import sender
from tests.servers import Process, wait_until

EVENT_TABLES = "webhook_inbox_message, webhook_inbox_inboxevent"


@pytest.fixture
def released(site):
    site.manage("migrate", "webhook_inbox", "0001")
    return site


def start_migrating(site):
    return site.start(Process([sys.executable, "-m", "django", "migrate"], site.env))


def waiting_in(site, statement):
    mine = f"datname = current_database() AND wait_event_type = 'Lock' AND query LIKE '{statement}%'"
    return wait_until(lambda: site.query(f"SELECT pid FROM pg_stat_activity WHERE {mine}"), statement)[0][0]


def assert_writable(site):
    with psycopg.connect(site.database_url, options="-c lock_timeout=20s") as connection:
        connection.execute(f"LOCK TABLE {EVENT_TABLES} IN ROW EXCLUSIVE MODE")


def test_requests_do_not_queue_behind_a_migration_that_waits_for_a_handler(released):
    with psycopg.connect(released.database_url) as handler:
        handler.execute("UPDATE webhook_inbox_inboxevent SET step = step")
        migrate = start_migrating(released)
        waiting_in(released, "LOCK TABLE")

        assert_writable(released)
        assert migrate.running

    assert migrate.wait() == 0


def test_an_index_is_built_beside_requests_and_an_interrupted_build_is_begun_again(released):
    released.manage("migrate", "webhook_inbox", "0003")
    with psycopg.connect(released.database_url) as handler:
        handler.execute("UPDATE webhook_inbox_inboxevent SET step = step")
        migrate = start_migrating(released)
        pid = waiting_in(released, "CREATE INDEX CONCURRENTLY")

        assert_writable(released)
        released.query(f"SELECT pg_terminate_backend({pid})")
        assert migrate.wait() != 0
    assert released.count("pg_index WHERE NOT indisvalid") == 1

    released.migrate()

    assert released.count("pg_index WHERE NOT indisvalid") == 0
    assert released.count("pg_indexes WHERE indexname LIKE 'webhook\\_inbox\\_%\\_order'") == 2


def test_going_back_keeps_the_deliveries_that_share_a_body(site):
    site.start_web()
    for delivery in ("D-1", "D-2"):
        assert sender.post(site.web.port, b"{}", headers=sender.sign(b"{}") | {"X-Delivery-Id": delivery}).status == 400

    site.manage("migrate", "webhook_inbox", "0001")

    assert site.count("webhook_inbox_rejection WHERE authentic") == 2


def test_on_sqlite_a_migration_whose_indexes_were_built_but_not_recorded_runs_again(sqlite_site):
    sqlite_site.manage("migrate", "webhook_inbox", "0004")
    sqlite_site.manage("migrate", "webhook_inbox", "0003", "--fake")

    assert "0004_order_indexes... OK" in sqlite_site.manage("migrate")
