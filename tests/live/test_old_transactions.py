"""Doctor names whatever keeps vacuum from the queue, also to a role that may not see other sessions' details."""

import json
import struct
import time

import psycopg
import pytest

from tests.live.deployment import Deployment
from tests.servers import Postgres, wait_until
from webhook_inbox.operations.doctor.storage import MAX_LATER_TRANSACTIONS

DOCTOR = """
import json
from webhook_inbox.operations.doctor import examine
print(json.dumps([f"{each.level}: {each.message} {each.fix}" for each in examine() if each.check == "transactions"]))
"""


def findings(site):
    return json.loads(site.manage("shell", "--no-imports", "--command", DOCTOR))


def hold_back_as_a_replica(site, postgres, admin):
    """Report a snapshot through a slot, as `hot_standby_feedback` does, and go away."""
    admin.execute("SELECT pg_create_physical_replication_slot('standby', true)")
    xid, lsn = admin.execute("SELECT pg_current_xact_id()::text::int, pg_current_wal_flush_lsn()::text").fetchone()
    with psycopg.connect(postgres.url(), replication="true", autocommit=True) as replica:
        replica.pgconn.exec_(f"START_REPLICATION SLOT standby {lsn}".encode())
        replica.pgconn.put_copy_data(struct.pack("!cqIIII", b"h", int(time.time()), xid, 0, 0, 0))
        replica.pgconn.flush()
        wait_until(lambda: site.count("pg_replication_slots WHERE xmin IS NOT NULL"), "the slot to hold a snapshot")
        replica.close()


@pytest.fixture
def postgres():
    with Postgres(fsync="off", max_prepared_transactions=1) as postgres:
        yield postgres


def test_sessions_prepared_transactions_and_slots_are_named_once_they_are_old(postgres, tmp_path):
    with postgres.connect() as admin:
        admin.execute("CREATE ROLE shop LOGIN")
        admin.execute("CREATE DATABASE site OWNER shop")
    with Deployment(tmp_path, postgres.url("site").replace("postgres@", "shop@")) as site:
        site.migrate()
        admin, report, reader = (site.enter_context(postgres.connect("site")) for _ in range(3))
        writer, stranger = (site.enter_context(postgres.connect()) for _ in range(2))
        report.execute("SET application_name = 'report'; BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 'hunter2'")
        writer.execute("BEGIN; SELECT pg_current_xact_id()")
        admin.execute("BEGIN; SELECT pg_current_xact_id(); PREPARE TRANSACTION 'transfer'")
        hold_back_as_a_replica(site, postgres, admin)
        # These two hold nothing back: one has no snapshot, and the other's is of another database.
        reader.execute("BEGIN; SELECT 1")
        stranger.execute("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1")
        assert [each.partition(":")[0] for each in findings(site)] == ["ok"]

        use_an_id = "PERFORM pg_current_xact_id(); COMMIT;"
        admin.execute(f"DO $$ BEGIN FOR n IN 1..{MAX_LATER_TRANSACTIONS} LOOP {use_an_id} END LOOP; END $$")

        found = findings(site)
        names = [f"pid {report.info.backend_pid} (application 'report')", f"pid {writer.info.backend_pid} "]
        for name in [*names, "prepared transaction 'transfer'", "pg_drop_replication_slot('standby')"]:
            assert sum(name in each for each in found) == 1, found
        assert [each.partition(":")[0] for each in found] == ["warning"] * 4
        assert "hunter2" not in str(found)
