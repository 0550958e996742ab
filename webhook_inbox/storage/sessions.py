"""The database session in which a handler runs: naming it, asking about it, and ending it from outside."""

import os
import socket
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from django.db import connections, transaction
from django.db.backends.base.base import BaseDatabaseWrapper

from webhook_inbox.models import database
from webhook_inbox.storage import sql

_IS_OPEN = {0: False, 1: True, 2: True}  # By libpq's transaction status, in psycopg and psycopg2 alike.


def label_transaction(token: int) -> None:
    """By this label a rescuer finds the transaction of a frozen worker. It lasts exactly as long as the transaction."""
    sql.execute(f"SET LOCAL application_name = '{_label(token)}'")


def state_of(connection: BaseDatabaseWrapper) -> tuple[bool | None, str | None]:
    """Return whether a transaction is open (None if it is broken) and the session's label, without a query."""
    if connection.vendor == "sqlite":
        return connection.connection.in_transaction, None
    info = connection.connection.info
    return _IS_OPEN.get(info.transaction_status), info.parameter_status("application_name")


def forget_hooks_of(savepoint: str) -> None:
    """Drop the commit hooks of a savepoint that was released. Django drops them only on a rollback to its name."""
    sql.execute(f"SAVEPOINT {database.connection().ops.quote_name(savepoint)}")
    transaction.savepoint_rollback(savepoint, database.alias())


def sees_later_commits() -> bool:
    """Say whether a statement of this transaction sees what others have committed since it began."""
    return not sql.is_postgresql() or sql.fetch("SHOW transaction_isolation")[0][0] == "read committed"


def end_transactions_of(token: int) -> None:
    if sql.is_postgresql():
        with sql.short_transaction():
            sql.execute("SET LOCAL ROLE NONE")  # Under `assume_role`, only the role that logged in may do this.
            sql.fetch(
                "SELECT pg_terminate_backend(pid, 1000) FROM pg_stat_activity "
                "WHERE application_name = %s AND pg_has_role(usesysid, 'USAGE') AND pid <> pg_backend_pid()",
                [_label(token)],
            )


def cancel_query(connection: BaseDatabaseWrapper) -> None:
    """Stop the statement that another thread is waiting for, if there is one."""
    with suppress(Exception):  # The connection may be closed or broken already.
        connection.connection.interrupt() if connection.vendor == "sqlite" else connection.connection.cancel()


def cut_off(connection: BaseDatabaseWrapper) -> None:
    """End the session of a thread that cannot be stopped, which rolls its transaction back and frees its locks."""
    cancel_query(connection)
    with suppress(Exception):
        if connection.vendor == "postgresql":
            with socket.socket(fileno=os.dup(connection.connection.fileno())) as wire:
                wire.shutdown(socket.SHUT_RDWR)
        if connection.vendor == "sqlite" or database.is_pooled(connection):  # A pool must get its slot back.
            connection.inc_thread_sharing()
            connection.close()


@contextmanager
def own_connection() -> Iterator[None]:
    """Give this thread a connection that is not from the host's pool, which the handlers may have used up."""
    connection = connections[database.alias()]
    options = {name: value for name, value in connection.settings_dict["OPTIONS"].items() if name != "pool"}
    connection.settings_dict = {**connection.settings_dict, "OPTIONS": options}
    try:
        yield
    finally:
        connection.close()


def _label(token: int) -> str:
    return f"webhook_inbox claim {token:d}"
