import json
from argparse import ArgumentParser
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from django.db.models import QuerySet

from webhook_inbox.exceptions import OperationError
from webhook_inbox.management.base import Problem, Subcommand
from webhook_inbox.management.console import as_json, cell
from webhook_inbox.management.filtering import add_filters, filters_of
from webhook_inbox.models import InboxEvent
from webhook_inbox.operations.finding.filters import search
from webhook_inbox.operations.finding.outcomes import HandlerOutcome, handler_outcomes
from webhook_inbox.operations.finding.payloads import exact_payload
from webhook_inbox.providers import formats
from webhook_inbox.storage import duplicates

DEFAULT_LIMIT = 10

_FIELDS = (
    *("id", "source", "event_id", "event_type", "status", "hold", "ignored_because", "cleared", "object_id"),
    *("account", "schema_version", "occurred_at", "received_at", "finished_at", "request_id", "emitted_by"),
    *("size", "payload_sha256"),
)
_ATTEMPT_FIELDS = ("number", "outcome", "created_at", "duration", "group", "error_type", "error", "traceback")


class Show(Subcommand):
    help = "Show events in full: handlers, errors, headers and payload."

    @classmethod
    def add_arguments(cls, parser: ArgumentParser) -> None:
        parser.add_argument("event", metavar="EVENT", nargs="?", help="An id from `list`, or any id of the sender's.")
        add_filters(parser, f"The limit is {DEFAULT_LIMIT} by default.")

    def run(self) -> None:
        filters, text = filters_of(self.options), self.options.event
        if text is None and filters.is_empty and filters.limit is None:
            raise OperationError("Name an event, or give a filter.")
        among = None if text is None else _named(str(text))
        limited = replace(filters, limit=DEFAULT_LIMIT + 1) if filters.limit is None else filters
        ids = list(limited.events(among, newest_first=True).values_list("pk", flat=True))
        if not ids:
            raise Problem("No event matches.")
        shown = ids[: filters.limit or DEFAULT_LIMIT]
        if self.console.wants_json:
            self.console.json_array(map(_as_json, _one_by_one(shown)))
        else:
            for event in _one_by_one(shown):
                self._print(event)
        if len(shown) < len(ids):
            self.console.note(f"These are the newest {DEFAULT_LIMIT}. Add --limit for more.")

    def _print(self, event: InboxEvent) -> None:
        console = self.console
        console.fields({name.replace("_", " "): value for name, value in _fields(event).items()})
        if latest := duplicates.latest(event):
            console.heading("Latest duplicates")
            for each in latest:
                console.line(f"  {cell(each.received_at)}  {each.request_id}")
        for outcome in handler_outcomes(event):
            self._print_outcome(outcome)
        if not event.cleared:
            console.heading("Headers")
            console.fields({f"  {name}": value for name, value in event.headers.items()})
            console.heading("Payload")
            console.block(formats.dump_json(exact_payload(event), indent=2, ensure_ascii=False))
        console.line()

    def _print_outcome(self, outcome: HandlerOutcome) -> None:
        retry = f", next at {cell(outcome.next_retry)}" if outcome.next_retry else ""
        self.console.heading(f"{outcome.handler}: {outcome.state.value}{retry}")
        for attempt in outcome.attempts:
            error = f"{attempt.error_type}: {attempt.error}".removesuffix(": ")
            self.console.line(f"  Attempt {attempt.number} at {cell(attempt.created_at)}: {error}")
        if outcome.attempts and outcome.attempts[0].traceback:
            self.console.block(outcome.attempts[0].traceback, indent="    ")


def _named(text: str) -> QuerySet[InboxEvent]:
    """A number is first taken for an id from `list`."""
    if text.isdecimal() and len(text) < 19 and (numbered := InboxEvent.objects.filter(pk=int(text))).exists():
        return numbered
    return search(text)


def _one_by_one(ids: list[int]) -> Iterator[InboxEvent]:
    for pk in ids:
        yield from InboxEvent.objects.filter(pk=pk).select_related("endpoint")


def _fields(event: InboxEvent) -> dict[str, Any]:
    fields = {name: getattr(event, name) for name in _FIELDS}
    return {"id": event.pk, "endpoint": event.endpoint.slug, **fields, "duplicates": duplicates.count(event)}


def _as_json(event: InboxEvent) -> str:
    handlers = [
        {
            "handler": outcome.handler,
            "state": outcome.state.value,
            "next_retry": outcome.next_retry,
            "attempts": [{name: getattr(attempt, name) for name in _ATTEMPT_FIELDS} for attempt in outcome.attempts],
        }
        for outcome in handler_outcomes(event)
    ]
    latest = [{"request_id": each.request_id, "received_at": each.received_at} for each in duplicates.latest(event)]
    details = {"latest_duplicates": latest, "handlers": handlers, "headers": event.headers}
    plain = json.loads(as_json(_fields(event) | details))
    return formats.dump_json({**plain, "payload": exact_payload(event)})  # This writer keeps the payload's digits.
