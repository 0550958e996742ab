"""The receive path."""

from dataclasses import replace
from functools import partial
from time import perf_counter

from django.db import Error
from django.http import HttpRequest, HttpResponse

from webhook_inbox import telemetry
from webhook_inbox.exceptions import Reason, Refusal
from webhook_inbox.models import Rejection, database
from webhook_inbox.processing import waking
from webhook_inbox.providers import Event, Handshake, Provider, Receipt, Request
from webhook_inbox.providers.batches import collect
from webhook_inbox.receiving import endpoints, guards, http, rejections, resends
from webhook_inbox.receiving.endpoints import LiveEndpoint, LiveSecret
from webhook_inbox.receiving.tallies import tallies
from webhook_inbox.receiving.verification import authenticate
from webhook_inbox.storage import duplicates, store
from webhook_inbox.telemetry.logs import log_fault

_ANY_PROVIDER = Provider()
_MAX_RECONNECTS = 4  # Enough for each connection of a pool of the default size.


def split(provider: Provider, request: Request) -> list[Event]:
    """Return the events of an authentic request. If the provider stumbles, the request is kept as a rejection."""
    try:
        return collect(request, provider.split(request))
    except Refusal:
        raise
    except Exception as error:
        log_fault(f"{type(provider).__name__} could not split an authentic request.", error)
        raise Refusal(Reason.INVALID_PAYLOAD, f"The body has an unexpected shape ({type(error).__name__}).") from None


def _as_copy_of(original: Rejection, events: list[Event]) -> store.Stored:
    stored = resends.events_of(original)
    events = events or [Event(id=event_id, type="", body=b"") for event_id in stored.values()]
    return store.Stored([Receipt(event, is_new=False) for event in events], [], list(stored))


