"""Recording what was refused, and what a handshake leaves for staff."""

from collections import defaultdict
from dataclasses import dataclass
from typing import Any

from django.db import IntegrityError
from django.db.models import F, QuerySet
from django.db.models.signals import post_migrate
from django.dispatch import receiver
from django.http import HttpRequest

from webhook_inbox import signals
from webhook_inbox.exceptions import Reason, Refusal
from webhook_inbox.models import Notice, Rejection, RejectionCopy, database, encryption
from webhook_inbox.providers import Request
from webhook_inbox.providers.credentials import safe_url, without_secrets
from webhook_inbox.receiving.diagnosis import diagnose
from webhook_inbox.receiving.endpoints import LiveEndpoint
from webhook_inbox.receiving.guards import client_address
from webhook_inbox.receiving.resends import Fingerprint, possible_ids
from webhook_inbox.receiving.tallies import tallies
from webhook_inbox.text import excerpt, storable
from webhook_inbox.throttle import Throttle

MOST_SAMPLES = 50
MOST_CAPTURED = 200
LARGEST_CAPTURED = 1024 * 1024
MOST_NOTICES = 20
MOST_COPIES = 1000  # For each kept request.

_samples: dict[tuple[int, str], Throttle] = defaultdict(lambda: Throttle(per_second=0.1, burst=10))
_captures: dict[int, Throttle] = defaultdict(lambda: Throttle(per_second=2, burst=50))


@dataclass(slots=True)
class Refused:
    live: LiveEndpoint
    http: HttpRequest
    request: Request
    request_id: str
    refusal: Refusal
    authentic: bool
    event_id: str = ""


def record(refused: Refused) -> None:
    """Count every refusal. Keep each authentic request that will not come again, and a sample of the rest."""
    endpoint, reason = refused.live.endpoint, refused.refusal.reason
    if refused.authentic and reason is not Reason.RATE_LIMITED:
        _keep(refused)
    elif _is_capturing(refused) and _captures[endpoint.pk].allows():
        _sample(refused, capture=True)
    elif _may_sample(endpoint.pk, reason):
        _sample(refused, capture=False)
    tallies.count_rejection(endpoint.pk, reason, refused.request.arrived)
    signals.request_rejected.send_robust(
        Rejection, endpoint=endpoint, reason=reason.value, request_id=refused.request_id
    )


def leave_notice(live: LiveEndpoint, text: str, *, verified: bool) -> None:
    if verified or _may_sample(live.endpoint.pk, "notice"):
        notices = Notice.objects.filter(endpoint=live.endpoint, verified=verified)
        encrypted = encryption.encrypt(excerpt(text, 4000).encode())
        notices.create(endpoint=live.endpoint, verified=verified, encrypted_text=encrypted)
        _trim(notices, MOST_NOTICES)


@receiver(post_migrate)
def _forget_throttles(**_: Any) -> None:
    """A flush between tests hands out the endpoints' ids again."""
    _samples.clear()
    _captures.clear()


def _may_sample(endpoint_id: int, kind: str) -> bool:
    return database.connection().in_atomic_block or _samples[endpoint_id, kind].allows()


def _is_capturing(refused: Refused) -> bool:
    request = refused.request
    return request.arrived < refused.live.endpoint.capture_until and 0 < len(request.body) <= LARGEST_CAPTURED


@database.retried_on_conflict
def _keep(refused: Refused) -> None:
    """Keep each delivery once, and count its copies."""
    live, request = refused.live, refused.request
    fingerprint = Fingerprint.of(live, request)
    # An erased body must not come back, under whatever headers. The sender is refused, and may try again after a fix.
    erased = fingerprint.settled_twins(live).filter(resolution=Rejection.Resolution.ERASED)
    kept = erased.values_list("pk", flat=True).first()
    if kept is None:
        rejection = _whole(refused, fingerprint)
        try:
            with database.atomic():
                rejection.save()
            return
        except IntegrityError:
            same = {"body_sha256": fingerprint.body, "headers_sha256": fingerprint.delivery}
            kept = Rejection.objects.values_list("pk", flat=True).get(endpoint=live.endpoint, authentic=True, **same)
    with database.atomic():
        Rejection.objects.filter(pk=kept).update(times=F("times") + 1)
        copy = RejectionCopy(rejection_id=kept, request_id=refused.request_id)
        if Rejection.objects.filter(pk=kept, resolution__in=["", Rejection.Resolution.DISMISSED]).exists():
            copy.seal(possible_ids(live, request))
        copy.save()
        _trim(RejectionCopy.objects.filter(rejection=kept), MOST_COPIES)


def _whole(refused: Refused, fingerprint: Fingerprint) -> Rejection:
    live, request = refused.live, refused.request
    rejection = _rejection(refused)
    rejection.authentic = True
    rejection.body_sha256, rejection.content_sha256 = fingerprint.body, fingerprint.content
    rejection.headers_sha256, rejection.header_digests = fingerprint.delivery, fingerprint.headers
    has_credentials = (
        live.provider.credential_fields or without_secrets(request.body, live.confidential) != request.body
    )
    rejection.body = None if has_credentials else request.body
    # A header that cannot be stored as it is may yet be the one that holds the id.
    hides_a_header = not possible_ids(live, request).items() <= rejection.headers.items()
    if has_credentials or hides_a_header or request.query_string:
        rejection.seal(request)
    return rejection


def _sample(refused: Refused, *, capture: bool) -> None:
    rejection = _rejection(refused)
    samples = Rejection.objects.filter(endpoint=rejection.endpoint, authentic=False)
    if capture:
        rejection.seal(refused.request)
    rejection.save()
    if capture:
        _trim(samples.exclude(sealed_request=""), MOST_CAPTURED)
    else:
        _trim(samples.filter(sealed_request=""), MOST_SAMPLES)


def _rejection(refused: Refused) -> Rejection:
    live, request = refused.live, refused.request
    return Rejection(
        endpoint=live.endpoint,
        reason=refused.refusal.reason,
        detail=excerpt(refused.refusal.detail, 1000),
        diagnosis=diagnose(live, request, refused.refusal),
        received_at=database.as_datetime(request.arrived),
        request_id=refused.request_id,
        event_id=storable(refused.event_id),
        client_ip=str(client_address(refused.http) or ""),
        method=storable(request.method)[:10],
        url=safe_url(request.url),
        headers=live.safe_headers(request),
        size=len(request.body),
    )


def _trim(rows: QuerySet[Any], most: int) -> None:
    for newest_surplus in rows.order_by("-pk").values_list("pk", flat=True)[most : most + 1]:
        rows.filter(pk__lte=newest_surplus).delete()
