"""The one set of filters that the admin, the command line and the API share."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, fields
from datetime import datetime
from enum import Enum, auto
from itertools import islice
from typing import Any, Final

from django.db.models import Q, QuerySet
from django.db.models.expressions import RawSQL

from webhook_inbox.exceptions import OperationError
from webhook_inbox.models import Attempt, Duplicate, InboxEvent, Message, Rejection, Status, WebhookEndpoint
from webhook_inbox.models.event import hash_of_id
from webhook_inbox.models.validation import OUTBOX
from webhook_inbox.operations.finding.kept import kept_requests
from webhook_inbox.operations.finding.lookup import find_endpoint, find_handler_name
from webhook_inbox.operations.finding.selection import CHUNK, as_one_parameter
from webhook_inbox.operations.finding.times import parse_moment
from webhook_inbox.operations.finding.values import Needle
from webhook_inbox.operations.health.failures import UNSETTLED
from webhook_inbox.processing.blanks import is_blank
from webhook_inbox.processing.handlers import registry
from webhook_inbox.text import did_you_mean, excerpt, indexable, storable

MOST_VALUE_MATCHES = 100_000

_PRIVATE = ("value", "object_id", "account")
_SHARED_WITH_REJECTIONS = {"endpoint", "source", "since", "until", "limit", *_PRIVATE}
_GLOB_PART = re.compile(r"(\*+)|(\?)|\[(!?+)(.[^\]]*)\]|.", re.DOTALL)


class NotGiven(Enum):
    """What a filter is when it is left out. None cannot mean that, since it is also what a missing id looks like."""

    NOT_GIVEN = auto()


NOT_GIVEN: Final = NotGiven.NOT_GIVEN


@dataclass(frozen=True, kw_only=True, repr=False)
class Filters:
    """Each is text as people type it. An event must pass all that are given, and none may be None or blank."""

    endpoint: str | NotGiven = NOT_GIVEN
    source: str | NotGiven = NOT_GIVEN
    status: str | NotGiven = NOT_GIVEN  # One, or several with commas.
    type: str | NotGiven = NOT_GIVEN  # A glob.
    event_id: str | NotGiven = NOT_GIVEN
    object_id: str | NotGiven = NOT_GIVEN
    account: str | NotGiven = NOT_GIVEN
    handler: str | NotGiven = NOT_GIVEN  # The events that it listens to; if it is gone, those that it failed on.
    group: str | NotGiven = NOT_GIVEN
    value: str | int | NotGiven = NOT_GIVEN
    since: str | datetime | NotGiven = NOT_GIVEN
    until: str | datetime | NotGiven = NOT_GIVEN  # Exclusive.
    limit: int | None = None  # It names nothing, so here None is simply no limit.
    request_id: str | NotGiven = NOT_GIVEN

    @property
    def is_empty(self) -> bool:
        return not self._given().keys() - {"limit"}

    def describe(self) -> str:
        """Return words for the audit log, which must not keep what an erasure removes."""
        words = [
            f"{name.replace('_', ' ')} {'(withheld)' if name in _PRIVATE else excerpt(str(given), 255)}"
            for name, given in self._given().items()
        ]
        return ", ".join(words) or "all events"

    def events(self, among: QuerySet[InboxEvent] | None = None, *, newest_first: bool = False) -> QuerySet[InboxEvent]:
        """Return the events in order of arrival, in a queryset that can be filtered further.

        Raise OperationError for an unknown name. With `value`, the payloads are searched here and now.
        """
        self.check()
        events = (InboxEvent.objects.all() if among is None else among).filter(*self._conditions())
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

    def rejection_ids(self) -> Iterator[int]:
        """Yield the kept requests that pass the filters. None can pass one that only events have, such as a status."""
        self.check()
        given = self._given()
        about = {name: str(given[name]) for name in _PRIVATE if name in given}
        if given.keys() - _SHARED_WITH_REJECTIONS or (self.limit and not about):
            return
        rejections = Rejection.objects.filter(*self._scope()).order_by("pk")
        if self.source is not NOT_GIVEN:
            rejections = rejections.filter(endpoint__source=storable(self.source))
        if not about:
            yield from rejections.exclude(body=None, sealed_request="").values_list("pk", flat=True)
            return
        needle = Needle(about["value"]) if "value" in about else None
        for kept in kept_requests(rejections):
            if kept.is_about(about.get("object_id"), about.get("account"), needle):
                yield kept.pk

    def _given(self) -> dict[str, object]:
        given = {field.name: value for field in fields(self) if (value := getattr(self, field.name)) is not NOT_GIVEN}
        if self.limit is None:
            del given["limit"]
        return given

    def check(self, *, for_erasure: bool = False) -> None:
        for name, given in self._given().items():
            # As from a null in a payload, or an unset shell variable. Dropping the filter would select too much.
            # Whitespace is a value that one can look for, but it is nobody's id.
            may_be_whitespace = name == "value" and not for_erasure
            if is_blank(given) and not (may_be_whitespace and isinstance(given, str) and given):
                raise OperationError(f"The filter {name.replace('_', ' ')} is given, but empty: {name}={given!r}.")
        if self.limit is not None and not 0 < self.limit < 2**63:
            raise OperationError("The limit must be a whole number, 1 or more.")

    def _scope(self) -> Iterator[Q]:
        if self.endpoint is not NOT_GIVEN:
            yield Q(endpoint=find_endpoint(self.endpoint))
        since, until = (None if given is NOT_GIVEN else parse_moment(given) for given in (self.since, self.until))
        if since and until and since >= until:
            raise OperationError("No time is left between since and until. A time such as 2h means two hours ago.")
        if since:
            yield Q(received_at__gte=since)
        if until:
            yield Q(received_at__lt=until)

    def _conditions(self) -> Iterator[Q]:
        yield from self._scope()
        if self.status is NOT_GIVEN and self.endpoint is not NOT_GIVEN:
            yield Q(status__in=Status.values)  # The index on the endpoint begins with the status.
        rules = {
            "source": lambda source: _of_source(_known_source(source)),
            "status": _in_statuses,
            "type": _of_type,
            "event_id": _with_event_id,
            "object_id": _about_object,
            "account": _of_account,
            "handler": _of_handler,
            "group": _in_group,
            "request_id": _of_request,
        }
        yield from (rules[name](str(given)) for name, given in self._given().items() if name in rules)

    def _ids_with_value(self, events: QuerySet[InboxEvent], newest_first: bool) -> RawSQL:
        found = Needle(str(self.value)).event_ids(events, newest_first=newest_first)
        ids = list(islice(found, min(self.limit or MOST_VALUE_MATCHES + 1, MOST_VALUE_MATCHES + 1)))
        if len(ids) > MOST_VALUE_MATCHES:
            raise OperationError(f"More than {MOST_VALUE_MATCHES:,} events hold this value. Add a filter or a limit.")
        return as_one_parameter(ids)


def search(text: str) -> QuerySet[InboxEvent]:
    """Return the events with exactly this event id, object id, account or request id."""
    if not text:
        return InboxEvent.objects.none()
    # A union, since an OR across the two tables could use no index.
    messages = [Message.objects.filter(rule(text)).values("pk") for rule in (_with_event_id, _of_account)]
    return InboxEvent.objects.filter(
        pk__in=InboxEvent.objects.filter(_about_object(text)).values("pk").union(*messages, *_brought_by(text))
    )


def _with_event_id(event_id: str) -> Q:
    return Q(id_hash=hash_of_id(storable(event_id)), event_id=storable(event_id))


def _about_object(object_id: str) -> Q:
    return Q(object_id=indexable(object_id)) & ~Q(object_id="")  # SQLite wants a partial index's condition repeated.


def _of_account(account: str) -> Q:
    return Q(account=indexable(account)) & ~Q(account="")


def _of_request(request_id: str) -> Q:
    first, again = _brought_by(request_id)
    return Q(pk__in=first.union(again))


def _brought_by(request_id: str) -> tuple[QuerySet[Any, Any], QuerySet[Any, Any]]:
    """Return the ids of the events that a request stored, and of those of which it brought a duplicate."""
    same = Q(request_id=storable(request_id))
    return Message.objects.filter(same).values("pk"), Duplicate.objects.filter(same).values("event")


def _known_source(source: str) -> str:
    known = {OUTBOX, *WebhookEndpoint.objects.values_list("source", flat=True).distinct()}
    if source not in known:
        raise OperationError(f"No endpoint has the source {source!r}.{did_you_mean(source, known)}")
    return source


def _of_source(source: str) -> Q:
    if source == OUTBOX:
        return Q(emitted_by__isnull=False)
    return Q(endpoint__in=WebhookEndpoint.objects.filter(source=source), status__in=Status.values, emitted_by=None)


def _in_statuses(text: str) -> Q:
    statuses = [status.strip() for status in text.split(",")]
    for status in statuses:
        if status not in Status.values:
            advice = did_you_mean(status.lower(), Status.values) or f" There are: {', '.join(Status.values)}."
            raise OperationError(f"There is no status {status!r}.{advice}")
    return Q(status__in=statuses)


def _of_type(pattern: str) -> Q:
    pattern = storable(pattern)
    if not any(wildcard in pattern for wildcard in "*?["):
        return Q(event_type=pattern)
    regex = rf"(?s)^{_GLOB_PART.sub(_as_regex, pattern)}\Z"
    try:
        re.compile(regex)
    except re.error:
        raise OperationError(f"{pattern!r} is not a pattern such as invoice.*") from None
    # The prefix is far cheaper to try than the regex, and rules out most rows.
    prefix = re.split(r"[*?[]", pattern)[0]
    return Q(event_type__startswith=prefix) & (Q(event_type=pattern) | Q(event_type__regex=regex))


def _as_regex(part: re.Match[str]) -> str:
    """Spell a part of a glob so that Python and PostgreSQL both read it, which `fnmatch.translate` does not."""
    stars, question_mark, negation, members = part.groups()
    if members:
        return f"[{'^' if negation else ''}{'-'.join(map(re.escape, members.split('-')))}]"
    return ".*" if stars else "." if question_mark else re.escape(part[0])


def _of_handler(name: str) -> Q:
    failing = Q(pk__in=Attempt.objects.filter(handler=find_handler_name(name), is_open=True).values("event"))
    if not (handler := registry.handlers.get(name)):
        return failing
    return _of_source(handler.source) & Q(*map(_of_type, handler.patterns), _connector=Q.OR)


def _in_group(group: str) -> Q:
    failures = Attempt.objects.filter(is_open=True)
    if not (members := failures.filter(group=storable(group))).exists():
        groups = failures.values_list("group", flat=True).distinct()
        raise OperationError(f"No event is in a failure group {group!r}.{did_you_mean(group, groups)}")
    return Q(pk__in=members.values("event"), status__in=UNSETTLED)
