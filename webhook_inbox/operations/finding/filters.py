"""The one table of filters. The admin's form, the API's fields and the commands' options are made from it."""

# ruff: noqa: RUF009 (`_filter` returns a `field`.)

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, fields, replace
from datetime import datetime
from enum import Enum, auto
from itertools import islice
from typing import Any, Final

from django.db.models import Q, QuerySet
from django.db.models.expressions import RawSQL
from django.utils.functional import Promise
from django.utils.translation import gettext_lazy as _

from webhook_inbox.exceptions import OperationError
from webhook_inbox.models import InboxEvent, Message, Rejection, Status
from webhook_inbox.models.event import Cleared
from webhook_inbox.operations.finding import conditions as where
from webhook_inbox.operations.finding.kept import kept_requests
from webhook_inbox.operations.finding.selection import CHUNK
from webhook_inbox.operations.finding.times import parse_moment
from webhook_inbox.operations.finding.values import Needle
from webhook_inbox.processing.blanks import is_blank
from webhook_inbox.storage.sql import among
from webhook_inbox.text import excerpt

MOST_VALUE_MATCHES = 100_000
MAX_NUMBER = 2**63 - 1

_NEEDS_A_FILTER = "needs a filter other than the limit, such as endpoint, status or since."


class NotGiven(Enum):
    """What a filter is when it is left out. None cannot mean that, since it is also what a missing id looks like."""

    NOT_GIVEN = auto()


NOT_GIVEN: Final = NotGiven.NOT_GIVEN


@dataclass(frozen=True)
class Filter:
    label: Promise
    help: Promise
    condition: Callable[[str], Q] | None = None  # Only `value` and `limit` are more than a condition.
    on_rejections: Callable[[str], Q] | None = None  # Without it, an erasure by this filter skips kept requests.
    needs: str = ""  # An entry in the table of permissions, beyond that of the operation.
    is_private: bool = False  # It may name a person, so the audit log withholds it.
    is_number: bool = False
    choices: Sequence[tuple[str, Any]] = ()


def _filter(*arguments: Any, default: Any = NOT_GIVEN, **options: Any) -> Any:
    return field(default=default, metadata={"filter": Filter(*arguments, **options)})


