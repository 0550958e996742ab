from argparse import ArgumentParser
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from django.db.models import QuerySet

from webhook_inbox.management.base import Subcommand
from webhook_inbox.management.console import as_json
from webhook_inbox.management.filtering import add_filters, filters_of
from webhook_inbox.models import InboxEvent
from webhook_inbox.operations.finding.selection import CHUNK

DEFAULT_LIMIT = 50

_COLUMNS = {
    "id": "pk",
    "received_at": "received_at",
    "endpoint": "endpoint__slug",
    "status": "status",
    "event_type": "event_type",
    "event_id": "event_id",
    "object_id": "object_id",
}


class List(Subcommand):
    help = "List events, the newest first."

    @classmethod
    def add_arguments(cls, parser: ArgumentParser) -> None:
        add_filters(parser, f"The limit is {DEFAULT_LIMIT} by default.")
        parser.add_argument("--all", action="store_true", help="No limit.")

    def run(self) -> None:
        filters = filters_of(self.options)
        is_cut = filters.limit is None and not self.options.all
        events = (replace(filters, limit=DEFAULT_LIMIT + 1) if is_cut else filters).events(newest_first=True)
        first = list(events.values_list(*_COLUMNS.values())[: DEFAULT_LIMIT + 1])
        rows = first[:DEFAULT_LIMIT] if is_cut else _rows(events)
        if self.console.wants_json:
            self.console.json_array(as_json(dict(zip(_COLUMNS, row, strict=True))) for row in rows)
        elif first:
            self.console.table(["id", "received", "endpoint", "status", "type", "event id", "object"], rows)
        else:
            self.console.line("No event matches.")
        if is_cut and len(first) > DEFAULT_LIMIT:
            self.console.note(f"These are the newest {DEFAULT_LIMIT}. Add --limit or --all for more.")


def _rows(events: QuerySet[InboxEvent]) -> Iterator[tuple[Any, ...]]:
    remaining = events
    while chunk := list(remaining.values_list(*_COLUMNS.values())[:CHUNK]):
        yield from chunk
        remaining = events.filter(pk__lt=chunk[-1][0])
