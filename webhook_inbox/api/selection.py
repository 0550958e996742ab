"""Choosing events: the shared filters, in a query string or in a body."""

from typing import Any

from rest_framework import serializers

from webhook_inbox.api.base import InboxViewSet, Strict
from webhook_inbox.operations.finding.filters import Filters


def _text(help_text: str) -> serializers.CharField:
    return serializers.CharField(required=False, trim_whitespace=False, help_text=help_text)


class Selection(Strict):
    endpoint = _text("A slug.")
    source = _text("The name that handlers listen to.")  # type: ignore[assignment]
    status = _text("One status, or several with commas.")
    type = _text("An event type, or a glob such as invoice.*")
    event_id = _text("The sender's id of the event.")
    object_id = _text("The id of what the event is about.")
    account = _text("The shop, connected account or workspace.")
    request_id = _text("The id of the request that brought it.")
    handler = _text("The events that this handler listens to.")
    group = _text("A failure group.")
    value = _text("A whole JSON value anywhere in the payload. Needs the permission view_payload.")
    since = _text("Received at or after: ISO 8601, a date, or a time ago such as 2h.")
    until = _text("Received before.")
    limit = serializers.IntegerField(required=False, min_value=1, max_value=2**31, help_text="At most so many.")


def filters_of(view: InboxViewSet, given: dict[str, Any]) -> Filters:
    if "value" in given:  # Whether anything matches tells what a payload holds.
        view.require("view_payloads")
    return Filters(**{name: value for name, value in given.items() if name in Selection._declared_fields})
