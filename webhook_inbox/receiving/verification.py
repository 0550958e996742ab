"""Finding the secret that authenticates a request."""

from webhook_inbox.exceptions import Reason, Refusal
from webhook_inbox.providers import Request
from webhook_inbox.providers.rehearsal import throwaway_secret
from webhook_inbox.receiving import endpoints
from webhook_inbox.receiving.endpoints import LiveEndpoint, LiveSecret

_A_NEW_SECRET_MAY_HELP = (Reason.SIGNATURE_MISMATCH, Reason.NO_USABLE_SECRET)


def authenticate(live: LiveEndpoint, request: Request) -> LiveSecret:
    """Verify, and on a mismatch look past the cache: a secret may have been added within the last second."""
    try:
        return verify(live, request)
    except Refusal as refusal:
        if refusal.reason not in _A_NEW_SECRET_MAY_HELP or (fresh := endpoints.look_again(live)) is live:
            raise
    return verify(fresh, request)


def verify(live: LiveEndpoint, request: Request) -> LiveSecret:
    """Return the newest secret that matches, or raise the most telling Refusal."""
    rehearsed = throwaway_secret.get()
    secrets = [LiveSecret(None, "throwaway", rehearsed)] if rehearsed else live.current_secrets(request.arrived)
    request.secrets = [secret.value for secret in secrets]
    refusals = []
    for secret in secrets:
        try:
            live.provider.verify(request, secret.value)
        except Refusal as refusal:
            refusals.append(refusal)
        else:
            request.is_authentic = True
            return secret
    if not refusals:
        raise Refusal(Reason.NO_USABLE_SECRET, "The endpoint has no secret that is current, readable and not blank.")
    worst = max(refusals, key=_weight)
    if worst.reason is Reason.SIGNATURE_MISMATCH and live.newest_secret_is_unreadable:
        raise Refusal(Reason.NO_USABLE_SECRET, "No encryption key of this process can read the newest secret.")
    raise worst


def _weight(refusal: Refusal) -> int:
    """A failed download comes first, since the request may be authentic and must be sent again."""
    return {Reason.DOWNLOAD_FAILED: 2, Reason.SIGNATURE_MISMATCH: 1, Reason.NO_USABLE_SECRET: -1}.get(refusal.reason, 0)
