"""Counting and capturing refused requests, and making events of those that deserve it."""

import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from ipaddress import ip_address

from django.db.models import QuerySet, Sum
from django.utils.translation import gettext as _
from django.views.decorators.debug import sensitive_variables

from webhook_inbox.exceptions import OperationError, Reason, Refusal
from webhook_inbox.models import AuditRecord, Rejection, RejectionCount, WebhookEndpoint, database, encryption
from webhook_inbox.operations.rejections.explanations import Explanation, explain, explanation_of
from webhook_inbox.operations.rejections.salvage import salvage
from webhook_inbox.operations.sending import live_endpoint
from webhook_inbox.processing import waking
from webhook_inbox.providers import Dedupe, Event, Request
from webhook_inbox.receiving import endpoints, resends
from webhook_inbox.receiving.diagnosis import diagnose
from webhook_inbox.receiving.endpoints import LiveEndpoint
from webhook_inbox.receiving.intake import split
from webhook_inbox.receiving.verification import verify
from webhook_inbox.storage import store

__all__ = [
    "Verdict",
    "accept",
    "check_again",
    "dismiss",
    "explain",
    "rejection_counts",
    "start_capture",
    "stop_capture",
    "summarize",
    "try_again",
    "unresolved",
]

CAPTURE_MINUTES = 15
LONGEST_CAPTURE_MINUTES = 60
_SAMPLES_READ = 500

Resolution = Rejection.Resolution


@dataclass(frozen=True)
class Verdict:
    """What would become of a kept request today. Without a reason, it verifies."""

    reason: Reason | None = None
    detail: str = ""
    explanation: Explanation | None = None

    @property
    def verifies(self) -> bool:
        return self.reason is None


@dataclass(frozen=True)
class Summary:
    reason: Reason
    count: int
    explanation: Explanation


