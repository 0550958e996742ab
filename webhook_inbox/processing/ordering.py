"""One event at a time for each object, in the order in which they occurred.

Workers claim first and look afterwards. Since each looks after its own claim is committed, of two rivals at least one
sees the other. In the same way, of a worker that holds an event back and one that finishes its predecessor, at least
one sees that the way is clear.
"""

from collections.abc import Iterable

from django.db.backends.base.base import BaseDatabaseWrapper

from webhook_inbox.models import database
from webhook_inbox.models.sql import Statement
from webhook_inbox.processing.claims import WAITING, Claim
from webhook_inbox.processing.jobs import Job
from webhook_inbox.processing.progress import DONE


def _first_other(status: str, *, says: str = "true", where: str = "true", after: str = "-1e18, 0, 0") -> str:
    """Return SQL for what the first of the object's events in this status says, or false if there is none."""
    # A plain `status =` would draw the planner to the status index, and through the endpoint's whole backlog for
    # each event, whenever its statistics make that status look rare. The BETWEEN makes the object look rare instead.
    return f"""coalesce((
        SELECT {says} FROM webhook_inbox_inboxevent AS other
        WHERE other.object_id = event.object_id AND other.endpoint_id = event.endpoint_id AND NOT (other.object_id = '')
        AND other.object_id BETWEEN event.object_id AND event.object_id
        AND (other.status, other.order_at, other.stage, other.message_id) > ((SELECT '{status}'), {after})
        AND other.status <= (SELECT '{status}') AND {where}
        ORDER BY other.status, other.order_at, other.stage, other.message_id LIMIT 1
    ), false)"""


_EARLIER = "(other.order_at, other.stage, other.message_id) < (event.order_at, event.stage, event.message_id)"
_BLOCKED = f"""(
    {_first_other("received", says=_EARLIER)} OR {_first_other("retrying", says=_EARLIER)}
    OR {_first_other("processing", where="other.claim <> coalesce(event.claim, -1)")}
)"""
_HELD = "hold = 'order' AND NOT (hold = '')"  # SQLite uses a partial index only if its condition is repeated.
_RELEASED = "hold = '', ready = true, due = %(now)s"

_HOLD_BLOCKED = Statement(f"""
    UPDATE webhook_inbox_inboxevent AS event SET status = {WAITING}, hold = 'order', due = NULL, claim = NULL
    WHERE message_id = ANY(%(ids)s::bigint[]) AND claim = %(claim)s AND {_BLOCKED}
    RETURNING message_id
""")
# With the ORDER BY, which EXISTS would drop, the planner takes the index even on stale statistics.
_OBJECTS_WITH_HELD = Statement(f"""
    SELECT DISTINCT endpoint_id, object_id FROM webhook_inbox_inboxevent AS event
    WHERE message_id = ANY(%(ids)s::bigint[]) AND (
        SELECT 1 FROM webhook_inbox_inboxevent AS other
        WHERE other.object_id = event.object_id AND other.endpoint_id = event.endpoint_id AND {_HELD}
        ORDER BY other.order_at, other.stage, other.message_id LIMIT 1
    ) IS NOT NULL
""")
_RELEASE_NEXT = Statement(f"""
    WITH line AS MATERIALIZED (
        SELECT message_id, endpoint_id, object_id, order_at, stage, claim FROM webhook_inbox_inboxevent
        WHERE {_HELD} AND endpoint_id = %(endpoint)s AND object_id = %(object)s
        ORDER BY order_at, stage, message_id LIMIT %(most)s
    )
    UPDATE webhook_inbox_inboxevent SET {_RELEASED}
    WHERE message_id = ANY(ARRAY(SELECT message_id FROM line)) AND hold || '' = 'order'
    AND NOT (SELECT {_BLOCKED} FROM (SELECT * FROM line ORDER BY order_at, stage, message_id LIMIT 1) AS event)
    RETURNING 1
""")
_RELEASE_FORGOTTEN = Statement(f"""
    UPDATE webhook_inbox_inboxevent SET {_RELEASED}
    WHERE message_id = ANY(ARRAY(
        SELECT message_id FROM webhook_inbox_inboxevent AS event
        WHERE {_HELD} AND NOT (
            (SELECT ordered FROM webhook_inbox_webhookendpoint WHERE id = event.endpoint_id) AND {_BLOCKED}
        ) FOR NO KEY UPDATE SKIP LOCKED
    ))
    RETURNING 1
""")

