"""Live through the history on one database, and write the files that `record` lists. This runs under the release."""

import json
import logging
import os
import re
import subprocess
import sys
from pathlib import Path

import time_machine
from django.core.management import call_command
from django.db import connection, transaction
from django.test import override_settings

from tests.servers import require
from tests.upgrade.history import History
from tests.upgrade.project import SETTINGS, WRITTEN_AT, finish, post


@override_settings(WEBHOOK_INBOX=SETTINGS)
def main():
    folder = Path(sys.argv[1])
    logging.disable()
    call_command("migrate", "webhook_inbox", verbosity=0)
    with time_machine.travel(WRITTEN_AT, tick=False) as clock:
        history = History(clock)
        history.happen()
        (folder / f"{connection.vendor}.sql").write_text(without_paths(dump()))
        add_to(folder / "requests.json", {"sent": history.sent, "unsent": history.unsent})
        if connection.vendor == "postgresql":
            (folder / "inserts.sql").write_text("".join(f"{statement};\n" for statement in inserts(history)))

        handlers = history.handlers
        handlers.troubles.clear()
        handlers.runs.clear()
        clock.shift(3600)
        statuses = finish()
        add_to(folder / "outcomes.json", {connection.vendor: {"runs": sorted(handlers.runs), "statuses": statuses}})


def dump():
    if connection.vendor == "sqlite":
        return "".join(f"{line}\n" for line in connection.connection.iterdump())
    text = subprocess.check_output(
        [require("pg_dump"), "--inserts", "--no-owner", os.environ["DATABASE_URL"]], text=True
    )
    # Comments are bulk, only psql knows the commands with a backslash, and the settings vary by version.
    return re.sub(r"^(--.*|\\\w+ .*|SET \w+ = .*;|)\n", "", text, flags=re.MULTILINE)


def without_paths(text):
    """Keep the checkout's folder, which tracebacks name, out of the dump."""
    return text.replace(os.getcwd(), "/srv/shop")


def inserts(history):
    """Return what a web process executes to store one event, a batch, and each kind of rejection."""
    statements = []

    def note(execute, sql, params, many, context):
        if "INSERT INTO" in sql:
            statements.append(" ".join(connection.ops.compose_sql(sql, params).split()))
        return execute(sql, params, many, context)

    batch = [{"id": f"late-{number}", "resource_type": "payments", "action": "paid"} for number in (1, 2)]
    requests = [
        history.event("late"),
        history.signed("gocardless", batch),
        history.signed("shop", '{"late": true}'),
        history.signed("shop", {"event_id": "forged"}, secret="a-wrong-secret"),
    ]
    with transaction.atomic(), connection.execute_wrapper(note):
        for request in requests:
            post(request)
        transaction.set_rollback(True)
    return statements


def add_to(path, entries):
    """Both databases add to one file, and must agree on what they share."""
    entries = json.loads(json.dumps(entries))
    known = json.loads(path.read_text()) if path.exists() else {}
    assert all(known.get(key, value) == value for key, value in entries.items())
    path.write_text(json.dumps(known | entries, indent=1) + "\n")
