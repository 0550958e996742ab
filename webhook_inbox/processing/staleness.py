"""Whether a handler has already completed a later event of the same object."""

from collections.abc import Callable, Mapping, Sequence
from itertools import product
from typing import Any

from webhook_inbox.exceptions import PermanentError
from webhook_inbox.models import InboxEvent, Status, WebhookEndpoint
from webhook_inbox.processing.plan import DONE
from webhook_inbox.processing.registry import Handler
from webhook_inbox.providers.registry import provider_class
from webhook_inbox.storage import sessions, sql
from webhook_inbox.storage.claims import EventRow
from webhook_inbox.storage.history import has_done_later, is_undated_in_format_1
from webhook_inbox.text import digest

MAX_TIED = 50  # Each pair of tied events is compared. Among more than these, arrival decides.

_FIRST_ID, _LAST_ID = 0, 2**63 - 1


class Staleness:
    """Answers for the events of one call. A later event in the same list counts, since they commit together."""

    def __init__(self, handler: Handler, events: Sequence[EventRow]) -> None:
        self._handler = handler
        self._can_lock = handler.atomic and sessions.sees_later_commits()
        self._by_object: dict[tuple[Any, ...], list[EventRow]] = {}
        for event in sorted(events, key=_place, reverse=True):
            self._by_object.setdefault(_object(event), []).append(event)

    def of(self, event: EventRow, endpoint: WebhookEndpoint) -> bool:
        if not event.object_id:
            return False
        self._wait_for_rivals(event, endpoint)
        if not provider_class(endpoint.provider).leads_to:
            return self._has_done_after(event, event.id)
        # Most events have nothing done at their own time and stage or after it, and one query says so.
        if not self._has_done_after(event, _FIRST_ID):
            return False
        if self._has_done_after(event, _LAST_ID):
            return True
        is_outdone = self._loses_the_tie(event, endpoint)
        return self._has_done_after(event, event.id) if is_outdone is None else is_outdone

    def _wait_for_rivals(self, event: EventRow, endpoint: WebhookEndpoint) -> None:
        """Or two workers could each find their event fresh, and the older one commit last."""
        if self._can_lock:
            # Lists take one lock for the whole handler: with one for each object, two lists would deadlock.
            sql.lock(digest(self._handler.name, *(() if self._handler.size else _object(event))))
        elif not endpoint.ordered:
            cause = "above READ COMMITTED" if self._handler.atomic else "with atomic=False"
            raise PermanentError(
                f"is_stale cannot keep an older event from finishing last {cause}, "
                f"unless the endpoint is ordered. Make {endpoint.slug!r} ordered, then replay."
            )

    def _has_done_after(self, event: EventRow, pk: int) -> bool:
        """Look for another event that is done or listed, past the event's time and stage with this id."""
        after = (event.order_at, event.stage, pk)
        listed = (each for each in self._by_object[_object(event)] if each is not event and _same_account(each, event))
        is_outdone = any(_place(other) > after and _may_outdo(other, event) for other in listed)
        return is_outdone or has_done_later(event, self._handler.name, pk)

    def _loses_the_tie(self, event: EventRow, endpoint: WebhookEndpoint) -> bool | None:
        """Order the events of the same time and stage by their payloads. Return None if the provider cannot."""
        if not (leads_to := endpoint.get_provider().leads_to):
            return None
        same = {
            name: getattr(event, name) for name in ("endpoint_id", "object_id", "object_scope", "order_at", "stage")
        }
        events = InboxEvent.objects.filter(status__in=Status.values, **same).exclude(object_id="")
        if event.account:
            events = events.filter(account__in=[event.account, ""])
        ids = list(events.values_list("pk", flat=True)[: MAX_TIED + 1])
        if len(ids) > MAX_TIED or event.id not in ids:
            return None
        tied = InboxEvent.objects.only("body", "body_format", "cleared", "done").in_bulk(ids)
        order = in_order({pk: each.payload for pk, each in tied.items()}, leads_to)
        listed = {other.id for other in self._by_object[_object(event)]}
        return any(
            pk in listed or (tied[pk].done or {}).get(self._handler.name) == DONE
            for pk in order[order.index(event.id) + 1 :]
        )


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


def _place(event: EventRow) -> tuple[float, int, int]:
    return event.order_at, event.stage, event.id


def _object(event: EventRow) -> tuple[int, str, str]:
    return event.endpoint_id, event.object_id, event.object_scope


def _may_outdo(other: EventRow, event: EventRow) -> bool:
    return other.id > event.id or not (is_undated_in_format_1(other) or is_undated_in_format_1(event))


def _same_account(one: EventRow, other: EventRow) -> bool:
    """Some senders name the account in only some of an object's events."""
    return len({one.account, other.account} - {""}) < 2