# Some senders name the account in only some of an object's events, and format 1 had fewer scopes. It also had fewer
# times, and an arrival is later than the time that the body would have given: so with such an event, both must agree.
_COMPLETED = f"""other.done ->> %(handler)s::text = '{DONE}' AND other.message_id <> event.message_id AND (
    SELECT (object_scope = %(object_scope)s OR (format_version = 1 AND object_scope = ''))
    AND (%(account)s::text = '' OR account IN (%(account)s::text, ''))
    AND (id > %(id)s OR NOT (%(is_undated)s OR (format_version = 1 AND occurred_at IS NULL)))
    FROM webhook_inbox_message WHERE id = other.message_id
)"""
_LATER_COMPLETED = " OR ".join(
    _first_other(status, where=_COMPLETED, after="%(order_at)s, %(stage)s, %(after_id)s")
    for status in ("processed", "processing", "retrying", "failed")
)
_HAS_DONE_LATER = Statement(
    f"SELECT {_LATER_COMPLETED} FROM webhook_inbox_inboxevent AS event WHERE message_id = %(id)s"
)


def is_ordered(job: Job) -> bool:
    return bool(job.lane.ordered and job.fields["object_id"])


def place(job: Job) -> tuple[float, int, int]:
    """Order is time, then stage, then arrival."""
    return job.fields["order_at"], job.fields["stage"], job.pk


def is_undated_in_format_1(job: Job) -> bool:
    return bool(job.fields["format_version"] == 1 and job.fields["occurred_at"] is None)


def line_up(connection: BaseDatabaseWrapper, claim: Claim, jobs: list[Job]) -> list[Job]:
    """Hold back the jobs that must wait for an event outside the claim, and put the others in their order."""
    if not (ordered := sorted(filter(is_ordered, jobs), key=place)):
        return jobs
    blocked = {pk for (pk,) in _HOLD_BLOCKED(connection, ids=[job.pk for job in ordered], claim=claim.token)}
    latest: dict[tuple[int, str], Job] = {}
    for job in ordered:
        key = job.lane.endpoint_id, job.fields["object_id"]
        job.is_held, job.predecessor, latest[key] = job.pk not in blocked, latest.get(key), job
    in_order = iter(ordered)
    return [next(in_order) if is_ordered(job) else job for job in jobs]


def release_successors(connection: BaseDatabaseWrapper, jobs: Iterable[Job], most: int, now: float) -> bool:
    """Make up to `most` held events of each of these jobs' objects ready, if their way is clear."""
    if not (ids := [job.pk for job in jobs if is_ordered(job)]):
        return False
    released = [
        _RELEASE_NEXT(connection, endpoint=endpoint, object=object_id, most=most, now=now)
        for endpoint, object_id in _OBJECTS_WITH_HELD(connection, ids=ids)
    ]
    return any(released)


def release_forgotten(connection: BaseDatabaseWrapper, now: float) -> int:
    """Release events that wait for nothing, as after a crash, an erasure or a cancelled replay."""
    return len(_RELEASE_FORGOTTEN(connection, now=now))


def has_done_later(job: Job, handler_name: str, after_id: int) -> bool:
    """Say whether the handler is done with another event of the object, past the job's time and stage with this id."""
    fields = {name: job.fields[name] for name in ("id", "order_at", "stage", "object_scope", "account")}
    fields.update(handler=handler_name, after_id=after_id, is_undated=is_undated_in_format_1(job))
    rows = _HAS_DONE_LATER(database.connection(), **fields)
    return any(found for (found,) in rows)
