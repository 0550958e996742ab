"""Whether the database can keep the promises."""

import time
from collections.abc import Iterator

from django.conf import settings
from django.db import Error
from django.db.migrations.executor import MigrationExecutor

from webhook_inbox.models import database
from webhook_inbox.operations.doctor.findings import Finding, error, ok, warning
from webhook_inbox.storage import introspection, sql

MOST_DRIFT = 2
# A transaction is old once it passes either of these.
MAX_OPEN_SECONDS = 300
MAX_LATER_TRANSACTIONS = 100_000

_HOLDERS = {
    "session": (
        "The session with pid {id} (application {name!r}) has held a transaction or snapshot open",
        "Let it finish, or end it with SELECT pg_terminate_backend({id}). If it is a replica's, end the long query "
        "there. Setting idle_in_transaction_session_timeout ends forgotten transactions.",
    ),
    "prepared": (
        "The prepared transaction {id!r} in the database {name!r} has been waiting",
        "Finish it in that database with COMMIT PREPARED or ROLLBACK PREPARED.",
    ),
    "slot": (
        "The replication slot {id!r} has held a snapshot",
        "End the long query on its replica, or drop an unused slot with SELECT pg_drop_replication_slot('{id}').",
    ),
}


def connection() -> Finding:
    try:
        sql.now()
    except Error as fault:
        cause = str(fault).partition("\n")[0]
        return error("database", f"It cannot be used: {cause}", f"Check DATABASES[{database.alias()!r}].")
    if sql.is_postgresql() and introspection.setting("transaction_read_only") == "on":
        return error("database", "It is read-only.", f"Point DATABASES[{database.alias()!r}] at the primary.")
    return ok("database", f"{database.connection().display_name} answers on the alias {database.alias()!r}.")


def migrations() -> Finding:
    executor = MigrationExecutor(database.connection())
    if executor.migration_plan(executor.loader.graph.leaf_nodes("webhook_inbox")):
        return error("migrations", "Some are not applied.", f"Run `manage.py migrate --database {database.alias()}`.")
    return ok("migrations", "All are applied.")


def durability() -> Iterator[Finding]:
    loss = "so a crash can lose events that were acknowledged."
    if sql.is_postgresql():
        for name in ("fsync", "synchronous_commit"):
            if introspection.setting(name) == "off":
                yield error("durability", f"{name} is off, {loss}", f"Set {name} to on.")
    elif introspection.setting("synchronous") < 2:
        yield warning("durability", f"PRAGMA synchronous is below FULL, {loss}", "Set it to FULL in init_command.")


def clock() -> Iterator[Finding]:
    before = time.time()
    theirs = sql.now()
    if (drift := max(before - theirs, theirs - time.time())) > MOST_DRIFT:
        message = f"This host is {drift:.0f} s {'ahead of' if before > theirs else 'behind'} the database."
        yield warning("clock", message, "Run NTP on both. Signed timestamps and retries go by this host's clock.")


def old_transactions() -> Iterator[Finding]:
    """The text of a session's query is never read, since it may hold a secret or a payload."""
    if not sql.is_postgresql():
        return
    for kind, id, name, seconds, later in introspection.vacuum_holders(MAX_OPEN_SECONDS, MAX_LATER_TRANSACTIONS):
        subject, fix = (text.format(id=id, name=name) for text in _HOLDERS[kind])
        age = f"{later:,} transactions" if seconds is None else f"{seconds:,.0f} s and {later:,} transactions"
        cost = "Until it ends, vacuum cannot remove the old versions of events, and each claim gets slower."
        yield warning("transactions", f"{subject} for {age}. {cost}", fix)


def other_databases() -> Iterator[Finding]:
    for alias, entry in settings.DATABASES.items():
        if alias != database.alias() and entry and not entry.get("TEST", {}).get("MIRROR"):
            yield warning(
                "databases",
                f"A handler's writes to {alias!r} do not commit with its done mark, so they can happen twice.",
                "Keep the inbox beside the handlers' data, or guard those writes with event.idempotency_key.",
            )
