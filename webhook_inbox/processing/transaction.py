"""The transaction that a handler shares with its done mark, and the guards that keep its writes inside it."""

import re
import traceback
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from typing import Any

from django.db import DatabaseError, Error, connections, transaction
from django.db.backends.base.base import BaseDatabaseWrapper
from django.db.backends.signals import connection_created
from django.dispatch import receiver
from django.test import TestCase

from webhook_inbox.models import database
from webhook_inbox.processing.errors import (
    SwallowedDatabaseError,
    TransactionEnded,
    UnclosedTransaction,
    WriteOutsideTransaction,
)
from webhook_inbox.storage import sessions, sql

Hook = Callable[[], object]

_WRITES = re.compile(
    r"(\s|/\*.*?\*/|--.*?\n)*(?:WITH\b.*?\b(?<!FOR )(?<!KEY ))?"
    r"(INSERT|UPDATE|DELETE|MERGE|REPLACE(?= INTO)|TRUNCATE|COPY|CALL|DO|CREATE|ALTER|DROP)\b",
    re.IGNORECASE | re.DOTALL,
)


# These end the transaction and begin another, so the driver sees no change.
_CHAINS = re.compile(
    r"\b(COMMIT|ROLLBACK|END|ABORT)(\s+\w+)??(\s+AND\s+CHAIN|\s*;\s*(BEGIN|START\s+TRANSACTION))\b", re.I
)


class Guard:
    """Sees each statement of one atomic run, to notice at once if it has left the transaction."""

    def __init__(self, connection: BaseDatabaseWrapper) -> None:
        self.connection: BaseDatabaseWrapper | None = connection  # None once the run is over.
        self.breach: Exception | None = None  # Kept, in case the handler swallows it.
        self._has_begun = False  # psycopg sends its BEGIN with the first statement.
        self._cursors: list[Any] = []

    def __call__(self, execute: Callable[..., Any], statement: Any, params: Any, many: bool, context: Any) -> Any:
        self.check()
        if not self._has_begun and context["connection"].vendor == "sqlite":
            self._has_begun = True
            sql.take_write_lock()  # Only now, so that a handler that first calls a service blocks no request.
        result = execute(statement, params, many, context)
        self._has_begun = True
        if getattr(cursor := context["cursor"].cursor, "name", None):
            self._cursors.append(cursor)
        if not params and _CHAINS.search(str(statement)):
            self.breach = TransactionEnded()
        self.check()
        return result

    def check(self) -> None:
        if self._has_begun and self.connection and sessions.is_in_transaction(self.connection) is False:
            self.breach = self.breach or TransactionEnded()
        if self.breach:
            raise self.breach

    def close(self) -> None:
        """Close a half-read `.iterator()` now. Left to the garbage collector, it would abort a later transaction."""
        self.connection = None
        while self._cursors:
            with suppress(Exception):
                self._cursors.pop().close()


_guard: ContextVar[Guard | None] = ContextVar("guard", default=None)


@receiver(connection_created)
def _watch_for_stray_writes(connection: BaseDatabaseWrapper, **_: Any) -> None:
    if _refuse_stray_writes not in connection.execute_wrappers:
        connection.execute_wrappers.insert(0, _refuse_stray_writes)  # First, since an open `execute_wrapper` pops one.


def _refuse_stray_writes(execute: Callable[..., Any], statement: Any, params: Any, many: bool, context: Any) -> Any:
    """`asyncio.run` and `asyncio.to_thread` take a handler's context to another thread, but not its connection."""
    own, used = (guard := _guard.get()) and guard.connection, context["connection"]
    if guard and own and used is not own and used.alias == own.alias and _WRITES.match(str(statement)):
        guard.breach = guard.breach or WriteOutsideTransaction()
        raise guard.breach
    return execute(statement, params, many, context)


