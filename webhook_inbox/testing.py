"""Testing handlers, in a TestCase or under pytest, with no broker and no real secret."""

from collections.abc import Mapping
from math import inf
from typing import Any

from django.http import HttpResponse
from django.utils import timezone, translation

from webhook_inbox.operations.sending import send_in_process
from webhook_inbox.processing.maintenance import release_forgotten
from webhook_inbox.processing.time_travel import TimeTravel
from webhook_inbox.processing.worker import Worker

__all__ = ["drain", "send_webhook"]


def send_webhook(
    slug: str,
    payload: Any = None,
    *,
    event_type: str | None = None,
    event_id: str | int | None = None,
    headers: Mapping[str, str] | None = None,
) -> HttpResponse:
    """Sign the payload as the endpoint's provider would, post it through the real URL, and return the response.

    Bytes and text are sent as they are, and None sends the provider's sample. A missing id is made up.
    """
    return send_in_process(slug, payload, event_type=event_type, event_id=event_id, headers=headers)


def drain(*, advance: float = 0, raise_errors: bool = True) -> None:
    """Run, here and now, everything that falls due within `advance` seconds, commit hooks included.

    A handler's error is recorded as a worker would record it, and then raised unless `raise_errors` is off.
    """
    worker, travel = Worker(has_rivals=False), TimeTravel(advance)
    with timezone.override(None), translation.override(translation.get_language()):  # The test keeps its own.
        while True:
            worker.work()
            if raise_errors and worker.first_error is not None:
                raise worker.first_error
            if not (release_forgotten(None, inf).found_work or travel.to_next_due()):
                return
