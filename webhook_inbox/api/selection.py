"""Choosing events: the shared filters, in a query string or in a body."""

from typing import Any

from rest_framework import serializers

from webhook_inbox.api.base import InboxViewSet, Strict
from webhook_inbox.api.openapi import needs
from webhook_inbox.operations.finding.filters import FILTERS, MAX_NUMBER, Filter, Filters


class Selection(Strict):
    def get_fields(self) -> dict[str, Any]:
        return super().get_fields() | {name: _field(entry) for name, entry in FILTERS.items()}


def _field(entry: Filter) -> serializers.CharField | serializers.IntegerField:
    help_text = f"{entry.help} {needs(entry.needs)}" if entry.needs else str(entry.help)
    if entry.is_number:
        return serializers.IntegerField(required=False, min_value=1, max_value=MAX_NUMBER, help_text=help_text)
    return serializers.CharField(required=False, trim_whitespace=False, help_text=help_text)


def filters_of(view: InboxViewSet, given: dict[str, Any]) -> Filters:
    filters = Filters(**{name: value for name, value in given.items() if name in FILTERS})
    view.require(*filters.needs)
    return filters
