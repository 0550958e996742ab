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
    r"(?>\s|/\*.*?\*/|--[^\n]*)*+(WITH\b.*\b(INSERT\s+INTO|UPDATE\s+\S+\s+SET|DELETE\s+FROM|MERGE\s+INTO)"
    r"|INSERT|UPDATE|DELETE|MERGE|REPLACE|TRUNCATE|CALL|DO|CREATE|ALTER|DROP)\b",
    re.IGNORECASE | re.DOTALL,
)


class Guard:
    """Sees each statement of one atomic run, to notice at once if it has left the transaction."""

    def __init__(self, connection: BaseDatabaseWrapper) -> None:
        self.connection = connection
        self.breach: Exception | None = None  # Kept, in case the handler swallows it.
        self.has_succeeded = False  # Until then, and for good after a failure, its other threads may not write.
        self._has_begun = False  # psycopg sends its BEGIN with the first statement.
        self._cursors: list[Any] = []

    def __call__(self, execute: Callable[..., Any], statement: Any, params: Any, many: bool, context: Any) -> Any:
        self.check()
        if not self._has_begun and self.connection.vendor == "sqlite":
            self._has_begun = True
            sql.take_write_lock()  # Only now, so that a handler that first calls a service blocks no request.
        # A script, or COMMIT AND CHAIN, can end the transaction and begin another, which the driver does not show.
        text = str(statement).rstrip("; \n")
        began = sessions.start_of_transaction(self.connection) if ";" in text or text[-5:].upper() == "CHAIN" else None
        result = execute(statement, params, many, context)
        self._has_begun = True
        if getattr(cursor := context["cursor"].cursor, "name", None):
            self._cursors.append(cursor)
        self.check()
        if began and began != sessions.start_of_transaction(self.connection):
            self.breach = TransactionEnded()
            raise self.breach
        return result

    def check(self) -> None:
        if self._has_begun and sessions.is_in_transaction(self.connection) is False:
            self.breach = self.breach or TransactionEnded()
        if self.breach:
            raise self.breach

    def close_cursors(self) -> None:
        """Close a half-read `.iterator()` now. Left to the garbage collector, it would abort a later transaction."""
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
    guard, used = _guard.get(), context["connection"]
    is_stray = (
        guard and not guard.has_succeeded and used is not guard.connection and used.alias == guard.connection.alias
    )
    if guard and is_stray and _WRITES.match(str(statement)):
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
        guard.has_succeeded = True
    except BaseException as error:
        # SQLite rolls back by itself on some of its errors.
        if isinstance(error, Exception) and not (isinstance(error, Error) and connection.vendor == "sqlite"):
            with suppress(Exception):
                guard.check()
        guard.close_cursors()
        _leave_blocks(connection, depth, error)
        if guard.breach and guard.breach is not error and not isinstance(error, KeyboardInterrupt):
            raise guard.breach from error
        raise
    finally:
        guard.close_cursors()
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
def unguarded(connection: BaseDatabaseWrapper, hooks: list[Hook], *, is_handler: bool) -> Iterator[None]:
    """Run the host's code with no transaction. Inside a test's, keep a handler's writes unless it has broken that."""
    failure = None
    captured: list[Hook] = []
    with ExitStack() as stack:
        if (is_nested := connection.in_atomic_block) and is_handler:
            stack.enter_context(atomic(connection, hooks))
        elif is_nested:
            captured = stack.enter_context(TestCase.captureOnCommitCallbacks(using=connection.alias))
        depth = _depth(connection)
        try:
            yield
            if _depth(connection) > depth or (not is_nested and sessions.is_in_transaction(connection)):
                raise UnclosedTransaction
            if not (is_nested or transaction.get_autocommit(connection.alias)):
                transaction.set_autocommit(True, connection.alias)  # Or none of the worker's writes would commit.
        except BaseException as error:
            if _leave_blocks(connection, depth, error) or isinstance(error, DatabaseError | KeyboardInterrupt):
                raise
            failure = error
    hooks += captured
    if failure is not None:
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


def end_generators(error: BaseException) -> None:
    """End those that a failed run's frames keep alive, such as one that waits inside a block or holds a cursor.

    The garbage collector would do so during some later query, where closing a cursor deadlocks psycopg.
    """
    errors = [error]
    for each in errors:
        traceback.clear_frames(each.__traceback__)
        errors += [one for one in (each.__cause__, each.__context__) if one is not None and one not in errors]


def _depth(connection: BaseDatabaseWrapper) -> int:
    return connection.in_atomic_block + len(connection.savepoint_ids)


def _leave_blocks(connection: BaseDatabaseWrapper, depth: int, error: BaseException) -> bool:
    """Roll back the `atomic` blocks that were left open past this depth, and say whether there were any."""
    if _depth(connection) <= depth:
        return False
    end_generators(error)
    for _ in range(_depth(connection) - depth):
        transaction.atomic(using=connection.alias).__exit__(type(error), error, None)
    return True
