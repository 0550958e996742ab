"""On an ordered endpoint, one event at a time for each object, in the order in which they occurred.

An event that must wait is held, with one write, and the worker that takes the first of a line takes the held events
behind it along. Holding and releasing take the endpoint's lock, so of a worker that holds an event and one that
finishes its predecessor, the second always sees what the first has done.
"""

import time
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from itertools import takewhile
from typing import TYPE_CHECKING, NamedTuple

from django.db import transaction
from django.db.models import Q, QuerySet

from webhook_inbox.models import InboxEvent, WebhookEndpoint, database
from webhook_inbox.models.event import WAITING, Hold
from webhook_inbox.storage import sql

if TYPE_CHECKING:
    from webhook_inbox.storage.claims import EventRow

type OfAnObject = Candidate | EventRow
Object = tuple[int, str]  # An endpoint's id, and an object's.

MAX_UNHELD = 2000
_HELD_AT_ONCE = 200
_EARLIEST = "-1e18, 0, 0"


class Candidate(NamedTuple):
    """They sort by their place in line: time, then stage, then arrival."""

    order_at: float
    stage: int
    id: int
    endpoint_id: int
    object_id: str
    size: int
    hold: str

    @property
    def object(self) -> Object:
        return self.endpoint_id, self.object_id


_COLUMNS = ["pk" if name == "id" else name for name in Candidate._fields]  # The field `id` would take a join.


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


def lock_candidates(events: QuerySet[InboxEvent], most: int | None = None) -> list[Candidate]:
    return _read(sql.unlocked(events)[:most])


def line_up(
    picked: list[Candidate], endpoints: Mapping[int, WebhookEndpoint], most: int, claimable: QuerySet[InboxEvent]
) -> list[Candidate] | None:
    """Hold those of the picked events that must wait, and return the events to claim, each object's in its order.

    Return None if all that is claimable only waits for events that are running.
    """
    ordered = {each for each in picked if each.object_id and endpoints[each.endpoint_id].ordered}
    if not ordered:
        return picked
    _lock_endpoints(each.endpoint_id for each in ordered)
    held: list[Candidate] = []
    for first in (firsts := _first_held(ordered)[:most]):
        line = _held().filter(endpoint=first.endpoint_id, object_id=first.object_id)
        held += lock_candidates(line, most // len(firsts))
    free, running = _unblocked([*ordered, *held])
    if not free and len(ordered) == len(picked):
        # Holding them pays only if it uncovers other work, or if there are too many to look through each time.
        ahead = _read(claimable[:MAX_UNHELD])
        # The pick has passed over these because another worker is taking them.
        running.update(each.object for each in takewhile(lambda each: each.id != picked[0].id, ahead))
        if len(ahead) < MAX_UNHELD and all(each.object in running for each in ahead):
            return None
    moving = {each.object for each in free}  # Their later events stay as they are, since the line may soon reach them.
    if blocked := [each for each in ordered if each.object not in moving]:
        blocked_events = InboxEvent.objects.filter(pk__in=sql.among(each.id for each in blocked))
        blocked_events.update(ready=False, hold=Hold.ORDER, handed_to="", due=None)
    # Each takes the turn of one that was picked, so that the events of other endpoints keep theirs.
    in_order = iter(sorted(free))
    turns = [next(in_order, None) if each in ordered else each for each in picked]
    return [*filter(None, turns), *in_order]


def release_successors(events: Collection[OfAnObject]) -> int:
    """Make the first held event of each of these events' objects ready, if its way is clear."""
    if not events:
        return 0
    with sql.short_transaction():
        _lock_endpoints(event.endpoint_id for event in events)
        return _release(_unblocked(_first_held(events))[0])


def release_successors_on_commit(event_ids: list[int]) -> None:
    """For events that leave their lines other than through a worker. Call it while they still name their objects."""
    if firsts := _first_held(_by_id([tuple(event_ids)])):
        transaction.on_commit(lambda: release_successors(firsts), using=database.alias(), robust=True)


def release_forgotten(after: Object | None) -> tuple[int, Object | None]:
    """Release events that wait for nothing, as after a crash. Return how many, and where to go on."""
    endpoint, object_id = after or (0, "")
    found = _read(_held().filter(endpoint=endpoint, object_id__gt=object_id)[:_HELD_AT_ONCE])
    if not (found := found or _read(_held().filter(endpoint__gt=endpoint)[:_HELD_AT_ONCE])):
        return 0, None
    # An endpoint that is no longer ordered has no worker that would release the next in line.
    for unordered in WebhookEndpoint.objects.filter(pk__in={each.endpoint_id for each in found}, ordered=False):
        with sql.short_transaction():
            if released := _release(lock_candidates(_held().filter(endpoint=unordered), sql.STEP)):
                return released, (endpoint, object_id)
    return release_successors(found), found[-1].object


def _unblocked(candidates: list[Candidate]) -> tuple[list[Candidate], set[Object]]:
    """Return those that wait for no event outside the list, and the objects that have an event running."""
    if not candidates:
        return [], set()
    is_outside = f"other.message_id NOT IN ({sql.id_list(each.id for each in candidates)})"
    columns = first_of_object("processing"), *(first_of_object(status, is_outside) for status in WAITING)
    rows = _for_each_object(candidates, ", ".join(columns))
    running_ids, running, waiting = {row[0] for row in rows}, set(), defaultdict(list)
    for other in _by_id(rows):
        if other.id in running_ids:
            running.add(other.object)
        else:
            waiting[other.object].append(other)
    free = [
        each for each in candidates if each.object not in running and all(each < one for one in waiting[each.object])
    ]
    return free, running


def _first_held(events: Iterable[OfAnObject]) -> list[Candidate]:
    return _by_id(_for_each_object(events, _FIRST_HELD))


def _for_each_object(events: Iterable[OfAnObject], columns: str) -> list[sql.Row]:
    ids = sql.id_list({(each.endpoint_id, each.object_id): each.id for each in events}.values())
    return sql.fetch(f"SELECT {columns} FROM webhook_inbox_inboxevent AS event WHERE message_id IN ({ids})")


def _release(candidates: list[Candidate]) -> int:
    if not candidates:
        return 0
    # With the hold in the WHERE clause, the planner might read every held event to find these.
    events = lock_candidates(InboxEvent.objects.filter(pk__in=sql.among(each.id for each in candidates)))
    ids = sql.among(each.id for each in events if each.hold == Hold.ORDER)
    return InboxEvent.objects.filter(pk__in=ids).update(hold="", ready=True, due=time.time())


def _by_id(rows: list[sql.Row]) -> list[Candidate]:
    ids = [pk for row in rows for pk in row if pk]
    return _read(InboxEvent.objects.filter(pk__in=sql.among(ids))) if ids else []


def _read(events: QuerySet[InboxEvent]) -> list[Candidate]:
    return list(map(Candidate._make, events.values_list(*_COLUMNS)))


def _held() -> QuerySet[InboxEvent]:
    held = InboxEvent.objects.filter(Q(hold=Hold.ORDER), ~Q(hold=""))
    return held.order_by("endpoint_id", "object_id", "order_at", "stage", "pk")


def _lock_endpoints(ids: Iterable[int]) -> None:
    sql.lock(*(f"order {pk}" for pk in set(ids)))
