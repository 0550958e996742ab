"""The database session in which a handler runs: naming it, asking about it, and ending it from outside."""

import os
import socket
import threading
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime
from typing import Any

from django.db import connections, transaction
from django.db.backends.base.base import BaseDatabaseWrapper

from webhook_inbox.models import database
from webhook_inbox.storage import introspection, sql
from webhook_inbox.telemetry.logs import log_fault

_IS_OPEN = {0: False, 1: True, 2: True}  # By libpq's transaction status, in psycopg and psycopg2 alike.


class Label:
    """The name by which a rescuer finds the session of a worker that has frozen with a claim."""

    def __init__(self, token: int) -> None:
        self._name = _label(token)
        self._session: Any = None  # The driver's connection that was last asked.
        self._former: str | None = None  # Its own name, while it has ours.

    def put_on(self, connection: BaseDatabaseWrapper) -> None:
        """Call this before a transaction. A session that is ours alone needs it only once, which saves a round trip."""
        if connection.vendor == "postgresql" and (self._session is None or self._session is not connection.connection):
            connection.ensure_connection()
            self._session = connection.connection
            # A pooler gives itself away by a made-up process id. There, and in Django's pool, from which others may
            # get the session, the name lasts only for this statement.
            [(former, _, is_direct)] = sql.fetch(
                "SELECT current_setting('application_name'), "
                "set_config('application_name', %(name)s, pg_backend_pid() <> %(pid)s), pg_backend_pid() = %(pid)s",
                {"name": self._name, "pid": 0 if database.is_pooled(connection) else self._session.info.backend_pid},
            )
            self._former = former if is_direct else None

    def put_on_transaction(self) -> None:
        if self._session and self._former is None:
            sql.execute(f"SET LOCAL application_name = '{self._name}'")

    def take_off(self) -> None:
        if self._former is not None and self._session is database.connection().connection:
            sql.fetch("SELECT set_config('application_name', %s, false)", [self._former])
        self._session = self._former = None


def is_in_transaction(connection: BaseDatabaseWrapper) -> bool | None:
    """Ask the driver, which needs no query. None means that the transaction or the connection is broken."""
    if (session := connection.connection) is None:
        return None
    if connection.vendor == "sqlite":
        return bool(session.in_transaction)
    return _IS_OPEN.get(session.info.transaction_status)


def start_of_transaction(connection: BaseDatabaseWrapper) -> datetime | None:
    """Return what tells this transaction from a later one, unless it is broken. SQLite takes no scripts."""
    if connection.vendor != "postgresql" or is_in_transaction(connection) is None:
        return None
    began: datetime = sql.fetch("SELECT transaction_timestamp()")[0][0]
    return began


def forget_hooks_of(savepoint: str) -> None:
    """Drop the commit hooks of a savepoint that was released. Django drops them only on a rollback to its name."""
    sql.execute(f"SAVEPOINT {database.connection().ops.quote_name(savepoint)}")
    transaction.savepoint_rollback(savepoint, database.alias())


def sees_later_commits() -> bool:
    """Say whether a statement of this transaction sees what others have committed since it began."""
    return not sql.is_postgresql() or introspection.setting("transaction_isolation") == "read committed"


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
        session = connection.connection
        if connection.vendor == "sqlite":
            session.interrupt()
        elif hasattr(session, "cancel_safe"):
            session.cancel_safe(timeout=0.5)  # It needs a new connection, which may get no answer.
        else:
            session.cancel()


def cut_off(connection: BaseDatabaseWrapper) -> None:
    """End the session of a thread that cannot be stopped, which rolls its transaction back and frees its locks."""
    cancel_query(connection)
    with suppress(Exception):
        if connection.vendor == "postgresql":
            with socket.socket(fileno=os.dup(connection.connection.fileno())) as wire:
                wire.shutdown(socket.SHUT_RDWR)
        if connection.vendor == "sqlite" or database.is_pooled(connection):  # A pool must get its slot back.
            connection.connection.close()  # Or a pool would take it for sound, and hand it out again.
            connection.inc_thread_sharing()
            connection.close()


def in_background(function: Callable[[], object], trouble: str) -> threading.Thread:
    """Call it in a new thread, and log this trouble if it fails.

    Its connection is not from the host's pool, which the handlers may have used up.
    """

    def call() -> None:
        connection = connections[database.alias()]
        options = {name: value for name, value in connection.settings_dict["OPTIONS"].items() if name != "pool"}
        connection.settings_dict = {**connection.settings_dict, "OPTIONS": options}
        try:
            function()
        except Exception as error:
            log_fault(trouble, error)
        finally:
            connection.close()

    thread = threading.Thread(target=call, name="webhook-inbox-helper", daemon=True)
    thread.start()
    return thread


def _label(token: int) -> str:
    return f"webhook_inbox claim {token:d}"
