"""Databases that are not reached plainly: through PgBouncer, or as a second alias behind a router."""

import json

import pytest

from tests.live import sender
from tests.servers import PgBouncer, wait_until


@pytest.fixture
def pgbouncer(site, postgres):
    pgbouncer = site.start(PgBouncer(postgres))
    site.env["DATABASE_URL"] = pgbouncer.url("site")


@pytest.fixture
def router(site, postgres):
    site.env["MAIN_DATABASE_URL"] = postgres.create_database("main")


@pytest.mark.parametrize("setup", ["pgbouncer", "router"])
def test_events_are_retried_rescued_and_handled_once(site, redis, setup, request):
    request.getfixturevalue(setup)
    site.configure(LEASE_TIMEOUT=2, MAX_ATTEMPTS=1000)
    site.start_web()
    doomed = site.start_worker()
    site.send("rescued", act="hold")
    site.wait_for_run("rescued")
    doomed.kill()
    site.stage.release("rescued")

    site.start_worker()
    site.start_worker("prefork", concurrency=2)
    site.send("retried", act="fail")
    orders = site.send_many("order", 50, "order")
    steps = site.send_many("step", 20, "step", slug="ordered", data={"id": "order"})
    site.wait_for_run("retried", 2)
    site.stage.release("retried")

    # An order has three handlers, and a fourth for the event that it emits.
    site.assert_handled_once("rescued", "retried", *steps, *orders * 4)


def test_no_setting_or_lock_leaks_to_pgbouncers_other_clients(site, postgres):
    pgbouncer = site.start(PgBouncer(postgres, pool_size=1))
    site.database_url = site.env["DATABASE_URL"] = pgbouncer.url("site")
    session_settings = "SELECT name, setting FROM pg_settings WHERE source = 'session' AND name <> 'application_name'"
    site.start_web()
    sent = site.send_many("step", 5, "step", slug="ordered", data={"id": "order"})

    site.manage("webhooks", "work", "--drain")

    site.assert_handled_once(*sent)
    # Django itself sets the time zone, which PgBouncer tracks for each client.
    assert {name for name, _ in site.query(session_settings)} <= {"TimeZone", "client_encoding"}
    assert site.query("SELECT objid FROM pg_locks WHERE locktype = 'advisory'") == []


@pytest.mark.parametrize(("keys", "kept"), [({"CONN_MAX_AGE": 600}, 1), ({"OPTIONS": {"pool": True}}, 4)])
def test_connections_that_a_failover_left_read_only_cost_no_event(site, postgres, keys, kept):
    site.env["DATABASE_KEYS"] = json.dumps(keys)
    with postgres.connect() as admin:
        admin.execute("ALTER DATABASE site SET default_transaction_read_only = on")
        site.start_web("gunicorn", "--threads=1")
        assert sender.post(site.web.port, b"{}", "unknown").status == 404
        connected = "SELECT 1 FROM pg_stat_activity WHERE datname = 'site' AND state = 'idle'"
        wait_until(lambda: admin.execute(connected).rowcount == kept, "the web server to connect")
        admin.execute("ALTER DATABASE site RESET default_transaction_read_only")

    site.send_many("after", 6)


@pytest.mark.parametrize("is_pooled", [False, True])
def test_statements_are_prepared_only_on_a_direct_connection(site, postgres, is_pooled):
    site.manage("pile_up", "shop", "2000", "--type=unheard")
    if is_pooled:
        site.env["DATABASE_URL"] = site.start(PgBouncer(postgres, pool_size=1)).url("site")
    script = """
from django.db import connection
from webhook_inbox.models import WebhookEndpoint

endpoint, cursor = WebhookEndpoint.objects.get(slug="shop"), connection.cursor()
for number in range(30):
    endpoint.ingest({"event_id": str(number)})
    if number == 20:
        cursor.execute("DISCARD ALL")
cursor.execute("SELECT count(*) > 0 FROM pg_prepared_statements")
print("prepared:", cursor.fetchone()[0])
"""

    assert f"prepared: {not is_pooled}" in site.manage("shell", "-c", script)
    assert site.count("webhook_inbox_inboxevent") == 2030
