"""On an ordered endpoint, one event at a time for each object, in the order in which they occurred.

An event that must wait is held, with one write, and the worker that takes the first of a line takes the held events
behind it along. Holding and releasing take the endpoint's lock, so of a worker that holds an event and one that
finishes its predecessor, the second always sees what the first has done.
"""

import time
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from typing import NamedTuple

from django.db.models import Q, QuerySet

from webhook_inbox.models import InboxEvent, WebhookEndpoint
from webhook_inbox.models.event import Hold
from webhook_inbox.storage import sql

Object = tuple[int, str]  # An endpoint's id, and an object's.

_OBJECTS_AT_ONCE = 200
_EARLIEST = "-1e18, 0, 0"


class Candidate(NamedTuple):
    """They sort by their place in line: time, then stage, then arrival."""

    order_at: float
    stage: int
    pk: int
    endpoint_id: int
    object_id: str
    size: int
    hold: str

    @property
    def object(self) -> Object:
        return self.endpoint_id, self.object_id


def first_of_object(status: str, where: str = "true", after: str = _EARLIEST) -> str:
    """Return SQL for the id of the first `other` in this status that has the same object as `event`."""
    # A plain `status =` would draw the planner to the status index, and through the endpoint's whole backlog for
    # each event, whenever its statistics make that status look rare. The BETWEEN makes the object look rare instead.
    return f"""(
        SELECT other.message_id FROM webhook_inbox_inboxevent AS other
        WHERE other.object_id = event.object_id AND other.endpoint_id = event.endpoint_id AND NOT (other.object_id = '')
        AND other.object_id BETWEEN event.object_id AND event.object_id
        AND (other.status, other.order_at, other.stage, other.message_id) > ((SELECT '{status}'), {after})
        AND other.status <= (SELECT '{status}') AND {where}
        ORDER BY other.status, other.order_at, other.stage, other.message_id LIMIT 1
    )"""


# SQLite uses a partial index only if its condition is repeated.
_FIRST_HELD = """(
    SELECT other.message_id FROM webhook_inbox_inboxevent AS other
    WHERE other.hold = 'order' AND NOT (other.hold = '')
    AND other.endpoint_id = event.endpoint_id AND other.object_id = event.object_id
    ORDER BY other.order_at, other.stage, other.message_id LIMIT 1
)"""


def is_ordered(event: InboxEvent) -> bool:
    return bool(event.object_id) and event.endpoint.ordered


def lock_candidates(events: QuerySet[InboxEvent], most: int | None = None) -> list[Candidate]:
    return list(map(Candidate._make, sql.unlocked(events).values_list(*Candidate._fields)[:most]))