def rejection_counts(endpoints: Iterable[WebhookEndpoint] | None = None, *, hours: int = 24) -> dict[Reason, int]:
    """Count every refusal, sampled or not, of this clock hour and those before it. The commonest comes first."""
    rows = RejectionCount.objects.filter(hour__gt=time.time() // 3600 - hours)
    if endpoints is not None:
        rows = rows.filter(endpoint__in=endpoints)
    totals = rows.values_list("reason").annotate(total=Sum("count")).order_by("-total", "reason")
    return {Reason(reason): int(total) for reason, total in totals}


def summarize(endpoint: WebhookEndpoint | None = None) -> list[Summary]:
    """Return the last day's count for each reason, with the diagnosis of its newest sample."""
    samples = Rejection.objects.filter(endpoint=endpoint) if endpoint else Rejection.objects.all()
    newest = dict(reversed(list(samples.order_by("-pk").values_list("reason", "diagnosis")[:_SAMPLES_READ])))
    counts = rejection_counts([endpoint] if endpoint else None)
    return [Summary(reason, count, explanation_of(reason, newest.get(reason, {}))) for reason, count in counts.items()]


def unresolved() -> QuerySet[Rejection]:
    """Return the authentic requests that wait for a person."""
    return Rejection.objects.filter(authentic=True, resolution="").defer("body", "sealed_request")


def start_capture(endpoint: WebhookEndpoint, minutes: float = CAPTURE_MINUTES, *, actor: str = "") -> None:
    """Keep the requests that the endpoint refuses from now on, whole and encrypted."""
    if not 0 < minutes <= LONGEST_CAPTURE_MINUTES:
        raise OperationError(_("A capture lasts for up to %(most)d minutes.") % {"most": LONGEST_CAPTURE_MINUTES})
    with database.atomic():
        _capture_until(endpoint, time.time() + minutes * 60)
        AuditRecord.write(AuditRecord.Action.CAPTURE, actor, endpoint=endpoint, minutes=minutes)


def stop_capture(endpoint: WebhookEndpoint) -> None:
    _capture_until(endpoint, 0)


@sensitive_variables()
def check_again(rejection: Rejection) -> Verdict:
    """Verify a captured request as of its arrival, against today's configuration and secrets. Change nothing."""
    if rejection.authentic:
        return Verdict()
    live, request = _as_of_today(rejection)
    try:
        _authenticate(live, rejection, request)
    except Refusal as refusal:
        diagnosis = diagnose(live, request, refusal, rationed=False)
        return Verdict(refusal.reason, refusal.detail, explanation_of(refusal.reason, diagnosis))
    return Verdict()


@sensitive_variables()
def try_again(rejection: Rejection, *, actor: str = "") -> list[int]:
    """Store an authentic request, or a captured one that now verifies, through the usual dedupe.

    Return the ids of the new events, of which there are none if the sender has delivered them since.
    """
    live, request = _authentic(rejection)
    new_ids = []
    with _resolving(rejection, Resolution.STORED, actor):
        for delivery in _deliveries(live, rejection, request):
            with _still_refused():
                events = split(live.provider, delivery)
            if not resends.settled_original(live, delivery, events):
                stored = _store(live, rejection, delivery, events)
                if any(receipt.conflicts for receipt in stored.receipts):
                    raise OperationError(
                        _("Its id is stored with another payload. Accept it as a new event, or dismiss it.")
                    )
                new_ids += stored.new_ids
    return new_ids


@sensitive_variables()
def accept(rejection: Rejection, *, actor: str = "") -> list[int]:
    """Store an authentic request although it has no id, a taken id or an unreadable body. Return the new ids."""
    live, request = _authentic(rejection)
    with _still_refused():
        events = salvage(live.provider, request)
    fingerprint = resends.Fingerprint.of(live, request)
    with _resolving(rejection, Resolution.ACCEPTED, actor):
        if resends.settled_original(live, request, events, other_than=rejection):
            return []
        # A release that kept no digests may have kept the request.
        digests = {"content_sha256": fingerprint.content, "header_digests": fingerprint.headers}
        Rejection.objects.filter(pk=rejection.pk).update(**digests)
        # Only a contested key is replaced: the other events of a batch may have been delivered since.
        stored = _store(live, rejection, request, events)
        scope, contested = fingerprint.body, [each.event for each in stored.receipts if each.conflicts]
        has_no_id = len(events) == 1 and events[0].dedupe is Dedupe.CONTENT is not live.provider.dedupe
        if has_no_id and not stored.new_ids and _is_another_delivery(live, rejection, fingerprint):
            scope, contested = fingerprint.delivery, events
        apart = [replace(event, scope=event.scope + scope) for event in contested]
        return stored.new_ids + _store(live, rejection, request, apart).new_ids


def dismiss(rejection: Rejection, *, actor: str = "") -> None:
    """Say that it needs nobody. What was kept stays, so it can still be tried again or accepted."""
    with database.atomic():
        if Rejection.objects.filter(pk=rejection.pk, resolution="").update(resolution=Resolution.DISMISSED):
            _note_resolution(rejection, Resolution.DISMISSED, actor)


def _capture_until(endpoint: WebhookEndpoint, moment: float) -> None:
    endpoint.capture_until = moment
    WebhookEndpoint.objects.filter(pk=endpoint.pk).update(capture_until=moment)
    endpoints.forget()


def _as_of_today(rejection: Rejection) -> tuple[LiveEndpoint, Request]:
    request, live = _kept_request(rejection), live_endpoint(rejection.endpoint.slug)
    if public_url := live.provider.options.get("public_url"):
        request.url = public_url.partition("?")[0] + "".join(request.url.partition("?")[1:])
    request.max_size, request.is_authentic = live.max_body_size, rejection.authentic
    with suppress(Refusal):  # A body that cannot be inflated is refused again by the step that needs it.
        request.body_format = live.provider.format_of(request)
    # A secret that has been revoked since the arrival may have leaked, so it vouches for nothing.
    now = time.time()
    secrets = [secret if secret.expires > now else replace(secret, expires=0) for secret in live.secrets]
    return replace(live, secrets=secrets), request


def _kept_request(rejection: Rejection) -> Request:
    if rejection.resolution not in ("", Resolution.DISMISSED):
        raise _already_resolved()
    try:
        request = rejection.request()
    except encryption.InvalidToken:
        raise _key_is_gone() from None
    if request is None:
        raise OperationError(_("This request was not kept. Start a capture, and have the sender try again."))
    return request


def _authentic(rejection: Rejection) -> tuple[LiveEndpoint, Request]:
    live, request = _as_of_today(rejection)
    if not rejection.authentic:
        with _still_refused():
            if live.provider.verified_handshake(request, _authenticate(live, rejection, request)):
                raise OperationError(_("This is a handshake and no event. Have the sender repeat it."))
    return live, request


def _authenticate(live: LiveEndpoint, rejection: Rejection, request: Request) -> str:
    """Pass the guards that the request would meet today, and return the secret that matches."""
    address = rejection.client_ip
    if live.networks and not (address and any(ip_address(address) in network for network in live.networks)):
        raise Refusal(Reason.IP_NOT_ALLOWED)
    if len(request.body) > live.max_body_size:
        raise Refusal(Reason.BODY_TOO_LARGE)
    if request.method not in live.provider.methods:
        raise Refusal(Reason.METHOD_NOT_ALLOWED)
    secret = verify(live, request)
    if request.unverified:  # Storing the one part would drop the only copy of the other.
        raise Refusal(Reason.SIGNATURE_MISMATCH, "Part of the batch matches no current secret.")
    return secret.value


def _deliveries(live: LiveEndpoint, rejection: Rejection, request: Request) -> Iterator[Request]:
    """Yield the request, and each that was counted as its copy but, by today's options, has an id of its own."""
    yield request
    names = live.provider.event_id.header_names()
    seen = [{name: request.headers[name] for name in names if name in request.headers}]
    for copy in rejection.copies.exclude(sealed_headers="").order_by("pk") if names else ():
        try:
            ids = {name: value for name, value in copy.headers().items() if name in names}
        except encryption.InvalidToken:
            raise _key_is_gone() from None
        if ids and ids not in seen:
            seen.append(ids)
            yield replace(request, headers=request.headers | ids)


def _is_another_delivery(live: LiveEndpoint, rejection: Rejection, fingerprint: resends.Fingerprint) -> bool:
    """Say whether the id that is derived from its payload went to another delivery. Raise if that cannot be told."""
    twins = list(fingerprint.settled_twins(live).exclude(pk=rejection.pk))
    for twin in twins:
        if not fingerprint.is_surely_not(twin, live.provider):
            names = sorted({_("the query") if name[:1] == "?" else name for name in fingerprint.differences(twin)})
            message = _(
                "Rejection %(id)d had the same payload and is stored already. This one differs in: %(names)s. "
                "If the event's id is among those, set id_header and try again. If not, dismiss it."
            )
            raise OperationError(message % {"id": twin.pk, "names": ", ".join(names)})
    return bool(twins)


def _store(live: LiveEndpoint, rejection: Rejection, request: Request, events: list[Event]) -> store.Stored:
    arrival = store.Arrival(
        request.arrived, live.safe_headers(request), rejection.request_id, secrets=live.confidential
    )
    stored = store.store(live.endpoint, events, arrival)
    waking.announce_on_commit(live.endpoint, stored.new_ids)
    return stored


@contextmanager
def _still_refused() -> Iterator[None]:
    try:
        yield
    except Refusal as refusal:
        cause = {"reason": refusal.reason.label, "detail": refusal.detail}
        raise OperationError((_("It is still refused: %(reason)s. %(detail)s") % cause).strip()) from None


@contextmanager
def _resolving(rejection: Rejection, resolution: Resolution, actor: str) -> Iterator[None]:
    """Take the rejection first, so that of two presses only one stores. From then on only the event holds the body."""
    with database.atomic():
        still_open = Rejection.objects.filter(pk=rejection.pk, resolution__in=["", Resolution.DISMISSED])
        if not still_open.update(resolution=resolution, body=None, sealed_request=""):
            raise _already_resolved()
        yield
        rejection.copies.update(sealed_headers="")
        _note_resolution(rejection, resolution, actor)
    endpoints.forget()  # They know whether there is an accepted request to look out for.


def _key_is_gone() -> OperationError:
    return OperationError(_("The request was kept under an encryption key that is gone."))


def _already_resolved() -> OperationError:
    return OperationError(_("This rejection has been resolved already."))


def _note_resolution(rejection: Rejection, resolution: Resolution, actor: str) -> None:
    rejection.resolution = resolution
    details = {"rejection": rejection.pk, "resolution": resolution.value}
    AuditRecord.write(AuditRecord.Action.RESOLVE_REJECTION, actor, endpoint=rejection.endpoint, **details)
