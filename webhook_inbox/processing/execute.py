"""Calling a handler: the event that it is given, and what it can ask of that event."""

import asyncio
import copy
import inspect
import threading
import uuid
from collections.abc import Awaitable, Callable, Mapping, Sequence
from concurrent.futures import Future
from contextlib import nullcontext
from functools import cached_property
from operator import attrgetter
from typing import Any, Self

from asgiref.sync import async_to_sync, sync_to_async

from webhook_inbox.exceptions import PermanentError
from webhook_inbox.models import InboxEvent, WebhookEndpoint, database
from webhook_inbox.processing import waking
from webhook_inbox.processing.blanks import is_blank
from webhook_inbox.processing.errors import ParseError
from webhook_inbox.processing.plan import DONE, SKIPPED, ClaimedEvent
from webhook_inbox.processing.registry import Handler
from webhook_inbox.processing.staleness import Staleness
from webhook_inbox.providers import Event, formats
from webhook_inbox.storage import erasing, outcomes, store
from webhook_inbox.storage.claims import EventRow
from webhook_inbox.telemetry.logs import run_logger
from webhook_inbox.text import digest

_EVENT_FIELDS = frozenset(EventRow._fields)
_ENDPOINT_FIELDS = [each.attname for each in WebhookEndpoint._meta.concrete_fields]
_values_of_endpoint = attrgetter(*_ENDPOINT_FIELDS)


class Call:
    """One call of a handler, on one event or on a list."""

    def __init__(self, handler: Handler, claimed: Sequence[ClaimedEvent]) -> None:
        self.handler = handler
        self.claimed = claimed
        self.erasures = erasing.Erasures(
            own={each.event.id for each in claimed},
            still_needed={each.event.id for each in claimed if each.progress.pending[1:] and not each.has_moved_eraser},
        )
        self.is_running = False
        self._thread_id = threading.get_ident()
        self._tasks: list[asyncio.Task[None]] = []  # A loop keeps only weak references to its tasks.

    @cached_property
    def _staleness(self) -> Staleness:
        return Staleness(self.handler, [each.event for each in self.claimed])

    def execute(self) -> str:
        """Run the handler on fresh copies of the events, and return the mark that it has earned."""
        handler, first = self.handler, self.claimed[0]
        events = self._copies()
        self.is_running = True
        try:
            if handler.parse is not None:
                events[0].parsed = _parse(handler, events[0])
            if handler.once_per is not None:
                if is_blank(key := handler.once_per(events[0])):
                    raise PermanentError(
                        "once_per returned an empty key, which would make different events count as one."
                    )
                is_first = outcomes.take_once_key(digest(handler.name, first.event.endpoint_id, str(key))[:32])
                if not is_first and handler.name not in first.progress.forced:
                    return SKIPPED
            result = handler.function(events if handler.size else events[0])
            # Asked of the result, since a plain decorator can hide that a function is async.
            if result is not None and inspect.isawaitable(result):
                async_to_sync(_within)(handler.seconds, result)
            if self.erasures.refused:  # And the handler has swallowed that.
                raise erasing.ErasedTooEarly
            return DONE
        finally:
            self.is_running = False
            self.erasures.still_needed.clear()

    def is_stale(self, event: EventRow, endpoint: WebhookEndpoint) -> bool:
        if self.handler.atomic and self.is_running and threading.get_ident() != self._thread_id:
            raise RuntimeError("Ask is_stale in the handler itself. In another thread it cannot lock the object.")
        return self._staleness.of(event, endpoint)

    def on_own_thread[T](self, function: Callable[..., T], *arguments: Any) -> T:
        """Call it where the transaction is. An async handler's loop has another thread, and a property cannot await."""
        if threading.get_ident() == self._thread_id or not _is_in_a_loop():
            return function(*arguments)
        outcome: Future[T] = Future()

        def call() -> None:
            try:
                outcome.set_result(function(*arguments))
            except BaseException as error:
                outcome.set_exception(error)

        # Started eagerly, the task hands the call over before this thread blocks its loop.
        self._tasks.append(asyncio.create_task(sync_to_async(call)(), eager_start=True))
        return outcome.result(self.handler.seconds)  # After a timeout, no thread is left to take it.

    def _copies(self) -> list[InboxEvent]:
        alias, events = database.alias(), []
        endpoints: dict[int, WebhookEndpoint] = {}
        for each in self.claimed:
            if (endpoint := endpoints.get(each.event.endpoint_id)) is None:
                endpoint = WebhookEndpoint.from_db(alias, _ENDPOINT_FIELDS, _values_of_endpoint(each.endpoint))
                endpoint.metadata = copy.deepcopy(endpoint.metadata) if endpoint.metadata else {}
                endpoint.options = copy.deepcopy(endpoint.options) if endpoint.options else {}
                endpoints[each.event.endpoint_id] = endpoint
            event = InboxEvent.from_db(alias, _EVENT_FIELDS, each.event)
            event.endpoint, event.headers, event._run = endpoint, formats.load_json(each.event.headers), Run(self, each)
            event.done, event.forced = dict(each.progress.done) or None, dict(each.progress.forced) or None
            events.append(event)
        return events