@contextmanager
def guarded(connection: BaseDatabaseWrapper) -> Iterator[None]:
    """Run the host's code inside an open transaction, and raise unless that is still whole afterwards."""
    depth, guard = _depth(connection), Guard(connection)
    outer = _guard.set(guard)
    try:
        with connection.execute_wrapper(guard):
            yield
        guard.check()
        if _depth(connection) > depth:
            raise UnclosedTransaction
        if transaction.get_rollback(connection.alias) or sessions.is_in_transaction(connection) is None:
            raise SwallowedDatabaseError
    except BaseException as error:
        if isinstance(error, Exception) and not isinstance(error, Error):  # SQLite rolls back by itself on some.
            with suppress(Exception):
                guard.check()
        guard.close()
        _leave_blocks(connection, depth, error)
        if guard.breach and guard.breach is not error and not isinstance(error, KeyboardInterrupt):
            raise guard.breach from error
        raise
    finally:
        guard.close()
        _guard.reset(outer)


class _Committed(Exception):
    pass


@contextmanager
def atomic(connection: BaseDatabaseWrapper, hooks: list[Hook]) -> Iterator[None]:
    """Commit the block, and add its commit hooks to the list instead of running them.

    Django would let one that fails skip the later ones, and look like a failed commit.
    """

    def skip_the_others() -> None:
        if captured:
            raise _Committed

    alias, savepoint = connection.alias, None
    with suppress(_Committed), transaction.atomic(using=alias):
        if connection.savepoint_ids:  # As in a test, whose transaction never commits.
            savepoint = connection.savepoint_ids[-1]
        else:
            transaction.on_commit(skip_the_others, using=alias)
        with TestCase.captureOnCommitCallbacks(using=alias) as captured:
            yield
        if savepoint:
            connection.check_constraints()
    hooks += captured
    if savepoint and captured:
        sessions.forget_hooks_of(savepoint)


@contextmanager
def unguarded(connection: BaseDatabaseWrapper, hooks: list[Hook]) -> Iterator[None]:
    """Run the host's code with no transaction. Inside a test's, keep its writes unless it has broken that."""
    failure, is_nested = None, not transaction.get_autocommit(connection.alias)
    with ExitStack() as stack:
        if is_nested:
            stack.enter_context(atomic(connection, hooks))
        depth = _depth(connection)
        try:
            yield
            if _depth(connection) > depth:
                raise UnclosedTransaction
        except BaseException as error:
            if _leave_blocks(connection, depth, error) or isinstance(error, DatabaseError | KeyboardInterrupt):
                raise
            failure = error
    if failure:
        raise failure


@contextmanager
def hooks_of_other_databases(hooks: list[Hook]) -> Iterator[None]:
    """In a test, the other databases have transactions that never commit either."""
    with ExitStack() as stack:
        others = [each.alias for each in open_transactions() if each.alias != database.alias()]
        captures = [stack.enter_context(TestCase.captureOnCommitCallbacks(using=alias)) for alias in others]
        yield
    hooks += [hook for captured in captures for hook in captured]


def open_transactions() -> dict[BaseDatabaseWrapper, int]:
    return {each: depth for each in connections.all(initialized_only=True) if (depth := _depth(each))}


def mend_connections(outer: dict[BaseDatabaseWrapper, int], error: BaseException) -> None:
    """Make every connection fit for the next run, in whatever state the host's code has left it."""
    for connection in connections.all(initialized_only=True):
        try:
            _leave_blocks(connection, outer.get(connection, 0), error)
            if connection.connection is not None and connection not in outer:
                transaction.rollback(connection.alias)
                transaction.set_autocommit(connection.settings_dict["AUTOCOMMIT"], connection.alias)
                if not connection.is_usable():
                    connection.close()
        except Exception:  # It is dead, or a timeout has struck in the middle of Django's bookkeeping.
            with suppress(Exception):
                connection.close()
            if _depth(connection):
                del connections[connection.alias]


def _depth(connection: BaseDatabaseWrapper) -> int:
    return connection.in_atomic_block + len(connection.savepoint_ids)


def _leave_blocks(connection: BaseDatabaseWrapper, depth: int, error: BaseException) -> bool:
    """Roll back the `atomic` blocks that were left open past this depth, and say whether there were any."""
    if _depth(connection) <= depth:
        return False
    for each in filter(None, (error, error.__cause__)):
        traceback.clear_frames(each.__traceback__)  # Ends a generator that waits inside one now, not in another run.
    for _ in range(_depth(connection) - depth):
        transaction.atomic(using=connection.alias).__exit__(type(error), error, None)
    return True
