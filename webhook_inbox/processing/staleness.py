"""Whether a handler has already completed a later event of the same object."""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from itertools import product
from typing import Any

from webhook_inbox.models import InboxEvent, Status, WebhookEndpoint, database
from webhook_inbox.models.sql import Statement
from webhook_inbox.processing.handlers import Handler
from webhook_inbox.processing.jobs import Job
from webhook_inbox.processing.ordering import has_done_later, is_undated_in_format_1, place
from webhook_inbox.processing.progress import DONE
from webhook_inbox.providers.registry import provider_class
from webhook_inbox.text import digest

MAX_TIED = 50  # Each pair of tied events is compared. Among more than these, arrival decides.

_FIRST_ID, _LAST_ID = 0, 2**63 - 1
_TAKE_TURN = Statement("SELECT pg_advisory_xact_lock(%(key)s)")


class Staleness:
    """Answers for the events of one call. A later event in the same list counts, since they commit together."""

    def __init__(self, handler: Handler, jobs: Sequence[Job], endpoint_of: Callable[[int], WebhookEndpoint]) -> None:
        self._handler = handler
        self._jobs = jobs
        self._endpoint_of = endpoint_of

    def of(self, job: Job) -> bool:
        if not job.fields["object_id"]:
            return False
        self._wait_for_rivals(job)
        if not provider_class(job.lane.provider).leads_to:
            return self._has_done_after(job, job.pk)
        # Most events have nothing done at their own time and stage or after it, and one query says so.
        if not self._has_done_after(job, _FIRST_ID):
            return False
        if self._has_done_after(job, _LAST_ID):
            return True
        is_outdone = self._loses_the_tie(job)
        return self._has_done_after(job, job.pk) if is_outdone is None else is_outdone

    def _has_done_after(self, job: Job, pk: int) -> bool:
        """Look for another event that is done or listed, past the job's time and stage with this id."""
        after = (*place(job)[:2], pk)
        listed = (other for other in self._by_object[_object(job)] if other is not job and _same_account(other, job))
        is_outdone = any(place(other) > after and _may_outdo(other, job) for other in listed)
        return is_outdone or has_done_later(job, self._handler.name, pk)

    def _loses_the_tie(self, job: Job) -> bool | None:
        """Order the events of the job's time and stage by their payloads. Return None if the provider cannot."""
        if not (leads_to := self._endpoint_of(job.lane.endpoint_id).get_provider().leads_to):
            return None
        same = {name: job.fields[name] for name in ("endpoint_id", "object_id", "object_scope", "order_at", "stage")}
        events = InboxEvent.objects.filter(status__in=Status.values, **same).exclude(object_id="")
        if account := job.fields["account"]:
            events = events.filter(account__in=[account, ""])
        ids = list(events.values_list("pk", flat=True)[: MAX_TIED + 1])
        if len(ids) > MAX_TIED or job.pk not in ids:
            return None
        tied = InboxEvent.objects.only("body", "body_format", "cleared", "done").in_bulk(ids)
        order = in_order({pk: event.payload for pk, event in tied.items()}, leads_to)
        listed = {other.pk for other in self._jobs}
        return any(
            pk in listed or (tied[pk].done or {}).get(self._handler.name) == DONE
            for pk in order[order.index(job.pk) + 1 :]
        )

    @cached_property
    def _by_object(self) -> dict[tuple[Any, ...], list[Job]]:
        jobs: dict[tuple[Any, ...], list[Job]] = {}
        for job in sorted(self._jobs, key=place, reverse=True):
            jobs.setdefault(_object(job), []).append(job)
        return jobs

    def _wait_for_rivals(self, job: Job) -> None:
        """Or two workers could each find their event fresh, and the older one commit last."""
        if (connection := database.connection()).vendor == "postgresql":
            # Lists take one lock for the whole handler: with one for each object, two lists would deadlock.
            scope = () if self._handler.size else _object(job)
            _TAKE_TURN(connection, key=int(digest(self._handler.name, *scope)[:15], 16))


def in_order(payloads: Mapping[int, Any], leads_to: Callable[[Any, Any], bool]) -> list[int]:
    """Return the ids by arrival, but each after those whose payload leads to its own and not the other way round.

    One order for all, and not a verdict for each pair: in a circle of verdicts, every event would be stale.
    """
    present = [pk for pk, payload in payloads.items() if payload is not None]
    leads = {(one, other) for one in present for other in present if leads_to(payloads[one], payloads[other])}
    before = {pk: {one for one in present if (one, pk) in leads and (pk, one) not in leads} for pk in payloads}
    for middle, pk in product(present, present):  # What leads to a predecessor is a predecessor too.
        if middle in before[pk]:
            before[pk] |= before[middle]

    order: list[int] = []

    def add(pk: int) -> None:
        for earlier in sorted(before[pk]):
            if earlier not in order and pk not in before[earlier]:  # Within a circle, arrival decides.
                add(earlier)
        order.append(pk)

    for pk in sorted(payloads):
        if pk not in order:
            add(pk)
    return order


def _object(job: Job) -> tuple[int, str, str]:
    return job.lane.endpoint_id, job.fields["object_id"], job.fields["object_scope"]


def _may_outdo(other: Job, job: Job) -> bool:
    return other.pk > job.pk or not (is_undated_in_format_1(other) or is_undated_in_format_1(job))


def _same_account(one: Job, other: Job) -> bool:
    """Some senders name the account in only some of an object's events."""
    return len({one.fields["account"], other.fields["account"]} - {""}) < 2
