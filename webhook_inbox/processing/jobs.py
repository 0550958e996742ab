"""A claimed event as its worker holds it: what is left to run, and the state to write next."""

import json
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

from django.db.backends.base.base import BaseDatabaseWrapper

from webhook_inbox.models import Status
from webhook_inbox.models.event import Hold
from webhook_inbox.models.sql import Statement
from webhook_inbox.models.validation import OUTBOX
from webhook_inbox.processing.claims import Claim, Lane
from webhook_inbox.processing.handlers import Handler, registry
from webhook_inbox.processing.progress import FRESH, Progress

PROCESSING, PROCESSED = Status.PROCESSING.value, Status.PROCESSED.value
FINISHED = (PROCESSED, Status.IGNORED.value, Status.FAILED.value)

# What a handler's event comes loaded with.
_FIELDS = (
    *("id", "message_id", "endpoint_id", "event_id", "event_type", "status", "body", "body_format", "payload_sha256"),
    *("occurred_at", "received_at", "order_at", "object_id", "account", "schema_version", "request_id", "size"),
    *("traceparent", "emitted_by", "cleared", "due", "suspect", "running", "replayed_from", "object_scope"),
    *("stage", "format_version"),
)
_JSON_FIELDS = ("headers", "done", "retries", "forced")
_LOAD = Statement(f"""
    SELECT {", ".join(_FIELDS)}, {", ".join(f"{name}::text" for name in _JSON_FIELDS)},
           (SELECT forced_handler FROM webhook_inbox_replay WHERE id = replay_id AND replayed_from <> '')
    FROM webhook_inbox_inboxevent JOIN webhook_inbox_message ON id = message_id
    WHERE message_id = ANY(%(ids)s::bigint[]) AND id = ANY(%(ids)s::bigint[]) AND claim = %(claim)s
    ORDER BY endpoint_id, priority, message_id
""")
_PAUSED = Statement("SELECT name FROM webhook_inbox_pausedhandler")


class State(NamedTuple):
    """The columns that a worker writes, and the step that the row must be at."""

    step: int
    status: str
    done: str | None
    retries: str | None
    forced: str | None
    due: float | None = None
    hold: str = ""
    suspect: bool = False
    running: str = ""


class Job:
    __slots__ = (
        *("pk", "fields", "headers", "lane", "source", "handlers", "paused", "progress", "forced_handler"),
        *("pending", "step", "status", "is_held", "predecessor"),
    )

    def __init__(self, row: Sequence[Any], lanes: dict[int, Lane], paused: Collection[str]) -> None:
        self.fields = fields = dict(zip(_FIELDS, row, strict=False))
        self.headers, done, retries, forced, self.forced_handler = row[len(_FIELDS) :]
        self.pk: int = fields["id"]
        self.lane = lanes[fields["endpoint_id"]]
        self.source = self.lane.source if fields["emitted_by"] is None else OUTBOX
        self.handlers = () if fields["cleared"] else registry.matching(self.source, fields["event_type"])
        self.paused = paused
        self.progress = FRESH
        if done or retries or forced:
            self.progress = Progress.load(*(text and json.loads(text) for text in (done, retries, forced)))
        self.pending: Sequence[Handler] = ()  # To be run under this claim, in order.
        self.step = 0
        self.status = PROCESSING
        self.is_held = True  # False once it is settled, given back or lost.
        self.predecessor: Job | None = None  # The event before it, of the same object and claim.

    def plan(self, now: float) -> None:
        if self.progress is FRESH and not self.paused:
            self.pending = self.handlers
            return
        # Whoever made the event ready may have a clock that is ahead of ours.
        now = max(now, self.fields["due"] or 0)
        self.pending = [
            each for each in self.handlers if each.name not in self.paused and self.progress.is_due(each.name, now)
        ]

    def is_next_of_its_object(self) -> bool:
        while self.predecessor is not None and self.predecessor.status in FINISHED:
            self.predecessor = self.predecessor.predecessor
        return self.predecessor is None

    def state(self, progress: Progress, pending: Sequence[Handler]) -> State:
        """Return the state that says this of the event."""
        if pending:
            return State(self.step, PROCESSING, *progress.dump(), suspect=self.fields["suspect"])
        if not (progress.retries or self.paused):
            return State(self.step, PROCESSED if progress.done else Status.IGNORED.value, *progress.dump())
        return self._unsettled_state(progress)

    def advance(self, progress: Progress, pending: Sequence[Handler], state: State) -> None:
        """Take on a state that is committed."""
        self.progress, self.pending, self.status = progress, pending, state.status
        self.step += 1
        self.is_held = self.is_held and state.status == PROCESSING

    def _unsettled_state(self, progress: Progress) -> State:
        still_open = [each.name for each in self.handlers if progress.is_open(each.name)]
        dues = [progress.retries[name].due or 0 for name in still_open if name not in self.paused]
        hold = Hold.HANDLER.value if len(dues) < len(still_open) else ""
        if still_open:
            status = Status.RETRYING if progress.done or progress.retries else Status.RECEIVED
        elif any(retry.has_failed for retry in progress.retries.values()):
            status = Status.FAILED
        else:
            status = Status.PROCESSED if progress.done else Status.IGNORED
        suspect = any(retry.has_crashed for retry in progress.retries.values())
        return State(self.step, status.value, *progress.dump(), min(dues, default=None), hold, suspect)


def paused_handlers(connection: BaseDatabaseWrapper) -> frozenset[str]:
    return frozenset(name for (name,) in _PAUSED(connection))


def load(connection: BaseDatabaseWrapper, claim: Claim, paused: Collection[str]) -> list[Job]:
    return [Job(row, claim.lanes, paused) for row in _LOAD(connection, ids=claim.ids, claim=claim.token)]
