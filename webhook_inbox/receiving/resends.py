"""Recognising a request that was kept as a rejection when it comes again.

Such a request has no dedupe key. Its id may stand in any header, so equal bodies are one delivery only if their headers
are equal too, apart from those that change with each attempt.
"""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from django.db.models import Q, QuerySet

from webhook_inbox.exceptions import Refusal
from webhook_inbox.models import InboxEvent, Rejection, Status
from webhook_inbox.models.dedupe import sha256
from webhook_inbox.providers import Dedupe, Event, Request
from webhook_inbox.providers.base import content_digest
from webhook_inbox.providers.credentials import is_credential, unrepeated_headers
from webhook_inbox.receiving.endpoints import LiveEndpoint
from webhook_inbox.text import digest, storable

Resolution = Rejection.Resolution

REQUEST_ID = "x-request-id"  # As a rule a proxy's, and so new on each attempt. But a sender may use it as its id.
_QUERY = "?"  # It is compared as a header of this name.
_NEVER_AN_ID = re.compile(
    # Of the attempt.
    r"attempt|retr(y|ies)|redeliver|(^|-)(time|date|sent|sig|hmac|nonce|count)($|-)|timestamp|signature"
    # Of the way that it took, and of tracing.
    r"|forwarded|(^|-)ip($|-)|^(via|cf-|cdn-|fly-|x-(amzn|amz-cf|azure|arr|waws|envoy|b3|datadog|vercel|goog-iap)-)"
    r"|trace|^baggage|newrelic|^request-(id|context)|^x-(request|queue)-start|^total-route"
    # Of the connection and the encoding.
    r"|^(host|connection|user-agent|accept|content-|transfer-|expect|cookie|(proxy-)?authorization)"
)


@dataclass(frozen=True)
class Fingerprint:
    """Digests only, so that it can outlast an erasure."""

    body: str
    content: str
    headers: Mapping[str, str]  # Of each one that may hold an id, and of the query.

    @classmethod
    def of(cls, live: LiveEndpoint, request: Request) -> "Fingerprint":
        body = content = sha256(request.body)
        with suppress(Refusal, RecursionError):
            # Splitting may or may not have taken the credentials out of the parsed payload by now.
            content = content_digest((replace(request) if live.provider.credential_fields else request).payload)
        headers = unrepeated_headers(request, live.provider.private_headers, live.confidential)
        with suppress(Refusal):
            query = [(k, v) for k, v in request.query_fields if not is_credential(k.lower())]
            if parameters := sorted(pair for pair in query if not set(pair) & set(live.confidential)):
                headers[_QUERY] = repr(parameters)
        return cls(body, content, _digests(headers, live.provider.event_id.header_names()))

    @property
    def delivery(self) -> str:
        """What tells this delivery from another with the same body."""
        return digest(sorted(item for item in self.headers.items() if item[0] != REQUEST_ID))

    def is_delivery_of(self, rejection: Rejection, id_headers: Sequence[str] | None = None) -> bool:
        """Compare the headers in which the id stands, or if that is not known, all in which it may."""
        if rejection.header_digests is not None:
            theirs, names = rejection.header_digests, {*self.headers, *rejection.header_digests}
        else:  # It was kept before there were digests, with only the headers that are safe to store.
            names = set(theirs := _digests(rejection.headers))
        compared = names - {REQUEST_ID} if id_headers is None else {*id_headers} | ({_QUERY} & names)
        return all(self.headers.get(name) == theirs.get(name) for name in compared)

    def settled_twins(self, live: LiveEndpoint) -> QuerySet[Rejection]:
        """Return the accepted and the erased requests that had this payload."""
        same = Q(content_sha256=self.content) | Q(content_sha256="", body_sha256=self.body)
        return _settled(live).filter(same).defer("body", "sealed_request")


def settled_original(
    live: LiveEndpoint, request: Request, events: Sequence[Event] | None, *, other_than: Rejection | None = None
) -> Rejection | None:
    """Return the accepted or erased request that this one repeats.

    `events` are what the provider makes of it today, or None if it is still refused. Their keys cannot tell: an option
    such as `id_path` has given them ids that the accepted ones never had.
    """
    if events is None and not _settled(live).exists():  # Spares a large body its digest.
        return None
    if any(event.dedupe is Dedupe.NEVER for event in events or ()):
        return None
    has_ids = events is not None and all(event.dedupe is not Dedupe.CONTENT for event in events)
    id_headers = live.provider.event_id.header_names() if has_ids else None
    fingerprint = Fingerprint.of(live, request)
    twins = fingerprint.settled_twins(live)
    return next((each for each in twins if each != other_than and fingerprint.is_delivery_of(each, id_headers)), None)


def events_of(rejection: Rejection) -> dict[int, str]:
    """Return the events that were stored from a kept request: each one's primary key and event id."""
    events = InboxEvent.objects.filter(
        endpoint=rejection.endpoint_id, status__in=Status.values, request_id=rejection.request_id, emitted_by=None
    )
    return dict(events.filter(received_at=rejection.received_at).order_by("pk").values_list("pk", "event_id"))


def _settled(live: LiveEndpoint) -> QuerySet[Rejection]:
    is_settled = Q(resolution=Resolution.ACCEPTED) | Q(resolution=Resolution.ERASED)
    return Rejection.objects.filter(is_settled, endpoint=live.endpoint, authentic=True)


def _digests(headers: Mapping[str, str], id_headers: Sequence[str] = ()) -> dict[str, str]:
    return {
        storable(name): digest(value)[:16]
        for name, value in headers.items()
        if name in id_headers or not _NEVER_AN_ID.search(name)
    }
