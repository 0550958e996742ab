"""Labelling events for a replay, and taking the label off again."""

import time
from collections.abc import Iterable

from django.db.models import F

from webhook_inbox.models import InboxEvent, Replay, Status
from webhook_inbox.models.event import Priority
from webhook_inbox.storage import ordering, sql


def label(ids: list[int], replay_id: int, start: float, interval: float) -> int:
    """Make the events due from `start` on, one in each interval. One that has changed meanwhile is left out."""
    return sql.execute(
        f"""
        UPDATE webhook_inbox_inboxevent
        SET replayed_from = CASE WHEN replayed_from = '' THEN status ELSE replayed_from END,
            status = 'retrying', replay_id = %s, priority = {Priority.REPLAY}, hold = '', handed_to = '',
            ready = %s, due = %s + %s * line.place
        FROM (
            SELECT message_id AS id, row_number() OVER (ORDER BY message_id) - 1 AS place
            FROM webhook_inbox_inboxevent WHERE message_id IN ({sql.id_list(ids)})
        ) AS line
        WHERE message_id = line.id AND message_id IN ({sql.id_list(ids)})
        AND status NOT IN ('received', 'processing') AND cleared = ''
        """,
        [replay_id, not interval, start, interval],
    )


def forced_handlers(replay_ids: Iterable[int | None]) -> dict[int | None, str]:
    return dict(Replay.objects.filter(pk__in=list(filter(None, replay_ids))).values_list("pk", "forced_handler"))


def cancel(ids: list[int], replay_id: int) -> int:
    """Put those of the events that no worker has begun back as they were."""
    labelled = InboxEvent.objects.filter(pk__in=sql.among(ids), replay=replay_id, status=Status.RETRYING)
    undone = {"replay": None, "replayed_from": "", "hold": "", "handed_to": ""}
    # The worker works out again when an event that was retrying is due.
    count = labelled.filter(replayed_from=Status.RETRYING).update(ready=True, due=time.time(), **undone)
    settled = labelled.exclude(replayed_from__in=["", Status.RETRYING])  # A worker may have given one back just now.
    count += settled.update(status=F("replayed_from"), ready=False, due=None, **undone)
    ordering.release_successors_on_commit(ids)
    return count
