"""Taking events, keeping them, and giving them back."""

import secrets
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from django.db.backends.base.base import BaseDatabaseWrapper

from webhook_inbox.conf import config
from webhook_inbox.models.sql import CLOCK, Statement

MOST_BYTES = 16 * 1024 * 1024

# The status of an event that waits to be run, for the SET clause of a statement that takes it from a worker.
WAITING = "CASE WHEN done IS NULL AND retries IS NULL AND replayed_from = '' THEN 'received' ELSE 'retrying' END"


class Lane(NamedTuple):
    """An endpoint with events that are ready."""

    endpoint_id: int
    source: str
    queue: str
    ordered: bool
    provider: str


# Hops from one endpoint's ready events to the next, so a paused endpoint's million cost one index probe.
_LANES = Statement("""
    WITH RECURSIVE waiting(endpoint_id) AS (
        SELECT %(after)s::bigint
        UNION ALL
        SELECT (
            SELECT endpoint_id FROM webhook_inbox_inboxevent WHERE ready AND endpoint_id > waiting.endpoint_id
            ORDER BY endpoint_id, priority, message_id LIMIT 1
        ) FROM waiting WHERE endpoint_id IS NOT NULL
    )
    SELECT id, source, queue, ordered, provider FROM webhook_inbox_webhookendpoint
    WHERE id = ANY(ARRAY(
        SELECT endpoint_id FROM waiting WHERE endpoint_id > %(after)s AND (
            SELECT NOT paused AND (%(any_queue)s OR queue = ANY(%(queues)s::text[]))
            FROM webhook_inbox_webhookendpoint WHERE id = waiting.endpoint_id
        ) LIMIT %(most)s
    ))
""")

_CLAIM = Statement(f"""
    WITH picked AS MATERIALIZED (
        SELECT message_id, endpoint_id, priority, size FROM webhook_inbox_inboxevent
        WHERE ready AND endpoint_id = ANY(%(endpoints)s::bigint[])
        ORDER BY endpoint_id, priority, message_id LIMIT %(most)s
        FOR NO KEY UPDATE SKIP LOCKED
    ), weighed AS (
        SELECT message_id, sum(size) OVER (ORDER BY endpoint_id, priority, message_id) - size AS bytes_before
        FROM picked
    )
    UPDATE webhook_inbox_inboxevent
    SET status = 'processing', ready = false, claim = %(claim)s, step = 0, lease_expires = {CLOCK} + %(lease)s
    WHERE message_id = ANY(ARRAY(SELECT message_id FROM weighed WHERE bytes_before < {MOST_BYTES}))
    RETURNING message_id, endpoint_id
""")

_RELEASE = Statement(f"""
    UPDATE webhook_inbox_inboxevent SET status = {WAITING}, ready = true, claim = NULL
    WHERE message_id = ANY(%(ids)s::bigint[]) AND claim = %(claim)s
""")

_SUSPECT = Statement("""
    UPDATE webhook_inbox_inboxevent SET suspect = true WHERE message_id = ANY(%(ids)s::bigint[]) AND claim = %(claim)s
""")

_RENEW = Statement(f"""
    INSERT INTO webhook_inbox_lease (claim, expires) VALUES (%(claim)s, {CLOCK} + %(lease)s)
    ON CONFLICT (claim) DO UPDATE SET expires = excluded.expires
""")

# By this label the rescuer finds the transaction of a frozen worker, and frees its locks.
SET_LABEL = Statement("SELECT set_config('application_name', %(label)s, true)")


def label(token: int) -> str:
    return f"webhook_inbox claim {token}"


@dataclass(slots=True)
class Claim:
    """Events that one worker holds. Every later write to them must name the token."""

    token: int
    ids: list[int]
    lanes: dict[int, Lane]
    left_some: bool  # Whether more events may be ready.
    # What was running when the worker met a fault. If it is the cause, it must not run first in line for ever.
    suspects: Sequence[int] = ()

    def release(self, connection: BaseDatabaseWrapper, ids: Sequence[int]) -> None:
        if self.suspects:
            _SUSPECT(connection, ids=list(self.suspects), claim=self.token)
        if ids:
            _RELEASE(connection, ids=list(ids), claim=self.token)

    def renew(self, connection: BaseDatabaseWrapper) -> None:
        _RENEW(connection, claim=self.token, lease=config().LEASE_TIMEOUT)

    @property
    def queues(self) -> set[str]:
        return {lane.queue for lane in self.lanes.values()}


@dataclass
class Rota:
    """Claims from the endpoints in turn, so that one's backlog does not starve another."""

    queues: Collection[str] | None  # None is every queue.
    _after: int = field(default=0, init=False)
    _sizes: dict[int, int] = field(default_factory=dict, init=False)  # By endpoint, so a slow one slows no other.

    def claim(self, connection: BaseDatabaseWrapper, most: int) -> Claim | None:
        began_midway = self._after > 0
        claim = self._claim_onward(connection, most)
        if claim is None and began_midway:
            return self._claim_onward(connection, most)
        return claim

    def note_turn(self, claim: Claim, served: Collection[int], size: int) -> None:
        """Learn how many events to take next time, and go on with the first endpoint whose events only waited."""
        for pk in claim.lanes:
            self._sizes[pk] = size if pk in served else self._sizes.get(pk, size)
        if passed_over := [pk for pk in sorted(claim.lanes)[1:] if pk not in served]:
            self._after = passed_over[0] - 1

    def _claim_onward(self, connection: BaseDatabaseWrapper, most: int) -> Claim | None:
        after, self._after = self._after, 0
        # One lane more than can be served tells whether the round ends with this claim.
        rows = _LANES(
            connection, after=after, any_queue=self.queues is None, queues=list(self.queues or ()), most=most + 1
        )
        if not (lanes := {row[0]: Lane(*row) for row in rows}):
            return None
        token, most = secrets.randbits(63), self._sizes.get(min(lanes), most)
        claimed = _CLAIM(connection, endpoints=list(lanes), most=most, claim=token, lease=config().LEASE_TIMEOUT)
        if not claimed:
            return None
        served = {endpoint_id for _, endpoint_id in claimed}
        self._after = max(served) if max(served) < max(lanes) else 0
        left_some = len(claimed) == most or bool(after or self._after)
        return Claim(token, [pk for pk, _ in claimed], {pk: lanes[pk] for pk in served}, left_some)
