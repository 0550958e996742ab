"""Taking events, keeping them, and giving them back."""

import secrets
import time
from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime
from itertools import accumulate
from typing import NamedTuple

from django.conf import settings
from django.db.models import Case, Exists, OuterRef, Q, Value, When
from django.db.models.functions import Coalesce

from webhook_inbox.conf import config
from webhook_inbox.models import InboxEvent, Job, Lease, Status, WebhookEndpoint, database
from webhook_inbox.models.event import Hold, Priority
from webhook_inbox.storage import ordering, sessions, sql

FIRST_STEP = 1
MAX_BYTES = 16 * 1024 * 1024

# Hops from one endpoint's events to the next, so that a paused endpoint's million cost one index probe. The floor is a
# subquery to hide its value, with which the planner might prefer the primary key and a sort.
_READY_ENDPOINTS = """
    WITH RECURSIVE hop(id) AS (
        SELECT CAST(%(after)s AS bigint)
        UNION ALL
        SELECT (
            SELECT endpoint_id FROM webhook_inbox_inboxevent
            WHERE {claimable} AND endpoint_id > hop.id AND message_id >= (SELECT CAST(%(floor)s AS bigint))
            ORDER BY endpoint_id, priority, message_id LIMIT 1
        ) FROM hop WHERE id IS NOT NULL
    )
    SELECT id FROM hop WHERE id > %(after)s AND (
        SELECT NOT paused AND {served} FROM webhook_inbox_webhookendpoint WHERE id = hop.id
    ) LIMIT %(most)s
"""

# The status of an event that is taken from a worker.
_WAITING_STATUS = Case(
    When(Q(done__isnull=False) | ~Q(replayed_from=""), then=Value(Status.RETRYING)),
    When(
        Exists(Job.objects.filter(event=OuterRef("pk")).exclude(failing_since=None, deferred_since=None)),
        then=Value(Status.RETRYING),
    ),
    default=Value(Status.RECEIVED),
)


class ClaimLost(Exception):
    """The event is no longer this worker's, so nothing of the run may commit."""


@dataclass(frozen=True)
class Claim:
    """Events that one worker holds. Every later write to them must name the token."""

    token: int
    ids: list[int]
    endpoints: dict[int, WebhookEndpoint]

    @property
    def queues(self) -> set[str]:
        return {each.queue for each in self.endpoints.values()}


class EventRow(NamedTuple):
    """What is read of a claimed event, in the order of the model's fields. No handler can change it."""

    id: int
    format_version: int
    event_id: str
    body: bytes
    body_format: str
    payload_sha256: str
    headers: str  # JSON, like `done` and `forced`.
    occurred_at: datetime | None
    object_scope: str
    account: str
    schema_version: str
    request_id: str
    traceparent: str
    emitted_by: int | None
    message_id: int
    endpoint_id: int
    event_type: str
    object_id: str
    status: str
    received_at: datetime
    size: int
    cleared: str
    order_at: float
    stage: int
    due: float | None
    priority: int
    suspect: bool
    running: str
    done: str | None
    forced: str | None
    replay_id: int | None
    replayed_from: str


_COLUMNS = ", ".join(
    f"CAST({name} AS text)" if name in ("headers", "done", "forced") else name for name in EventRow._fields
)


class Taken(NamedTuple):
    claim: Claim | None  # None if all that was looked at had to wait for earlier events.
    looked_at: int
    last_endpoint: int
    lowest_id: int


def ready_endpoints(queues: Collection[str] | None, handed_to: str, *, after: int, floor: int, most: int) -> list[int]:
    """Return the unpaused endpoints that have events for any worker or, if one is named, for that release alone."""
    names = {f"queue{number}": queue for number, queue in enumerate(queues or ())}
    statement = _READY_ENDPOINTS.format(
        claimable="hold = 'release' AND handed_to = %(release)s" if handed_to else "ready",
        served="true" if queues is None else f"queue IN ({', '.join(f'%({name})s' for name in names)})",
    )
    parameters = {"after": after, "floor": floor, "most": most, "release": handed_to, **names}
    return [pk for (pk,) in sql.fetch(statement, parameters)]


