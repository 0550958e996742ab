"""Calling a handler: the event that it is given, and what it can ask of that event."""

import asyncio
import copy
import inspect
import uuid
from collections.abc import Awaitable, Callable, Collection, Mapping
from contextlib import nullcontext
from contextvars import ContextVar
from functools import cached_property
from typing import Any, NamedTuple, TypeVar

from asgiref.sync import AsyncToSync, async_to_sync
from django.conf import settings
from django.db.backends.base.base import BaseDatabaseWrapper
from django.db.models import F
from django.db.models.base import ModelState

from webhook_inbox.exceptions import PermanentError
from webhook_inbox.models import InboxEvent, WebhookEndpoint, database
from webhook_inbox.models.event import Cleared
from webhook_inbox.models.sql import Statement
from webhook_inbox.processing import waking
from webhook_inbox.processing.blanks import is_blank
from webhook_inbox.processing.errors import ClaimLost, ParseError
from webhook_inbox.processing.handlers import Handler
from webhook_inbox.processing.jobs import Job
from webhook_inbox.processing.progress import DONE, SKIPPED
from webhook_inbox.processing.staleness import Staleness
from webhook_inbox.providers import Event, formats
from webhook_inbox.storage import store
from webhook_inbox.telemetry.logs import run_logger
from webhook_inbox.text import digest

A = TypeVar("A")
T = TypeVar("T")

_TAKE_KEY = Statement("INSERT INTO webhook_inbox_oncekey VALUES (%(digest)s) ON CONFLICT DO NOTHING RETURNING 1")


class Call(NamedTuple):
    """One call of a handler, as an erasure that is made from inside it needs to know it."""

    jobs: list[Job]
    erased: set[int]  # Those of its events that the call has erased itself.


current_call: ContextVar[Call | None] = ContextVar("current_call", default=None)


class Endpoints:
    """The endpoints of a claim, read together when a handler first asks for one."""

    def __init__(self, ids: Collection[int]) -> None:
        self._ids = ids

    @cached_property
    def _by_id(self) -> dict[int, WebhookEndpoint]:
        return WebhookEndpoint.objects.in_bulk(list(self._ids))

    def copy_of(self, pk: int) -> WebhookEndpoint:
        endpoint = copy.copy(self._by_id[pk])
        endpoint.metadata, endpoint.options = copy.deepcopy(endpoint.metadata), copy.deepcopy(endpoint.options)
        return endpoint


class Run(dict[str, Any]):
    """One handler's run on one event.

    It is also the event's cache of related objects, which is how `event.endpoint` costs no query for each event.
    """

    __slots__ = ("_call", "_emitted", "_endpoints", "_handler", "_job", "_staleness")

    def __init__(self, job: Job, handler: Handler, endpoints: Endpoints, staleness: Staleness, call: Call) -> None:
        self._job, self._handler, self._endpoints, self._staleness = job, handler, endpoints, staleness
        self._call, self._emitted = call, 0

    def __missing__(self, name: str) -> WebhookEndpoint:
        if name != "endpoint":
            raise KeyError(name)
        endpoint = self[name] = _in_transaction(self._endpoints.copy_of, self._job.lane.endpoint_id)
        return endpoint

    def event(self, connection: BaseDatabaseWrapper) -> InboxEvent:
        """Build a new instance without `Model.__init__`, which would cost as much as the rest of a batched run."""
        event, state = object.__new__(InboxEvent), ModelState()
        vars(state).update(db=connection.alias, adding=False, fields_cache=self)
        vars(event).update(self._job.fields, _state=state, _run=self, headers=formats.load_json(self._job.headers))
        if connection.vendor == "sqlite" or not settings.USE_TZ:
            event.received_at = database.from_sql(connection, event.received_at)
            event.occurred_at = event.occurred_at and database.from_sql(connection, event.occurred_at)
        return event

    def idempotency_key(self) -> str:
        job, name = self._job, self._handler.name
        first_name = job.progress.retries[name].first_name if name in job.progress.retries else ""
        key = digest(job.pk, job.fields["event_id"], first_name or name, job.progress.forced.get(name, 0))
        return str(uuid.UUID(key[:32]))

    def is_stale(self) -> bool:
        return _in_transaction(self._staleness.of, self._job)

    def emit(self, event_type: str, payload: Any) -> None:
        if not isinstance(event_type, str) or not event_type:
            raise ValueError("An emitted event needs a type.")
        body = formats.encode(payload, formats.JSON)
        self._emitted += 1
        # The same on each attempt, so that a handler without a transaction does not emit twice.
        event_id = digest(self.idempotency_key(), self._emitted, event_type, body.decode())[:32]
        _in_transaction(self._store, Event(id=event_id, type=event_type, body=body, scope="outbox"))

    def _store(self, event: Event) -> None:
        endpoint, fields = self["endpoint"], self._job.fields
        arrival = store.Arrival(
            request_id=fields["request_id"], traceparent=fields["traceparent"], emitted_by=self._job.pk
        )
        # An erasure rolls back the transaction that holds the done mark, and with it this event. Any other emit, as of
        # a handler with `atomic=False` or of a commit hook, needs a lock to stay ahead of the erasure or behind it.
        is_with_mark = self._handler.atomic and current_call.get() is self._call
        is_with_mark = is_with_mark and database.connection().in_atomic_block
        with nullcontext() if is_with_mark else database.atomic():
            if self._may_emit(lock=not is_with_mark):
                waking.announce_on_commit(endpoint, store.store(endpoint, [event], arrival).new_ids)
            else:
                message = "%s: an emitted event was dropped, since event #%s has been erased."
                run_logger.warning(message, self._handler.name, self._job.pk)

    def _may_emit(self, *, lock: bool) -> bool:
        """What is emitted may quote the payload, which only the call that erased it can be trusted to leave out."""
        if self._job.pk in self._call.erased:
            return True
        intact = InboxEvent.objects.filter(pk=self._job.pk).exclude(cleared=Cleared.ERASED)
        # Unlike a bare lock, a write also works on SQLite, and is noticed by an erasure under REPEATABLE READ.
        return bool(intact.update(step=F("step")) if lock else intact.exists())