def line_up(picked: list[Candidate], endpoints: Mapping[int, WebhookEndpoint], most: int) -> list[Candidate]:
    """Hold those of the picked events that must wait, and return the events to claim, each object's in its order."""
    ordered = [each for each in picked if each.object_id and endpoints[each.endpoint_id].ordered]
    if not ordered:
        return picked
    _lock_endpoints(each.endpoint_id for each in ordered)
    held: list[Candidate] = []
    if (room := most - len(picked)) and (firsts := _first_held(each.pk for each in _one_of_each(ordered))):
        for first in firsts[:room]:
            held += lock_candidates(_held_of(first.object), max(1, room // len(firsts)))
    free = sorted(_unblocked([*ordered, *held]))
    if blocked := set(ordered) - set(free):
        blocked_events = InboxEvent.objects.filter(pk__in=sql.among(each.pk for each in blocked))
        blocked_events.update(ready=False, hold=Hold.ORDER, handed_to="", due=None)
    # Each takes the turn of one that was picked, so that the events of other endpoints keep theirs.
    in_order, places = iter(free), set(ordered)
    turns = [next(in_order, None) if each in places else each for each in picked]
    return [*filter(None, turns), *in_order]


def release_successors(events: Collection[InboxEvent]) -> int:
    """Make the first held event of each of these events' objects ready, if its way is clear."""
    if not events:
        return 0
    with sql.short_transaction():
        _lock_endpoints(event.endpoint_id for event in events)
        return _release(
            _unblocked(_first_held({(each.endpoint_id, each.object_id): each.pk for each in events}.values()))
        )


def release_forgotten(after: Object | None) -> tuple[int, Object | None]:
    """Release events that wait for nothing, as after a crash or an erasure. Return how many, and where to go on."""
    held = _held().order_by("endpoint_id", "object_id", "order_at", "stage", "pk")
    pages = [held]
    if after:
        pages = [held.filter(endpoint=after[0], object_id__gt=after[1]), held.filter(endpoint__gt=after[0])]
    for page in pages:
        if found := list(map(Candidate._make, page.values_list(*Candidate._fields)[:_OBJECTS_AT_ONCE])):
            break
    else:
        return 0, None
    with sql.short_transaction():
        _lock_endpoints(each.endpoint_id for each in found)
        # An endpoint that is no longer ordered has no worker that would release the next in line.
        unordered = WebhookEndpoint.objects.filter(pk__in={each.endpoint_id for each in found}, ordered=False)
        if freed := _release(lock_candidates(held.filter(endpoint__in=list(unordered)), sql.STEP)):
            return freed, after or (0, "")
        return _release(_unblocked(_first_held(each.pk for each in _one_of_each(found)))), found[-1].object


def _unblocked(candidates: list[Candidate]) -> list[Candidate]:
    """Return those whose object has no event that is running, and none that waits before them and is not among them."""
    if not candidates:
        return []
    is_outside = f"other.message_id NOT IN ({sql.id_list(each.pk for each in candidates)})"
    rows = sql.fetch(f"""
        SELECT {first_of_object("processing")}, {first_of_object("received", is_outside)},
               {first_of_object("retrying", is_outside)}
        FROM webhook_inbox_inboxevent AS event
        WHERE message_id IN ({sql.id_list(each.pk for each in _one_of_each(candidates))})
    """)
    running = {row[0] for row in rows}
    obstacles = defaultdict(list)
    for other in _read(pk for row in rows for pk in row):
        obstacles[other.object].append(other)
    return [
        each for each in candidates if not any(other.pk in running or other < each for other in obstacles[each.object])
    ]


def _first_held(event_ids: Iterable[int]) -> list[Candidate]:
    rows = sql.fetch(
        f"SELECT {_FIRST_HELD} FROM webhook_inbox_inboxevent AS event WHERE message_id IN ({sql.id_list(event_ids)})"
    )
    return _read(pk for (pk,) in rows)


def _release(candidates: list[Candidate]) -> int:
    if not candidates:
        return 0
    # With the hold in the WHERE clause, the planner might read every held event to find these.
    events = lock_candidates(InboxEvent.objects.filter(pk__in=sql.among(each.pk for each in candidates)))
    ids = sql.among(each.pk for each in events if each.hold == Hold.ORDER)
    return InboxEvent.objects.filter(pk__in=ids).update(hold="", ready=True, due=time.time())


def _read(ids: Iterable[int | None]) -> list[Candidate]:
    if not (wanted := [pk for pk in ids if pk]):
        return []
    return list(
        map(Candidate._make, InboxEvent.objects.filter(pk__in=sql.among(wanted)).values_list(*Candidate._fields))
    )


def _held() -> QuerySet[InboxEvent]:
    return InboxEvent.objects.filter(Q(hold=Hold.ORDER), ~Q(hold=""))


def _held_of(of: Object) -> QuerySet[InboxEvent]:
    return _held().filter(endpoint=of[0], object_id=of[1]).order_by("order_at", "stage", "pk")


def _one_of_each(candidates: list[Candidate]) -> Iterable[Candidate]:
    return {each.object: each for each in candidates}.values()


def _lock_endpoints(ids: Iterable[int]) -> None:
    sql.lock(*(f"order {pk}" for pk in set(ids)))
