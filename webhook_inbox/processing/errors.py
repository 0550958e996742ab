"""Failures that the engine finds itself. Staff read their names and messages."""

from webhook_inbox.exceptions import PermanentError


class HandlerTimeout(BaseException):
    """Not an Exception, so that a handler's broad `except` does not swallow it."""


class SwallowedDatabaseError(Exception):
    def __str__(self) -> str:
        return (
            "The handler left its transaction broken, most likely by catching a database error. "
            "To recover from one, wrap the statement in transaction.atomic()."
        )


class UnclosedTransaction(Exception):
    def __str__(self) -> str:
        return "The handler returned while a transaction.atomic() block of its own was still open."


class TransactionEnded(PermanentError):
    def __str__(self) -> str:
        return (
            "The handler ended its transaction with a raw COMMIT or ROLLBACK, so it is not retried. "
            "What it committed has stayed: look at that before you replay. To commit early, use atomic=False."
        )


class WriteOutsideTransaction(Exception):
    def __str__(self) -> str:
        return (
            "The handler tried to write on another connection than that of its transaction, as asyncio.run and "
            "asyncio.to_thread do, where each attempt would write again. Use async_to_sync or sync_to_async."
        )


class EventDeleted(PermanentError):
    def __str__(self) -> str:
        return "The handler deleted or rewrote its own event, so it was rolled back. Erase the event instead."


class EventErased(PermanentError):
    def __str__(self) -> str:
        return (
            "One of the event's handlers erased it before this one was done, so this one cannot run. "
            "Do its work by hand if that is needed, then erase the event again to dismiss this failure."
        )


class WorkerDied(Exception):
    def __str__(self) -> str:
        return "The worker died or stopped responding while it ran this handler."


class ParseError(PermanentError):
    pass


class UnknownHandler(PermanentError):
    """The event holds state of a handler that no live release has."""


class BlockedHandler(UnknownHandler):
    """A handler that is new to an event does not start, since it may be a missing one under a new name."""