@dataclass(frozen=True, kw_only=True, repr=False)
class Filters:
    """Each is text as people type it. An event must pass all that are given, and none may be None or blank."""

    endpoint: str | NotGiven = _filter(_("Endpoint"), _("One endpoint's slug."), where.of_endpoint, where.of_endpoint)
    source: str | NotGiven = _filter(_("Source"), _("A source's name, or outbox."), where.of_source, where.to_source)
    status: str | NotGiven = _filter(
        _("Status"), _("One status, or several with commas."), where.in_statuses, choices=Status.choices
    )
    type: str | NotGiven = _filter(_("Type"), _("A type, or a pattern such as invoice.*"), where.of_type)
    event_id: str | NotGiven = _filter(_("Event id"), _("The sender's id of the event."), where.with_event_id)
    object_id: str | NotGiven = _filter(
        _("Object id"), _("The id of what the event is about."), where.about_object, is_private=True
    )
    account: str | NotGiven = _filter(
        _("Account"), _("The shop, connected account or workspace."), where.of_account, is_private=True
    )
    request_id: str | NotGiven = _filter(_("Request id"), _("A request that brought the event."), where.of_request)
    handler: str | NotGiven = _filter(_("Handler"), _("The events that this handler listens to."), where.of_handler)
    group: str | NotGiven = _filter(_("Failure group"), _("The id of a group of failures."), where.in_group)
    replay: int | NotGiven = _filter(_("Replay"), _("The id of its latest replay."), where.in_replay, is_number=True)
    value: str | int | NotGiven = _filter(  # Whether anything matches tells what a payload holds.
        _("Value"), _("A whole value in the payload. This reads payloads."), needs="view_payloads", is_private=True
    )
    since: str | datetime | NotGiven = _filter(
        _("Since"), _("Received at or after this time: an age such as 2h, or ISO 8601."), where.since, where.since
    )
    until: str | datetime | NotGiven = _filter(_("Until"), _("Received before this time."), where.until, where.until)
    limit: int | None = _filter(  # It names nothing, so here None is simply no limit.
        _("Limit"), _("Show only the newest so many, or change only the oldest."), is_number=True, default=None
    )

    @property
    def is_empty(self) -> bool:
        return not self._given().keys() - {"limit"}

    @property
    def needs(self) -> list[str]:
        """The entries in the table of permissions that a user needs to filter like this."""
        return [FILTERS[name].needs for name in self._given() if FILTERS[name].needs]

    def describe(self) -> str:
        """Return words for the audit log, which must not keep what an erasure removes."""
        words = [
            f"{name.replace('_', ' ')} {'(withheld)' if FILTERS[name].is_private else excerpt(str(given), 255)}"
            for name, given in self._given().items()
        ]
        return ", ".join(words) or "all events"

    def events(self, among: QuerySet[InboxEvent] | None = None, *, newest_first: bool = False) -> QuerySet[InboxEvent]:
        """Return the events in order of arrival, in a queryset that can be filtered further.

        Raise OperationError for an unknown name. With `value`, the payloads are searched here and now.
        """
        self.check()
        passes = [rule(str(given)) for name, given in self._given().items() if (rule := FILTERS[name].condition)]
        if self.status is NOT_GIVEN and self.endpoint is not NOT_GIVEN:
            passes.append(Q(status__in=Status.values))  # The index on the endpoint begins with the status.
        events = (InboxEvent.objects.all() if among is None else among).filter(*passes)
        events = events.order_by("-pk" if newest_first else "pk")
        if self.value is not NOT_GIVEN:
            return events.filter(pk__in=self._ids_with_value(events, newest_first))
        if self.limit is None:
            return events
        ids = events.values_list("pk", flat=True)
        if self.limit <= CHUNK:
            return events.filter(pk__in=list(ids[: self.limit]))
        for last in ids[self.limit - 1 : self.limit]:
            return events.filter(Q(pk__gte=last) if newest_first else Q(pk__lte=last))
        return events

    def events_to_replay(self, among: QuerySet[InboxEvent] | None = None) -> QuerySet[InboxEvent]:
        """Leave the limit to the replay, where it counts only the events that can be replayed."""
        self.check()
        if among is None and self.is_empty:
            raise OperationError(f"A replay {_NEEDS_A_FILTER} To replay every event, set the filter until to 0s.")
        return replace(self, limit=None).events(among)

    def events_to_erase(self, among: QuerySet[InboxEvent] | None = None) -> QuerySet[InboxEvent]:
        """A limit counts only the events that are not erased yet. Events that are named need no filter."""
        self.check(for_erasure=among is None or not self.is_empty)
        events = InboxEvent.objects.all() if among is None else among
        return self.events(events.exclude(cleared=Cleared.ERASED) if self.limit else events)

    def rejection_ids(self) -> Iterator[int]:
        """Yield the kept requests that pass the filters. None can pass one that only events have, such as a status."""
        self.check()
        given = {name: str(each) for name, each in self._given().items() if name != "limit"}
        about = {name: given.pop(name) for name in ("object_id", "account", "value") if name in given}
        passes = [rule(text) for name, text in given.items() if (rule := FILTERS[name].on_rejections)]
        if len(passes) < len(given) or (self.limit and not about):
            return
        rejections = Rejection.objects.filter(*passes).order_by("pk")
        if not about:
            yield from rejections.exclude(body=None, sealed_request="").values_list("pk", flat=True)
            return
        needle = Needle(about["value"]) if "value" in about else None
        for kept in kept_requests(rejections):
            if kept.is_about(about.get("object_id"), about.get("account"), needle):
                yield kept.pk

    def check(self, *, for_erasure: bool = False) -> None:
        for name, given in self._given().items():
            words = name.replace("_", " ")
            # As from a null in a payload, or an unset shell variable. Dropping the filter would select too much.
            # Whitespace is a value that one can look for, but it is nobody's id.
            may_be_whitespace = name == "value" and not for_erasure
            if is_blank(given) and not (may_be_whitespace and isinstance(given, str) and given):
                raise OperationError(f"The filter {words} is given, but empty: {name}={given!r}.")
            if FILTERS[name].is_number and not (isinstance(given, int) and 0 < given <= MAX_NUMBER):
                raise OperationError(f"The {words} must be a whole number, 1 or more.")
        since, until = (None if given is NOT_GIVEN else parse_moment(given) for given in (self.since, self.until))
        if since and until and since >= until:
            raise OperationError("No time is left between since and until. A time such as 2h means two hours ago.")
        if for_erasure and self.is_empty:
            raise OperationError(f"An erasure {_NEEDS_A_FILTER}")

    def _given(self) -> dict[str, object]:
        return {each.name: value for each in fields(self) if (value := getattr(self, each.name)) is not each.default}

    def _ids_with_value(self, events: QuerySet[InboxEvent], newest_first: bool) -> RawSQL:
        found = Needle(str(self.value)).event_ids(events, newest_first=newest_first)
        ids = list(islice(found, min(self.limit or MOST_VALUE_MATCHES + 1, MOST_VALUE_MATCHES + 1)))
        if len(ids) > MOST_VALUE_MATCHES:
            raise OperationError(f"More than {MOST_VALUE_MATCHES:,} events hold this value. Add a filter or a limit.")
        return among(ids)


FILTERS: dict[str, Filter] = {each.name: each.metadata["filter"] for each in fields(Filters)}


def search(text: str) -> QuerySet[InboxEvent]:
    """Return the events with exactly this event id, object id, account or request id."""
    if not text:
        return InboxEvent.objects.none()
    # A union, since an OR across the two tables could use no index.
    messages = [Message.objects.filter(rule(text)).values("pk") for rule in (where.with_event_id, where.of_account)]
    of_object = InboxEvent.objects.filter(where.about_object(text)).values("pk")
    return InboxEvent.objects.filter(pk__in=of_object.union(*messages, *where.brought_by(text)))
