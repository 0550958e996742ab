"""Working out why a request was refused. Any stranger can ask for this work, so it is rationed and bounded."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from itertools import islice
from typing import Any

from django.db.models.signals import post_migrate
from django.dispatch import receiver
from django.views.decorators.debug import sensitive_variables

from webhook_inbox.conf import config
from webhook_inbox.exceptions import Reason, Refusal
from webhook_inbox.models import database
from webhook_inbox.providers import Request, formats
from webhook_inbox.receiving import guesses
from webhook_inbox.receiving.endpoints import LiveEndpoint
from webhook_inbox.receiving.findings import Diagnosis, Finding
from webhook_inbox.receiving.guesses import Guess
from webhook_inbox.receiving.telltales import TELLTALES
from webhook_inbox.telemetry.logs import log_fault
from webhook_inbox.throttle import Throttle

MOST_GUESSES = 64
MOST_BYTES = 2 * 1024 * 1024  # Verified for one request, over all of its guesses.

_SLOWER_THAN_JSON = 16  # Forms are parsed in Python.
_A_DAY = 24 * 3600
_ABOUT_THE_SIGNATURE = (Reason.SIGNATURE_MISMATCH, Reason.INVALID_SIGNATURE_FORMAT, Reason.NO_USABLE_SECRET)


@cache
def _ration() -> Throttle:
    """One for the process: samples are rationed for each endpoint, and there may be thousands of those."""
    return Throttle(per_second=2, burst=100)


@receiver(post_migrate)
def _renew_ration(**_: Any) -> None:
    """After a flush, a test must not go without what an earlier one has used."""
    _ration.cache_clear()


@sensitive_variables()
def diagnose(live: LiveEndpoint, request: Request, refusal: Refusal, *, rationed: bool = True) -> Diagnosis:
    """Return a finding with its parameters, or nothing if the reason says all that is known. Never raise."""
    try:
        return _Case(live, request, rationed).diagnose(refusal.reason)
    except Exception as error:  # The rejection is worth keeping without its diagnosis.
        log_fault("A rejection could not be diagnosed.", error)
        return {}


class _Case:
    def __init__(self, live: LiveEndpoint, request: Request, rationed: bool) -> None:
        self.live, self.request, self.rationed = live, request, rationed

    def diagnose(self, reason: Reason) -> Diagnosis:
        if reason is Reason.TIMESTAMP_OUT_OF_WINDOW and self.request.skew is not None:
            return self._time(self.request.skew)
        if reason in _ABOUT_THE_SIGNATURE:
            return self._signature(reason)
        if reason is Reason.MISSING_REQUIRED_HEADERS:
            return self._other_provider()
        if reason is Reason.BODY_TOO_LARGE:
            return self._size()
        if reason is Reason.IP_NOT_ALLOWED and self.request.header("X-Forwarded-For") and not config().TRUSTED_PROXIES:
            return Finding.UNTRUSTED_PROXY.of()
        return {}

    def _time(self, skew: float) -> Diagnosis:
        arrived = self.request.arrived
        signed = arrived - skew
        if abs(signed / 1000 - arrived) < _A_DAY:
            return Finding.MILLISECONDS.of()
        if abs(signed * 1000 - arrived) < _A_DAY:
            return Finding.SECONDS.of()
        proven = self._first_to_hold(guesses.about_the_time(self.live, self.request, skew))
        return proven or Finding.UNPROVEN_SKEW.of(skew=round(skew))

    def _signature(self, reason: Reason) -> Diagnosis:
        if proven := self._first_to_hold(guesses.about_the_signature(self.live, self.request)):
            return proven
        if reason is Reason.SIGNATURE_MISMATCH and guesses.signs_the_url(self.live.provider, self.request):
            return Finding.URL_OR_SECRET.of(seen=guesses.address(self.request))
        return self._other_provider() if reason is Reason.INVALID_SIGNATURE_FORMAT else {}

    def _other_provider(self) -> Diagnosis:
        own = self.live.provider.private_headers
        for header, slug in TELLTALES.items():
            if header in self.request.headers and header not in own and slug != self.live.endpoint.provider:
                return Finding.OTHER_PROVIDER.of(header=header, provider=slug)
        return {}

    def _size(self) -> Diagnosis:
        length, limit = self.request.header("Content-Length"), self.live.max_body_size
        is_the_cause = length.isdecimal() and len(length) < 19 and int(length) > limit
        return Finding.TOO_LARGE.of(size=int(length), limit=limit) if is_the_cause else {}

    def _first_to_hold(self, candidates: Iterator[Guess]) -> Diagnosis:
        # A provider without a scheme verifies in its own way, which may be a download.
        if self.live.provider.scheme is None or not self._may_guess():
            return {}
        affordable = min(MOST_GUESSES, MOST_BYTES // (self._weight() + 1)) if self.rationed else MOST_GUESSES
        return next((guess.diagnosis for guess in islice(candidates, affordable) if guess.holds()), {})

    def _may_guess(self) -> bool:
        return not self.rationed or database.connection().in_atomic_block or _ration().allows()

    def _weight(self) -> int:
        """Return what one guess may cost, in bytes of JSON. A gzipped body counts as inflated."""
        request = self.request
        if len(request.body) >= MOST_BYTES:
            return MOST_BYTES
        try:
            size = max(len(request.body), len(replace(request, max_size=MOST_BYTES).content))
        except Refusal:
            return MOST_BYTES
        return size if request.body_format == formats.JSON else size * _SLOWER_THAN_JSON
