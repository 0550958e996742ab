"""What each filter asks of a row. An unknown name raises OperationError, and never gives an empty result."""

import re
from typing import Any

from django.db.models import Q, QuerySet

from webhook_inbox.exceptions import OperationError
from webhook_inbox.models import Attempt, Duplicate, Message, Replay, Status, WebhookEndpoint
from webhook_inbox.models.event import hash_of_id
from webhook_inbox.models.validation import OUTBOX
from webhook_inbox.operations.finding.lookup import find_endpoint, find_handler_name
from webhook_inbox.operations.finding.times import parse_moment
from webhook_inbox.operations.health.failures import UNSETTLED
from webhook_inbox.processing.registry import registry
from webhook_inbox.text import did_you_mean, indexable, storable

_GLOB_PART = re.compile(r"(\*+)|(\?)|\[(!?+)(.[^\]]*)\]|.", re.DOTALL)


def of_endpoint(slug: str) -> Q:
    return Q(endpoint=find_endpoint(slug))


def since(moment: str) -> Q:
    return Q(received_at__gte=parse_moment(moment))


def until(moment: str) -> Q:
    return Q(received_at__lt=parse_moment(moment))


def with_event_id(event_id: str) -> Q:
    return Q(id_hash=hash_of_id(storable(event_id)), event_id=storable(event_id))


def about_object(object_id: str) -> Q:
    return Q(object_id=indexable(object_id)) & ~Q(object_id="")  # SQLite wants a partial index's condition repeated.


def of_account(account: str) -> Q:
    return Q(account=indexable(account)) & ~Q(account="")


def of_request(request_id: str) -> Q:
    first, again = brought_by(request_id)
    return Q(pk__in=first.union(again))


def brought_by(request_id: str) -> tuple[QuerySet[Any, Any], QuerySet[Any, Any]]:
    """Return the ids of the events that a request stored, and of those of which it brought a duplicate."""
    same = Q(request_id=storable(request_id))
    return Message.objects.filter(same).values("pk"), Duplicate.objects.filter(same).values("event")


def of_source(source: str) -> Q:
    known = {OUTBOX, *WebhookEndpoint.objects.values_list("source", flat=True).distinct()}
    if source not in known:
        raise OperationError(f"No endpoint has the source {source!r}.{did_you_mean(source, known)}")
    return _of_source(source)


def to_source(source: str) -> Q:
    return Q(endpoint__source=storable(source))


def _of_source(source: str) -> Q:
    if source == OUTBOX:
        return Q(emitted_by__isnull=False)
    return Q(endpoint__in=WebhookEndpoint.objects.filter(source=source), status__in=Status.values, emitted_by=None)


def in_statuses(text: str) -> Q:
    statuses = [status.strip() for status in text.split(",")]
    for status in statuses:
        if status not in Status.values:
            advice = did_you_mean(status.lower(), Status.values) or f" There are: {', '.join(Status.values)}."
            raise OperationError(f"There is no status {status!r}.{advice}")
    return Q(status__in=statuses)


def of_type(pattern: str) -> Q:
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


def of_handler(name: str) -> Q:
    failing = Q(pk__in=Attempt.objects.filter(handler=find_handler_name(name), is_open=True).values("event"))
    if not (handler := registry.handlers.get(name)):
        return failing
    return _of_source(handler.source) & Q(*map(of_type, handler.patterns), _connector=Q.OR)


def in_group(group: str) -> Q:
    failures = Attempt.objects.filter(is_open=True)
    if not (members := failures.filter(group=storable(group))).exists():
        groups = failures.values_list("group", flat=True).distinct()
        raise OperationError(f"No event is in a failure group {group!r}.{did_you_mean(group, groups)}")
    return Q(pk__in=members.values("event"), status__in=UNSETTLED)


def in_replay(number: str) -> Q:
    if not Replay.objects.filter(pk=number).exists():
        raise OperationError(f"There is no replay #{number}.")
    return Q(replay=number)
