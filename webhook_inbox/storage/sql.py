"""What the other modules here share. Every statement goes through Django's cursors, so whatever wraps them sees it."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from math import ceil
from typing import Any
from weakref import WeakKeyDictionary

from django.db.backends.utils import CursorWrapper
from django.db.models import Model, QuerySet
from django.db.models.expressions import RawSQL

from webhook_inbox.conf import config
from webhook_inbox.models import Lease, database
from webhook_inbox.text import digest

STEP = 1000  # A change of many events takes this many in one transaction.

Row = tuple[Any, ...]
Parameters = Sequence[Any] | Mapping[str, Any] | None

# A pooler, which gives itself away by a made-up process id, may send the next statement to another server. And a plan
# that was made for a tiny table would go on reading all of it.
_MAY_PREPARE = "SELECT pg_backend_pid() = %s AND pg_relation_size('webhook_inbox_inboxevent') > 250000"
_uses: WeakKeyDictionary[Any, int | None] = WeakKeyDictionary()  # Of each connection, or None once it may prepare.


def fetch(sql: str, parameters: Parameters = None) -> list[Row]:
    with database.connection().cursor() as cursor:
        cursor.execute(sql, parameters)
        return list(cursor.fetchall())


def execute(sql: str, parameters: Parameters = None) -> int:
    """Return the number of rows that the statement changed."""
    with database.connection().cursor() as cursor:
        cursor.execute(sql, parameters)
        return int(cursor.rowcount)


@contextmanager
def hot_cursor() -> Iterator[CursorWrapper]:
    """Yield a cursor of Django's for the statements that each event pays for: to store, load and mark it.

    With psycopg 3, bodies travel as bytes and apart from the statement, which also keeps them out of the server's log.
    The statement is prepared where that is safe. The connection's own settings are back afterwards.
    """
    connection: Any = database.connection()
    if not connection.in_atomic_block:
        connection.cursor().close()  # This connects, or reconnects after a failed health check.
    if not hasattr(session := connection.connection, "prepare_threshold"):
        with connection.cursor() as cursor:
            yield cursor
        return
    own = session.cursor_factory, session.prepare_threshold
    try:
        session.prepare_threshold = 0 if _may_prepare(session) else own[1]
        session.cursor_factory = connection.Database.Cursor
        with connection.cursor() as cursor:
            cursor.cursor.format = connection.Database.pq.Format.BINARY
            yield cursor
    finally:
        session.cursor_factory, session.prepare_threshold = own


def _may_prepare(session: Any) -> bool:
    if (uses := _uses.get(session, 0)) is None:
        return True
    is_time_to_ask = uses % 100 == 10  # A connection that serves one request is not worth it.
    _uses[session] = None if is_time_to_ask and fetch(_MAY_PREPARE, [session.info.backend_pid])[0][0] else uses + 1
    return False


def is_postgresql() -> bool:
    return database.connection().vendor == "postgresql"


def among(ids: Iterable[int]) -> RawSQL:
    """Return the ids as one parameter, for an `in` lookup. Databases take only so many, and each costs time."""
    listed = json.dumps(list(ids))
    if is_postgresql():
        return RawSQL("SELECT unnest(%s::bigint[])", ["{" + listed[1:-1] + "}"])
    return RawSQL("SELECT value FROM json_each(%s)", [listed])


def id_list(ids: Iterable[int]) -> str:
    """Return SQL to put inside `IN (...)`."""
    listed = ",".join(f"{pk:d}" for pk in ids)
    # With a subquery, the planner expects few rows and takes the primary key, even on stale statistics.
    return f"SELECT unnest('{{{listed}}}'::bigint[])" if is_postgresql() else listed


def unlocked[M: Model](rows: QuerySet[M]) -> QuerySet[M]:
    """Lock the rows as they are read, and skip those that another transaction has locked."""
    return rows.select_for_update(skip_locked=True, no_key=is_postgresql())


def lock_ids(rows: QuerySet[Any], most: int | None = None) -> RawSQL:
    """Lock now those of the rows that are free, and return their ids for an `in` lookup."""
    return among(unlocked(rows).values_list("pk", flat=True)[:most])


def clock() -> str:
    """Return SQL for Unix time by the database's clock, the only one that workers on different hosts share."""
    return "date_part('epoch', statement_timestamp())" if is_postgresql() else "(julianday('now') - 2440587.5) * 86400"


def now() -> float:
    return float(fetch(f"SELECT {clock()}")[0][0])


@contextmanager
def short_transaction() -> Iterator[None]:
    """Open a transaction for the inbox's own statements, in which no code of the host runs."""
    is_outermost = not database.connection().in_atomic_block
    with database.atomic():
        if not is_postgresql():
            take_write_lock()
        elif is_outermost:  # Otherwise the settings would last for the rest of the caller's transaction.
            # A queue changes faster than its statistics, which would have the planner sort a whole backlog to take
            # its first rows. The timeout frees the locks of a process that freezes.
            execute(f"""
                SET LOCAL transaction_isolation = 'read committed';
                SET LOCAL enable_seqscan = off; SET LOCAL enable_bitmapscan = off; SET LOCAL enable_sort = off;
                SET LOCAL jit = off;
                SET LOCAL idle_in_transaction_session_timeout = '{ceil(min(config().LEASE_TIMEOUT, 86400))}s'
            """)
        yield


def take_write_lock() -> None:
    """On SQLite, a transaction that has read fails at once if it must wait to write. One that writes first can wait."""
    if database.connection().vendor == "sqlite":
        execute(f"DELETE FROM {Lease._meta.db_table} WHERE false")


def lock(*names: str) -> None:
    """Wait until no other transaction holds a lock of these names, and hold them until this one ends."""
    if not is_postgresql():
        take_write_lock()
        return
    keys = sorted({int(digest(name)[:15], 16) for name in names})  # In one order, so that rivals cannot deadlock.
    fetch("SELECT pg_advisory_xact_lock(key) FROM unnest(%s::bigint[]) AS key", [keys])
