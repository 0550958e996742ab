"""Recognising a request that was kept as a rejection when it comes again.

Such a request has no dedupe key, and its id may stand in any header. Until an option says in which, the names of the
headers are all there is to go by. Whatever they suggest, each copy keeps its headers, so a wrong guess can be undone.
"""

import copy
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from django.db.models import Q, QuerySet

from webhook_inbox.exceptions import Refusal
from webhook_inbox.models import InboxEvent, Rejection, Status
from webhook_inbox.providers import Dedupe, Event, Provider, Request
from webhook_inbox.providers.base import content_digest
from webhook_inbox.providers.credentials import is_credential, unrepeated_headers
from webhook_inbox.receiving.endpoints import LiveEndpoint
from webhook_inbox.storage.dedupe import sha256
from webhook_inbox.text import digest, storable

Resolution = Rejection.Resolution

# A parameter of the query counts as a header whose name begins with "?".
_NEVER_AN_ID = re.compile(
    r"forwarded|(^|-)(ip|port|address)($|-)|timestamp|signature|hmac|cookie|authorization"
    r"|^(host|via|connection|user-agent|accept.*|content-(type|length|encoding)|transfer-encoding|expect)$"
)
_SURELY_AN_ID = re.compile(r"delivery$|idempotency|dedup|(delivery|event|message|notification|retry)-(id|uuid|key)$")
_AS_A_RULE_NEW_EACH_TIME = re.compile(
    r"attempt|retr(y|ies)|redeliver|(^|[-?])(time|ts|date|sent|sig|nonce|count)($|-)"
    r"|request-(log-)?(id|context|start)|correlation|trace|span|^baggage|newrelic|varnish|^total-route|queue-start"
    r"|^(cf|cdn|cloudfront|fly|rndr|x-(amzn|amz-cf|appengine|azure|arr|waws|envoy|b3|datadog|vercel|goog-iap))-"
)


@dataclass(frozen=True)
class Fingerprint:
    """Digests only, so that it can outlast an erasure."""

    body: str
    content: str
    headers: Mapping[str, str]  # Of each one that can hold an id.

    @classmethod
    def of(cls, live: LiveEndpoint, request: Request) -> Fingerprint:
        body = content = sha256(request.body)
        with suppress(Refusal, RecursionError):
            # Splitting may or may not have taken the credentials out of the parsed payload by now.
            content = content_digest((replace(request) if live.provider.credential_fields else request).payload)
        headers = possible_ids(live, request)
        with suppress(Refusal):
            for name, value in request.query_fields:
                if not (is_credential(name.lower()) or value in live.confidential):
                    # The name may be a secret too, so only a known one is spelled out.
                    known = _AS_A_RULE_NEW_EACH_TIME.search(name.lower()) or _NEVER_AN_ID.search(name.lower())
                    headers["?attempt" if known else f"?{digest(name)[:8]}"] = value
        return cls(body, content, _digests(headers))

    @property
    def delivery(self) -> str:
        """What tells this delivery from another with the same body."""
        return digest(sorted(item for item in self.headers.items() if _tells_deliveries_apart(item[0])))

    def differences(self, rejection: Rejection) -> set[str]:
        """Return the names of the headers in which it differs from a kept request."""
        if (theirs := rejection.header_digests) is not None:
            names = {*self.headers, *theirs}
        else:  # It was kept before there were digests, with only the headers that are safe to store.
            names = set(theirs := _digests(rejection.headers)) & set(self.headers)
        return {name for name in names if self.headers.get(name) != theirs.get(name)}

    def is_surely_not(self, rejection: Rejection, provider: Provider) -> bool:
        """Say whether a header that is known or named as an id shows it to be another delivery."""
        id_headers = provider.event_id.header_names()
        return any(name in id_headers or _SURELY_AN_ID.search(name) for name in self.differences(rejection))

    def settled_twins(self, live: LiveEndpoint) -> QuerySet[Rejection]:
        """Return the accepted and the erased requests that had this payload."""
        same = Q(content_sha256=self.content) | Q(content_sha256="", body_sha256=self.body)
        return _settled(live).filter(same).defer("body", "sealed_request")


def possible_ids(live: LiveEndpoint, request: Request) -> dict[str, str]:
    """Return the headers that an option may one day name as the id."""
    headers = unrepeated_headers(request, live.provider.private_headers, live.confidential)
    return {name: value for name, value in headers.items() if not _NEVER_AN_ID.search(name)}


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
    fingerprint, id_headers = Fingerprint.of(live, request), live.provider.event_id.header_names()

    def may_be_its_id(name: str) -> bool:
        if has_ids:
            return name in id_headers or (name.startswith("?") and _has_id_in_query(live.provider, request))
        return name in id_headers or _tells_deliveries_apart(name)

    for twin in fingerprint.settled_twins(live):
        if twin != other_than and not any(map(may_be_its_id, fingerprint.differences(twin))):
            return twin
    return None


def events_of(rejection: Rejection) -> dict[int, str]:
    """Return the events that were stored from a kept request: each one's primary key and event id."""
    events = InboxEvent.objects.filter(
        endpoint=rejection.endpoint_id, status__in=Status.values, request_id=rejection.request_id, emitted_by=None
    )
    return dict(events.filter(received_at=rejection.received_at).order_by("pk").values_list("pk", "event_id"))


def _settled(live: LiveEndpoint) -> QuerySet[Rejection]:
    is_settled = Q(resolution=Resolution.ACCEPTED) | Q(resolution=Resolution.ERASED)
    return Rejection.objects.filter(is_settled, endpoint=live.endpoint, authentic=True)


def _tells_deliveries_apart(name: str) -> bool:
    return bool(_SURELY_AN_ID.search(name)) or not _AS_A_RULE_NEW_EACH_TIME.search(name)


def _has_id_in_query(provider: Provider, request: Request) -> bool:
    without = copy.copy(request)
    without.url = ""
    return provider.event_id.read(request) != provider.event_id.read(without)


def _digests(headers: Mapping[str, str]) -> dict[str, str]:
    return {storable(name): digest(value)[:16] for name, value in headers.items()}
