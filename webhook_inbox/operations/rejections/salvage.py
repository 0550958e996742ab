"""Making events of an authentic request that its provider refuses."""

import hashlib
from contextlib import suppress
from dataclasses import replace
from typing import Any

from django.utils.translation import gettext as _

from webhook_inbox.exceptions import OperationError, Reason, Refusal
from webhook_inbox.providers import Dedupe, Event, Provider, Request, formats
from webhook_inbox.providers.backfill import lenient
from webhook_inbox.receiving.intake import split


def salvage(provider: Provider, request: Request) -> list[Event]:
    """Derive any id that is missing. If that is not enough, the whole body is one event."""
    try:
        return split(lenient(provider), replace(request))
    except Refusal as refusal:
        if refusal.reason is Reason.BODY_TOO_LARGE:
            raise
    digest = hashlib.sha256(request.body).hexdigest()
    body, body_format = _without_credentials(provider, request)
    event = Event(id=digest, scope=digest, type="", body=body, body_format=body_format, dedupe=Dedupe.CONTENT)
    with suppress(Refusal):
        event.type = provider.event_type.read(request)
        if isinstance(request.payload, dict):
            event.ignored_because = provider.reason_to_ignore(request.payload)
            event.is_live = provider.mode_of(request.payload)
    return [event]


def _without_credentials(provider: Provider, request: Request) -> tuple[bytes, str]:
    # The body has an unknown shape, so a credential is known by its name alone, at any depth.
    names = {path.rpartition(".")[2] for path in provider.credential_fields}
    content = request.body
    try:
        content = request.content
        payload = request.payload
        if not names:
            return content, request.body_format
        return formats.encode(_without(names, payload), formats.JSON), formats.JSON
    except Refusal, RecursionError:
        if any(name.encode() in content for name in names):
            raise OperationError(_("The body cannot be parsed, so its credential cannot be taken out.")) from None
        return content, formats.TEXT


def _without(names: set[str], value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _without(names, each) for key, each in value.items() if key not in names}
    return [_without(names, each) for each in value] if isinstance(value, list) else value