def call(
    connection: BaseDatabaseWrapper, handler: Handler, jobs: list[Job], endpoints: Endpoints, timeout: float
) -> str:
    """Run the handler on the jobs, of which there is one unless it is a batch handler. Return the mark it earns."""
    if not handler.atomic and _was_erased_by_another(jobs[0]):
        raise ClaimLost  # Its mark would find that out too, but only after effects that cannot be rolled back.
    token = current_call.set(this_call := Call(jobs, set()))
    try:
        return _call(connection, handler, this_call, endpoints, timeout)
    finally:
        current_call.reset(token)


def _was_erased_by_another(job: Job) -> bool:
    """An erasure moves the step on, unless it comes from one of the event's own handlers."""
    return InboxEvent.objects.filter(pk=job.pk, cleared=Cleared.ERASED).exclude(step=job.step).exists()


def _call(
    connection: BaseDatabaseWrapper, handler: Handler, this_call: Call, endpoints: Endpoints, timeout: float
) -> str:
    jobs = this_call.jobs
    staleness = Staleness(handler, jobs, endpoints.copy_of)
    events = [Run(job, handler, endpoints, staleness, this_call).event(connection) for job in jobs]
    if handler.parse is not None:
        events[0].parsed = _parse(handler, events[0])
    if handler.once_per is not None:
        is_first = _take_key(connection, handler, handler.once_per(events[0]), jobs[0])
        if not is_first and handler.name not in jobs[0].progress.forced:
            return SKIPPED
    argument = events if handler.size else events[0]
    result = None if handler.is_async else handler.function(argument)
    # A plain decorator can hide that a function is async. Its coroutine must not be taken for a success.
    if handler.is_async or (result is not None and inspect.isawaitable(result)):
        async_to_sync(_await)(lambda: result or handler.function(argument), timeout)
    return DONE


async def _await(begin: Callable[[], Awaitable[object]], timeout: float) -> None:
    """The ORM's async methods come back to the worker's thread, and so to its transaction."""
    async with asyncio.timeout(timeout):
        await begin()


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


def _take_key(connection: BaseDatabaseWrapper, handler: Handler, key: object, job: Job) -> bool:
    """A rival with the same key waits here for our commit or rollback."""
    if is_blank(key):
        raise PermanentError("once_per returned an empty key, which would make different events count as one.")
    return bool(_TAKE_KEY(connection, digest=digest(handler.name, job.lane.endpoint_id, str(key))[:32]))


def _in_transaction(function: Callable[[A], T], argument: A) -> T:
    """Call it on the worker's thread. An async handler's loop runs on another, and a property cannot await."""
    if asyncio._get_running_loop() and (worker := getattr(AsyncToSync.executors, "current", None)):
        result: T = worker.submit(function, argument).result()
        return result
    return function(argument)
