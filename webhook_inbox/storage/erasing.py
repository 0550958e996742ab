"""Taking erased events out of the queue, and away from the workers that hold them."""

from collections.abc import Collection
from contextvars import ContextVar
from dataclasses import dataclass, field

from django.utils import timezone

from webhook_inbox.models import Attempt, InboxEvent, Job, Message, Status
from webhook_inbox.models.event import UNFINISHED, Cleared
from webhook_inbox.storage import ordering, sql

STOPPED_BY_ERASURE = (*UNFINISHED, Status.FAILED)


class ErasedTooEarly(BaseException):
    """Stops a handler that is about to erase its event while other handlers of that event have yet to run."""


@dataclass
class Erasures:
    """What one run of a handler has erased. Its own events stay with its worker, so that the run can commit."""

    own: Collection[int]
    still_needed: set[int]  # Those of its own on which other handlers should run first.
    refused: set[int] = field(default_factory=set)  # Those of them that it has tried to erase.
    erased: set[int] = field(default_factory=set)  # Of all claimed events.


in_this_run: ContextVar[Erasures | None] = ContextVar("erasures", default=None)


def lock_events(ids: list[int]) -> None:
    list(InboxEvent.objects.filter(pk__in=ids).order_by("pk").select_for_update(no_key=True).values_list("pk"))


def others_among(ids: list[int]) -> list[int]:
    """Leave out the events whose handler is the one that is erasing."""
    run = in_this_run.get()
    return [pk for pk in ids if not (run and pk in run.own)]


def erase(ids: list[int]) -> None:
    """End the events, and blank all but their bodies. A worker that had one loses its claim, and cannot commit."""
    events = InboxEvent.objects.filter(pk__in=ids)
    if run := in_this_run.get():
        if refused := run.still_needed.intersection(ids):
            run.refused |= refused
            raise ErasedTooEarly
        run.erased.update(events.filter(status=Status.PROCESSING).values_list("pk", flat=True))
    ordering.release_successors_on_commit(ids)
    others = sql.among(others_among(ids))
    InboxEvent.objects.filter(pk__in=others, status__in=STOPPED_BY_ERASURE).update(
        status=Status.IGNORED,
        claim=None,
        ready=False,
        due=None,
        hold="",
        handed_to="",
        replayed_from="",
        finished_at=timezone.now(),
    )
    Job.objects.filter(event__in=others).delete()
    events.exclude(cleared=Cleared.ERASED).update(cleared=Cleared.ERASED, object_id="")
    Message.objects.filter(pk__in=ids).update(account="", object_scope="")
    Attempt.objects.filter(event__in=ids).update(error="", traceback="", is_open=False)