class Intake:
    """One request, from its first byte to its answer."""

    live: LiveEndpoint | None = None
    request: Request | None = None

    def __init__(self, http_request: HttpRequest, slug: str) -> None:
        self.http = http_request
        self.slug = slug
        self.report = telemetry.RequestReport(http.request_id(http_request))

    def respond(self) -> HttpResponse:
        began = perf_counter()
        with telemetry.request_span(self.report):
            response = self._answer_whatever_happens()
            self.report.http_status = response.status_code
        if response.status_code >= 400:
            http.redact(self.http)
        response["X-Request-Id"] = self.report.request_id
        self.report.seconds = perf_counter() - began
        telemetry.report_request(self.report)
        return response

    def _receive(self) -> HttpResponse:
        live, request = self._read()
        provider = live.provider
        secrets = [secret.value for secret in live.current_secrets(request.arrived)]
        if handshake := provider.handshake(request, secrets):
            return self._shake_hands(live, handshake)
        secret = self._verify(live, request)
        if handshake := provider.verified_handshake(request, secret.value):
            return self._shake_hands(live, handshake)
        guards.check_rate(live)
        return provider.answer(request, self._store_once(live, request))

    def _answer_whatever_happens(self) -> HttpResponse:
        try:
            connection = database.connection()
            for _ in range(_MAX_RECONNECTS):
                was_kept = connection.connection is not None or database.is_pooled(connection)
                try:
                    return self._answer()
                except Error as error:
                    # Some senders never retry, so a connection from before a restart or a failover costs no event.
                    if not (database.discard_if_stale(connection, error) and was_kept):
                        raise
            return self._answer()
        except Exception as error:
            log_fault(f"Request {self.report.request_id} was answered with 503.", error)
            return self._refuse(Refusal(Reason.UNAVAILABLE))

    def _answer(self) -> HttpResponse:
        try:
            return self._receive()
        except Refusal as refusal:
            self._record(refusal)
            return self._refuse(refusal)

    def _read(self) -> tuple[LiveEndpoint, Request]:
        self.live = live = endpoints.find(self.slug)
        self.report.endpoint, self.report.source = self.slug, live.endpoint.source
        # A second try starts from a copy without the parsed payload, out of which the first took the credentials.
        request = replace(self.request) if self.request else http.describe(self.http, live.provider, live.max_body_size)
        self.request = request
        request.find_address = partial(guards.client_address, self.http)
        guards.check_address(live, self.http)
        request.body = request.body or http.read_body(self.http, live.max_body_size)
        request.body_format = live.provider.format_of(request)
        return live, request

    def _verify(self, live: LiveEndpoint, request: Request) -> LiveSecret:
        if request.method not in live.provider.methods:
            raise Refusal(Reason.METHOD_NOT_ALLOWED, headers={"Allow": ", ".join(live.provider.methods)})
        report, began = self.report, perf_counter()
        report.signature_valid = False
        try:
            secret = authenticate(live, request)
        finally:
            report.verify_seconds, report.timestamp_skew_seconds = perf_counter() - began, request.skew
        report.signature_valid, report.matched_secret = True, secret.label
        tallies.note_use(secret, request.arrived)
        if part := request.unverified:
            refusal = Refusal(Reason.SIGNATURE_MISMATCH, "Part of a batch matched no current secret, and was left out.")
            rejections.record(rejections.Refused(live, self.http, part, report.request_id, refusal, authentic=False))
            request.unverified = None
        return secret

    def _store_once(self, live: LiveEndpoint, request: Request) -> list[Receipt]:
        report, began = self.report, perf_counter()
        receipts, new_ids, duplicate_ids = self._store(live, request)
        report.persist_seconds = perf_counter() - began
        report.event_id = receipts[0].event.id if receipts else ""
        report.stored, report.duplicates = len(new_ids), len(receipts) - len(new_ids)
        report.outcome = "duplicate" if receipts and not new_ids else "accepted"
        for event, _, conflicts in receipts:
            if conflicts:
                self._record(Refusal(Reason.CONFLICTING_DUPLICATE, "This id is stored with another payload."), event.id)
        if new_ids:
            self._announce(live, new_ids)
        if earlier := set(duplicate_ids) - set(new_ids):
            self._note_duplicates(earlier, request)
        return receipts

    def _store(self, live: LiveEndpoint, request: Request) -> store.Stored:
        try:
            events = split(live.provider, request)
        except Refusal:
            original = resends.settled_original(live, request, None)
            if original and (copy := _as_copy_of(original, [])).receipts:
                return copy
            raise
        if live.has_settled_rejections and (original := resends.settled_original(live, request, events)):
            return _as_copy_of(original, events)
        report, headers = self.report, live.safe_headers(request)
        arrival = store.Arrival(
            request.arrived, headers, report.request_id, report.traceparent, None, live.confidential
        )
        return store.store(live.endpoint, events, arrival)

    def _note_duplicates(self, event_ids: set[int], request: Request) -> None:
        try:
            duplicates.record(event_ids, self.report.request_id, database.as_datetime(request.arrived))
        except Error as error:  # The events are stored, so the answer stands.
            log_fault("A duplicate could not be recorded.", error)

    def _announce(self, live: LiveEndpoint, new_ids: list[int]) -> None:
        try:
            waking.announce(live.endpoint, new_ids)
        except Error as error:  # The events are committed, so the answer stands.
            log_fault("Stored events could not be announced.", error)
        self.report.enqueue_result = waking.state()

    def _shake_hands(self, live: LiveEndpoint, handshake: Handshake) -> HttpResponse:
        self.report.outcome = "handshake"
        if handshake.notice:
            rejections.leave_notice(live, handshake.notice, verified=bool(self.report.signature_valid))
        return handshake.response

    def _record(self, refusal: Refusal, event_id: str = "") -> None:
        if self.live and self.request:
            authentic = bool(self.report.signature_valid)
            rejections.record(
                rejections.Refused(
                    self.live, self.http, self.request, self.report.request_id, refusal, authentic, event_id
                )
            )
        elif refusal.reason is Reason.MISCONFIGURED:
            log_fault(f"Request {self.report.request_id} was answered with 503.", refusal)

    def _refuse(self, refusal: Refusal) -> HttpResponse:
        self.report.outcome = refusal.reason.value
        return (self.live.provider if self.live else _ANY_PROVIDER).refuse(refusal)