def claim(endpoint_ids: list[int], handed_to: str, *, floor: int, look_at: int, most: int) -> Taken | None:
    """Look at so many events, going through the endpoints in order, and take up to `most` that need not wait."""
    claimable = InboxEvent.objects.filter(Q(hold=Hold.RELEASE, handed_to=handed_to) if handed_to else Q(ready=True))
    claimable = claimable.filter(endpoint__in=endpoint_ids, endpoint__gte=endpoint_ids[0], pk__gte=floor)
    claimable = claimable.order_by("endpoint_id", "priority", "pk")
    with sql.short_transaction():
        if not (picked := ordering.lock_candidates(claimable, look_at)):
            return None
        taken = Taken(None, len(picked), picked[-1].endpoint_id, min(each.id for each in picked))
        endpoints = WebhookEndpoint.objects.in_bulk({each.endpoint_id for each in picked})
        if (lined_up := ordering.line_up(picked, endpoints, most, claimable)) is None:
            return None
        bytes_before = accumulate((each.size for each in lined_up), initial=0)
        if not (
            chosen := [each for each, before in zip(lined_up[:most], bytes_before, strict=False) if before < MAX_BYTES]
        ):
            return taken
        ids, token = [each.id for each in chosen], secrets.randbits(63)
        sql.execute(
            f"""
            UPDATE webhook_inbox_inboxevent SET status = 'processing', ready = false, hold = '', handed_to = '',
                claim = %s, step = {FIRST_STEP}, lease_expires = {sql.clock()} + %s
            WHERE message_id IN ({sql.id_list(ids)})
            """,
            [token, config().LEASE_TIMEOUT],
        )
    return taken._replace(claim=Claim(token, ids, {each.endpoint_id: endpoints[each.endpoint_id] for each in chosen}))


def load(claim: Claim) -> tuple[list[EventRow], list[Job]]:
    """Return the events in the order in which they were taken, and their jobs."""
    ids, connection = sql.among(claim.ids), database.connection()
    with sql.hot_cursor() as cursor:
        cursor.execute(
            f"SELECT {_COLUMNS} FROM webhook_inbox_inboxevent JOIN webhook_inbox_message ON id = message_id "
            f"WHERE message_id IN ({ids.sql}) AND claim = %s",
            [*ids.params, claim.token],
        )
        events = {row[0]: EventRow._make(row) for row in cursor.fetchall()}
    if connection.vendor == "sqlite" or not settings.USE_TZ:
        for pk, each in events.items():
            occurred_at = each.occurred_at and database.from_sql(connection, each.occurred_at)
            events[pk] = each._replace(
                occurred_at=occurred_at, received_at=database.from_sql(connection, each.received_at)
            )
    # The write that gives an event its first job also ends its time as a live one.
    with_a_past = [pk for pk, each in events.items() if each.priority != Priority.LIVE]
    jobs = list(Job.objects.filter(event__in=sql.among(with_a_past))) if with_a_past else []
    return [events[pk] for pk in claim.ids if pk in events], jobs


def renew(claim: Claim, seconds: float) -> None:
    with sql.short_transaction():
        Lease.objects.update_or_create(claim=claim.token, defaults={"expires": sql.now() + seconds})


def give_back(claim: Claim, ids: Collection[int], *, wait: bool = True, hold: str = "", handed_to: str = "") -> None:
    """Let other workers have the events, as soon as they can or after this hold. Without `wait`, skip locked ones."""
    if not ids:
        return
    held = InboxEvent.objects.filter(pk__in=sql.among(ids), claim=claim.token)
    with sql.short_transaction():
        (held if wait else InboxEvent.objects.filter(pk__in=sql.lock_ids(held))).update(
            status=_WAITING_STATUS,
            claim=None,
            ready=not hold,
            hold=hold,
            handed_to=handed_to,
            due=None if hold else Coalesce("due", time.time()),
        )


def suspect(claim: Claim, ids: Collection[int]) -> None:
    """Note what was running when the worker met a fault. If it is the cause, it must not be first in line for ever."""
    if ids:
        InboxEvent.objects.filter(pk__in=sql.among(ids), claim=claim.token).update(suspect=True)


def rescue() -> int:
    """Take back the events of workers whose lease has run out. None loses an attempt: it only becomes a suspect."""
    now = sql.now()
    renewed = Lease.objects.filter(expires__gte=now).values("claim")
    abandoned = InboxEvent.objects.filter(status=Status.PROCESSING, lease_expires__lt=now).exclude(claim__in=renewed)
    rescued = 0
    for token in filter(None, abandoned.values_list("claim", flat=True).distinct()):
        sessions.end_transactions_of(token)  # A frozen worker's locks would stall the rerun.
        with sql.short_transaction():
            rescued += InboxEvent.objects.filter(pk__in=sql.lock_ids(abandoned.filter(claim=token))).update(
                status=_WAITING_STATUS, claim=None, ready=True, due=Coalesce("due", time.time()), suspect=True
            )
    if (expired := Lease.objects.filter(expires__lt=now)).exists():
        with sql.short_transaction():
            expired.delete()
    return rescued
