"""Reading a request that became no event, to tell whom it is about."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cache, cached_property
from itertools import islice
from typing import Any

from django.core.exceptions import ImproperlyConfigured
from django.db.models import QuerySet

from webhook_inbox.exceptions import Refusal
from webhook_inbox.models import Rejection, WebhookEndpoint, encryption
from webhook_inbox.operations.finding.selection import CHUNK
from webhook_inbox.operations.finding.values import Needle, by_weight
from webhook_inbox.providers import Body, Event, Provider, Request, formats
from webhook_inbox.providers.backfill import lenient
from webhook_inbox.providers.batches import MAX_EVENTS
from webhook_inbox.providers.fields import Field
from webhook_inbox.telemetry.logs import log_fault
from webhook_inbox.text import indexable

_TRANSPORT_HEADERS = ("content-length", "x-forwarded-port")  # Numbers that equal someone's id only by chance.


class KeptRequest:
    def __init__(self, rejection: Rejection, provider: Provider) -> None:
        self.pk = rejection.pk
        self._provider = provider
        # Of a sample, or of a request whose encryption key is gone, the headers are still there to be read.
        self._request = Request("", dict(rejection.headers), b"", rejection.method)
        with suppress(encryption.InvalidToken):
            self._request = rejection.request() or self._request
        self._request.is_authentic = rejection.authentic
        with suppress(Refusal):
            self._request.body_format = provider.format_of(self._request)

    def is_about(self, object_id: str | None, account: str | None, needle: Needle | None) -> bool:
        """Say whether one of its events has all that is given. It is not enough that each is somewhere in a batch."""

        def in_body(event: Event) -> bool:
            return needle is None or needle.is_in(event.body, event.body_format)

        named = [each for each in self.events if _is(each.object_id, object_id) and _is(each.account, account)]
        if not named and (object_id or account):
            return False
        if needle is None or any(map(in_body, named)):
            return True
        # A value that stands outside the events, as in a header, belongs to them all.
        return self._holds(needle) and not any(map(in_body, self.events))

    @cached_property
    def events(self) -> list[Event]:
        """The events that the provider makes of it today or, if it makes none, as much of each as it can read."""
        with suppress(Exception):  # A provider may stumble in any way over a request that it has refused before.
            if events := list(islice(self._provider.split(replace(self._request)), MAX_EVENTS)):
                return events
        return [self._outline(item) for item in self._items()]

    def _items(self) -> list[Any]:
        payload, batch = self._request.payload_if_any, self._provider.batch
        listed = Body(batch).find(payload) if batch else payload
        items = listed[:MAX_EVENTS] if isinstance(listed, list) else [payload]
        # With no item, what the provider reads from headers is still known.
        return [each for each in items if isinstance(each, dict)] or [{}]

    def _outline(self, item: dict[str, Any]) -> Event:
        def read(field: Field) -> str:
            with suppress(Exception):
                return field.read(self._request, item)
            return ""

        provider, body = self._provider, b""
        with suppress(*formats.UNREADABLE):
            body = formats.encode(item, formats.JSON)
        return Event(
            id=read(provider.event_id),
            type="",
            body=body,
            object_id=read(provider.object_id),
            account=read(provider.account),
        )

    def _holds(self, needle: Needle) -> bool:
        request, body = self._request, self._request.body
        texts = [text for name, text in request.headers.items() if name not in _TRANSPORT_HEADERS]
        with suppress(Refusal):
            body = request.content
        with suppress(Refusal):
            texts += [text for _, text in request.query_fields]
        return needle.text in texts or needle.is_in(body, formats.JSON)


def kept_requests(rejections: QuerySet[Rejection]) -> Iterator[KeptRequest]:
    """Yield those that are not erased, loading a few megabytes at a time."""
    provider_of: Callable[[int], Provider] = cache(_provider_of)
    remaining = rejections = rejections.exclude(resolution=Rejection.Resolution.ERASED).order_by("pk")
    while chunk := list(remaining.values_list("pk", "size")[:CHUNK]):
        for ids in by_weight(chunk):
            yield from (KeptRequest(row, provider_of(row.endpoint_id)) for row in rejections.filter(pk__in=ids))
        remaining = rejections.filter(pk__gt=chunk[-1][0])


def _provider_of(endpoint_id: int) -> Provider:
    endpoint = WebhookEndpoint.objects.get(pk=endpoint_id)
    try:
        return lenient(endpoint.get_provider())
    except ImproperlyConfigured as error:  # One broken endpoint must not stop every erasure.
        log_fault(f"The kept requests of {endpoint.slug!r} cannot be searched by object id or account.", error)
        return lenient(Provider())


def _is(found: str, wanted: str | None) -> bool:
    return wanted is None or indexable(found) == indexable(wanted)
