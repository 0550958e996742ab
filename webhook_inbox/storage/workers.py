"""Which workers and releases are live, and the tasks that workers share."""

import json
from collections.abc import Collection
from datetime import timedelta
from typing import Any, NamedTuple

from django.db.models import QuerySet
from django.db.models.expressions import RawSQL
from django.db.models.functions import Now

from webhook_inbox.conf import config
from webhook_inbox.models import Release, Upkeep, Worker
from webhook_inbox.storage import sql

_LEASES_TO_LIVE = 1.5


class LiveWorker(NamedTuple):
    name: str
    release: str
    queues: list[str] | None
    is_punctual: bool  # Its last heartbeat is no older than a lease.

    def serves(self, queue: str) -> bool:
        return self.queues is None or queue in self.queues


def live() -> QuerySet[Worker]:
    return Worker.objects.filter(expires__gte=_in_leases(0))


def by_age_of_release() -> list[LiveWorker]:
    """Return the live workers, with those of the release that became live last at the end. Each claim asks."""
    rows = sql.fetch(f"""
        SELECT name, digest, CAST(queues AS text), expires - {sql.clock()}
        FROM webhook_inbox_worker JOIN webhook_inbox_release ON digest = release_id
        WHERE expires >= {sql.clock()} ORDER BY live_since, digest
    """)
    late = (_LEASES_TO_LIVE - 1) * config().LEASE_TIMEOUT
    return [LiveWorker(name, digest, queues and json.loads(queues), left > late) for name, digest, queues, left in rows]


def paused_handlers() -> set[str]:
    return {name for (name,) in sql.fetch("SELECT name FROM webhook_inbox_pausedhandler")}


def check_in(name: str, queues: Collection[str] | None, release: str, handlers: list[Any]) -> None:
    with sql.short_transaction():
        before = Worker.objects.filter(name=name, release=release)
        lease = timedelta(seconds=min(config().LEASE_TIMEOUT, 10**8))
        if last_seen := before.filter(seen_at__lt=Now() - lease).values_list("seen_at", flat=True).first():
            # If the database was away, the others could not check in either. Their releases must not seem ended.
            others = Worker.objects.filter(seen_at__gte=last_seen - lease, expires__lt=_in_leases(0.5))
            names = list(sql.unlocked(others).values_list("name", flat=True))
            Worker.objects.filter(name__in=names).update(expires=_in_leases(0.5))
        elif not (before.exists() or live().filter(release=release).exists()):
            _upsert(Release, "digest", digest=release, handlers=handlers, live_since=Now())
        _upsert(
            Worker,
            "name",
            name=name,
            queues=None if queues is None else sorted(queues),
            handlers=[each[0] for each in handlers],
            release_id=release,
            seen_at=Now(),
            expires=_in_leases(_LEASES_TO_LIVE),
        )


def check_out(name: str, *, stays_listed: bool = False) -> None:
    """End the worker's part in its release. One that runs from cron stays listed for staff until its row expires."""
    row = Worker.objects.filter(name=name)
    if stays_listed:
        row.update(release=None)
    else:
        row.delete()


def take_upkeep(name: str) -> tuple[Upkeep | None, float]:
    """Take the task for one step if it is due and no other worker has it. Otherwise say in how long to ask again."""
    now = sql.now()
    task, _ = Upkeep.objects.get_or_create(name=name)
    if task.due > now:
        return None, task.due - now
    as_read, task.due = Upkeep.objects.filter(name=name, due=task.due), now + config().LEASE_TIMEOUT
    with sql.short_transaction():
        return task if as_read.update(due=task.due) else None, 0


def finish_upkeep(task: Upkeep, position: Any, rest: float) -> None:
    with sql.short_transaction():
        Upkeep.objects.filter(name=task.name, due=task.due).update(position=position, due=sql.now() + rest)


def position_of(name: str) -> Any:
    return Upkeep.objects.filter(name=name).values_list("position", flat=True).first()


def save_position(name: str, position: Any) -> None:
    with sql.short_transaction():
        _upsert(Upkeep, "name", name=name, position=position)


def _upsert(model: Any, key: str, **fields: Any) -> None:
    updated = [name for name in fields if name != key]
    model.objects.bulk_create([model(**fields)], update_conflicts=True, unique_fields=[key], update_fields=updated)


def _in_leases(count: float) -> RawSQL:
    return RawSQL(f"{sql.clock()} + %s", [count * config().LEASE_TIMEOUT])
