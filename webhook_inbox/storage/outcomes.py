"""What comes of a run: the one guarded write that makes a handler's effects happen once."""

import json
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from django.db.models import F
from django.utils import timezone

from webhook_inbox.models import Attempt, InboxEvent, Job, Status, database
from webhook_inbox.models.event import FINISHED, Cleared, Priority
from webhook_inbox.storage import sql
from webhook_inbox.storage.claims import Claim, ClaimLost

# The claim shuts out a worker that was taken for dead. The step shuts out this very worker after a commit whose answer
# it never heard, when what it remembers is no longer what is stored.
GUARD = "AND claim = %s AND step = %s"

# Nearly every mark is of the first kind, and each column that it leaves out saves time.
_FINISH = "status = %s, done = %s, finished_at = %s, claim = NULL, due = NULL"
_SAVE = f"""
    status = %s, done = %s, finished_at = %s, claim = %s, forced = %s, due = %s, hold = %s, suspect = %s, running = %s,
    step = step + 1, replayed_from = '',
    priority = CASE WHEN priority = {Priority.LIVE} THEN {Priority.RETRY} ELSE priority END
"""


class Change(NamedTuple):
    """A claimed event's next state, which holds only once it is committed."""

    event_id: int
    step: int  # At which the row must be.
    status: str
    done: Mapping[str, str]
    forced: Mapping[str, int]
    jobs: Collection[Job] | None  # None leaves them as they are.
    due: float | None = None
    hold: str = ""
    suspect: bool = False
    running: str = ""
    is_plain: bool = False  # It finishes an event that was never replayed, forced or suspected.


def save(claim: Claim, changes: Sequence[Change]) -> None:
    """Raise ClaimLost, so that the caller's transaction rolls back, unless every event is still this claim's."""
    now = database.connection().ops.adapt_datetimefield_value(timezone.now())
    alike: dict[tuple[Any, ...], list[int]] = {}
    for each in changes:
        key: tuple[Any, ...] = (each.step, each.status, tuple(each.done.items()))
        if not each.is_plain:
            token = claim.token if each.status == Status.PROCESSING else None
            forced = json.dumps(each.forced) if each.forced else None
            key += (token, forced, each.due, each.hold, each.suspect, each.running)
        alike.setdefault(key, []).append(each.event_id)
    with sql.hot_cursor() as cursor:
        for (step, status, done, *others), ids in alike.items():
            which, chosen = (
                ("= %s", ids) if len(ids) == 1 else (f"IN ({(listed := sql.among(ids)).sql})", listed.params)
            )
            values = [str(status), _as_json(done), now if status in FINISHED else None, *others]
            cursor.execute(
                f"UPDATE webhook_inbox_inboxevent SET {_SAVE if others else _FINISH} WHERE message_id {which} {GUARD}",
                [*values, *chosen, claim.token, step],
            )
            if cursor.rowcount != len(ids):
                raise ClaimLost
    if ids := [each.event_id for each in changes if each.jobs is not None]:
        Job.objects.filter(event__in=sql.among(ids)).delete()
        Job.objects.bulk_create(job.changed() for each in changes for job in each.jobs or ())
        unfinished = {(each.event_id, job.handler) for each in changes for job in each.jobs or ()}
        _close_attempts(ids, lambda attempt: attempt not in unfinished)


def _close_attempts(event_ids: Collection[int], is_over: Callable[[tuple[int, str]], bool]) -> None:
    # With `is_open` in the WHERE clause, statistics from before an outage would have every open failure read.
    rows = Attempt.objects.filter(event__in=sql.among(event_ids)).values_list("pk", "is_open", "event", "handler")
    if over := [pk for pk, is_open, event_id, handler in rows if is_open and is_over((event_id, handler))]:
        Attempt.objects.filter(pk__in=sql.among(over)).update(is_open=False)


@lru_cache
def _as_json(marks: tuple[tuple[str, str], ...]) -> str | None:
    return json.dumps(dict(marks)) if marks else None


def is_held(claim: Claim, steps: Mapping[int, int]) -> bool:
    """Say whether the claim still has each of the events, at that step."""
    stored = InboxEvent.objects.filter(pk__in=sql.among(steps)).values_list("pk", "claim", "step")
    return set(stored) == {(pk, claim.token, step) for pk, step in steps.items()}


def add_attempts(attempts: Sequence[Attempt]) -> None:
    """Record failed runs. One that is open takes the place of its handler's last in the failure groups."""
    if renewed := {(each.event_id, each.handler) for each in attempts if each.is_open}:
        _close_attempts({event_id for event_id, _ in renewed}, renewed.__contains__)
    for attempt in attempts:
        if not is_intact(attempt.event_id, lock=True):  # An error may quote the payload, which must not come back.
            attempt.error = attempt.traceback = ""
    Attempt.objects.bulk_create(attempts)


def is_intact(event_id: int, *, lock: bool) -> bool:
    """Say whether the event is not erased. With `lock`, an erasure then waits for this transaction."""
    intact = InboxEvent.objects.filter(pk=event_id).exclude(cleared=Cleared.ERASED)
    # Unlike a bare lock, a write also works on SQLite, and is noticed by an erasure under REPEATABLE READ.
    return bool(intact.update(step=F("step")) if lock else intact.exists())


def take_once_key(digest: str) -> bool:
    """Say whether the `once_per` key was free. A rival with the same key waits here for our commit or rollback."""
    return bool(sql.execute("INSERT INTO webhook_inbox_oncekey VALUES (%s) ON CONFLICT DO NOTHING", [digest]))
