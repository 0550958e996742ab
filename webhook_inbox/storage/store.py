"""Storing events once: the one way in, for deliveries, backfills and the outbox."""

import json
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from webhook_inbox.models import WebhookEndpoint, database
from webhook_inbox.models.event import FORMAT_VERSION, Status
from webhook_inbox.providers import Dedupe, Event, Receipt
from webhook_inbox.providers.credentials import without_secrets
from webhook_inbox.storage import modes
from webhook_inbox.storage.dedupe import COMPARED, NOT_COMPARED, Candidate, find_copies
from webhook_inbox.storage.insert import insert
from webhook_inbox.text import indexable, storable

# Where an event with a stage and no time stands: outside the times that a sender can give.
_BEFORE_ALL, _AFTER_ALL = -1e12, 1e12
_MAX_ROUNDS = 5


@dataclass(slots=True, repr=False)
class Arrival:
    """What the events of one request share."""

    time: float = field(default_factory=lambda: time.time())
    headers: Mapping[str, str] = field(default_factory=dict)
    request_id: str = ""
    traceparent: str = ""
    emitted_by: int | None = None
    secrets: Sequence[str] = ()  # To be taken out of the bodies.


class Stored(NamedTuple):
    receipts: list[Receipt]
    new_ids: list[int]
    duplicate_ids: list[int]  # Of the stored events that some of these were copies of.


def store(endpoint: WebhookEndpoint, events: Sequence[Event], arrival: Arrival) -> Stored:
    """Store the new ones among the events, in one statement unless a key is contested."""
    candidates = [Candidate(endpoint.pk, event, without_secrets(event.body, arrival.secrets)) for event in events]
    if with_aliases := [each for each in candidates if each.event.aliases]:
        find_copies(with_aliases, arrival.time)
    left = _insert(endpoint, candidates, arrival, is_first_round=True)
    for _ in range(_MAX_ROUNDS):  # A key that was free when we looked can go to a rival before we take it.
        if not left:
            break
        find_copies(left, arrival.time)
        left = _insert(endpoint, left, arrival, is_first_round=False)
    if left:
        raise RuntimeError("An event's dedupe key is taken, but the event that has it cannot be read.")
    return Stored(
        [Receipt(each.event, each.is_new, each.conflicts) for each in candidates],
        [each.pk for each in candidates if each.pk and each.is_new],
        [each.pk for each in candidates if each.pk and not each.is_new],
    )


def _insert(
    endpoint: WebhookEndpoint, candidates: Sequence[Candidate], arrival: Arrival, *, is_first_round: bool
) -> list[Candidate]:
    """Store those whose key is free, and return those that are still neither stored nor found."""
    # Of two copies in one request only the first is offered, so that it is the first that is kept.
    firsts: dict[str, Candidate] = {}
    for each in candidates:
        if each.pk is None:
            firsts.setdefault(each.key.dedupe_key, each)
    if not firsts:
        return []
    shared = {
        "endpoint_id": endpoint.pk,
        "received_at": database.as_datetime(arrival.time),
        "request_id": arrival.request_id,
        "traceparent": arrival.traceparent,
        "emitted_by": arrival.emitted_by,
    }
    offered = list(firsts.values())
    unless_live = modes.ignore_other_mode(endpoint, [each.event for each in offered], ask=not is_first_round)
    rows = [_row(each, arrival.time, is_first_round) | shared for each in offered]
    ids = insert(rows, [each.body for each in offered], json.dumps(arrival.headers), unless_live=unless_live)
    for each, pk in zip(offered, ids, strict=True):
        each.pk, each.is_new = pk, pk is not None
    return [each for each in candidates if each.pk is None]


def _row(candidate: Candidate, arrived: float, is_first_round: bool) -> dict[str, Any]:
    event = candidate.event
    ignored = bool(event.ignored_because)
    return {
        "id_hash": candidate.key.id_hash,
        "dedupe_key": candidate.key.dedupe_key,
        # Such an event may be stored under a second key, which must be looked up if any event has its id.
        "needs_unknown_id": is_first_round and candidate.dedupe is Dedupe.ID_AND_CONTENT,
        "event_id": storable(event.id),
        "event_type": storable(event.type),
        "body_format": event.body_format,
        "payload_sha256": candidate.payload_sha256,
        "content_sha256": "" if event.dedupe in COMPARED else NOT_COMPARED,
        "format_version": FORMAT_VERSION,
        "size": len(candidate.body),
        "occurred_at": event.occurred_at and database.as_datetime(event.occurred_at),
        "order_at": _order_at(event, arrived),
        "stage": event.stage,
        "object_id": indexable(event.object_id),
        "object_scope": indexable(event.object_scope),
        "account": indexable(event.account),
        "schema_version": indexable(event.schema_version),
        "ignored_because": storable(event.ignored_because),
        "status": Status.IGNORED.value if ignored else "received",
        "ready": not ignored,
        "due": None if ignored else arrived,
    }


def _order_at(event: Event, arrived: float) -> float:
    if event.occurred_at and not event.stage_outranks_time:
        return event.occurred_at.timestamp()
    return arrived if event.stage == 0 else _BEFORE_ALL if event.stage < 0 else _AFTER_ALL