class Run:
    """One handler's run on one event. Copies of the event share it, and a pickled one keeps only its key."""

    __slots__ = ("_call", "_emitted", "_endpoint", "_event", "_progress")

    def __init__(self, call: Call, claimed: ClaimedEvent) -> None:
        self._call, self._event, self._progress, self._emitted = call, claimed.event, claimed.progress, 0
        self._endpoint = claimed.endpoint

    def __deepcopy__(self, memo: object) -> Self:
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return PickledRun, (self.idempotency_key(),)

    def idempotency_key(self) -> str:
        name = self._call.handler.name
        key_name = job.key_name if (job := self._progress.jobs.get(name)) else ""
        key = digest(self._event.id, self._event.event_id, key_name or name, self._progress.forced.get(name, 0))
        return str(uuid.UUID(key[:32]))

    def is_stale(self) -> bool:
        return self._call.on_own_thread(self._call.is_stale, self._event, self._endpoint)

    def emit(self, event_type: str, payload: Any) -> None:
        if not isinstance(event_type, str) or not event_type:
            raise ValueError("An emitted event needs a type.")
        body = formats.encode(payload, formats.JSON)
        self._emitted += 1
        # The same on each attempt, so that a handler without a transaction does not emit twice.
        event_id = digest(self.idempotency_key(), self._emitted, event_type, body.decode())[:32]
        self._call.on_own_thread(self._store, Event(id=event_id, type=event_type, body=body, scope="outbox"))

    def _store(self, emitted: Event) -> None:
        call, parent = self._call, self._event
        arrival = store.Arrival(request_id=parent.request_id, traceparent=parent.traceparent, emitted_by=parent.id)
        # An erasure rolls back the transaction that holds the done mark, and with it this event. Any other emit, as of
        # a handler with `atomic=False` or of a commit hook, needs a lock to stay ahead of the erasure or behind it.
        is_with_mark = call.handler.atomic and call.is_running and database.connection().in_atomic_block
        with nullcontext() if is_with_mark else database.atomic():
            # What is emitted may quote the payload, which only the call that erased it can be trusted to leave out.
            if parent.id in call.erasures.erased or outcomes.is_intact(parent.id, lock=not is_with_mark):
                waking.announce_on_commit(self._endpoint, store.store(self._endpoint, [emitted], arrival).new_ids)
            else:
                message = "%s: an emitted event was dropped, since event #%s has been erased."
                run_logger.warning(message, call.handler.name, parent.id)


class PickledRun:
    def __init__(self, key: str) -> None:
        self._key = key

    def idempotency_key(self) -> str:
        return self._key

    def is_stale(self, *_: object) -> bool:
        raise RuntimeError("An event that was pickled has left its handler, so it has neither is_stale nor emit().")

    emit = is_stale


def _is_in_a_loop() -> bool:
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return False
    return True


async def _within(seconds: float, awaitable: Awaitable[object]) -> None:
    """The ORM's async methods come back to the worker's thread, and so to its transaction."""
    async with asyncio.timeout(seconds):
        await awaitable


def _parse(handler: Handler, event: InboxEvent) -> Any:
    parser: Any = handler.parse
    if isinstance(parser, Mapping):
        parsers = {"" if version is None else str(version): each for version, each in parser.items()}
        if event.schema_version not in parsers:
            known = ", ".join(map(repr, parsers))
            raise ParseError(f"There is no parser for schema version {event.schema_version!r}, only for {known}.")
        parser = parsers[event.schema_version]
    try:
        return parser(event.payload)
    except Exception as error:
        raise ParseError(f"The payload was not parsed. {type(error).__name__}: {error}") from error
