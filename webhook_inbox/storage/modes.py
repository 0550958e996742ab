"""Keeping a sender's test-mode events from the handlers of an endpoint that carries real money."""

from collections.abc import Sequence
from contextlib import suppress

from webhook_inbox.models import EndpointMode, InboxEvent, Message, Status, WebhookEndpoint, database
from webhook_inbox.providers import Event, formats

_RECENT_EVENTS = 500  # Of each status.
_READ_AT_ONCE = 25


def ignore_other_mode(endpoint: WebhookEndpoint, events: Sequence[Event], *, ask: bool) -> bool:
    """Mark as ignored the events of a mode that the endpoint does not take. They are about to be stored.

    Return whether some are left unmarked only because it has had no live event. Another process may store the first
    at any moment, so the INSERT has to check that. Without `ask`, the database is not asked beforehand.
    """
    modes = {event.is_live for event in events if event.is_live is not None}
    if True in modes and not endpoint.is_known_to_be_live:
        # Before the event is stored, or a test-mode one could slip in after it.
        _write_mode(endpoint, is_live=True)
        endpoint.is_known_to_be_live = not database.connection().in_atomic_block  # Or it may be rolled back.
    reasons = {mode: reason_to_ignore(endpoint, mode, ask=ask) for mode in modes}
    for event in events:
        if event.is_live is not None:
            event.ignored_because = event.ignored_because or reasons[event.is_live]
    return reasons.get(False) == "" and _wanted_mode(endpoint) is None


def reason_to_ignore(endpoint: WebhookEndpoint, is_live: bool | None, *, ask: bool = True) -> str:
    match is_live, _wanted_mode(endpoint):
        case True, False:
            return "A live event at a test-mode endpoint."
        case False, True:
            return "A test-mode event at a live endpoint."
        case False, None if endpoint.is_known_to_be_live or (ask and _has_stored_a_live_event(endpoint)):
            return "A test-mode event at an endpoint that gets live events. To handle both, set livemode to 'both'."
    return ""


def _wanted_mode(endpoint: WebhookEndpoint) -> object:
    return (endpoint.declaration().get("options", endpoint.options) or {}).get("livemode")


def _has_stored_a_live_event(endpoint: WebhookEndpoint) -> bool:
    recorded = EndpointMode.objects.filter(endpoint=endpoint).values_list("is_live", flat=True)
    if (is_live := recorded.first()) is None:
        # Its events may be older than this table, so they are read, once.
        _write_mode(endpoint, is_live=_has_recent_live_event(endpoint))
        is_live = recorded.get()
    endpoint.is_known_to_be_live = is_live and not database.connection().in_atomic_block
    return is_live


def _has_recent_live_event(endpoint: WebhookEndpoint) -> bool:
    provider = endpoint.get_provider()
    for status in Status.values:
        recent = InboxEvent.objects.filter(endpoint=endpoint, status=status, cleared="").order_by("-received_at")
        ids = list(recent.values_list("pk", flat=True)[:_RECENT_EVENTS])
        for start in range(0, len(ids), _READ_AT_ONCE):
            some = Message.objects.filter(pk__in=ids[start : start + _READ_AT_ONCE], emitted_by=None)
            for body, body_format in some.values_list("body", "body_format"):
                with suppress(*formats.UNREADABLE):
                    if provider.mode_of(formats.parse(bytes(body), body_format)):
                        return True
    return False


@database.retried_on_conflict
def _write_mode(endpoint: WebhookEndpoint, *, is_live: bool) -> None:
    """Live is for good: only a row that says otherwise is changed."""
    EndpointMode.objects.bulk_create([EndpointMode(endpoint=endpoint, is_live=is_live)], ignore_conflicts=True)
    if is_live:
        EndpointMode.objects.filter(endpoint=endpoint, is_live=False).update(is_live=True)
