"""A wider window for the retries of a sender whose first attempts must be fresh."""

import dataclasses

from webhook_inbox.providers.base import Provider
from webhook_inbox.providers.request import Request
from webhook_inbox.providers.schemes import Signature

RETRY_TOLERANCE = 48 * 3600  # Twice the day for which these senders retry.


class MarksRetries(Provider):
    """A sender that advises a window of minutes, retries for longer, and does not promise to sign a retry afresh.

    Anyone could mark a captured request as a retry. That gains nothing: its dedupe key is signed, so it is a duplicate.
    """

    scheme: Signature

    def is_retry(self, request: Request) -> bool:
        raise NotImplementedError

    def verify(self, request: Request, secret: str) -> None:
        scheme = self.scheme
        if scheme.timestamp and "tolerance" not in self.options and self.is_retry(request):
            timestamp = dataclasses.replace(scheme.timestamp, tolerance=RETRY_TOLERANCE)
            scheme = dataclasses.replace(scheme, timestamp=timestamp)
        scheme.verify(request, secret)
