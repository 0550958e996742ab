"""The inbox's status as monitors want it: as gauges, and as a verdict that is cheap to ask for."""

import threading
from collections import Counter
from math import inf
from time import monotonic

from webhook_inbox.operations.health.status import InboxStatus, inbox_status
from webhook_inbox.telemetry import sources
from webhook_inbox.telemetry.logs import log_fault
from webhook_inbox.telemetry.reports import Gauge

VERDICT_SECONDS = 15


def problems() -> list[str]:
    """Say what needs a person, even if that is the database itself."""
    status = _status()
    return status.problems if status else ["The inbox's database cannot be read. See the log."]


class Verdict:
    """Whether all is well, worked out at most once in a while by each process, however many ask."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._is_well, self._expires = False, -inf

    def is_well(self) -> bool:
        with self._lock:
            if monotonic() >= self._expires:
                self._is_well = not problems()
                self._expires = monotonic() + VERDICT_SECONDS
            return self._is_well


verdict = Verdict()


def gauges() -> list[Gauge]:
    status = _status()
    is_up = Gauge("database_up", "Whether the other gauges could be read.", {(): status is not None})
    return [is_up, *_by_source(status), *_overall(status)] if status else [is_up]


def _status() -> InboxStatus | None:
    try:
        return inbox_status()
    except Exception as error:
        log_fault("The inbox's status cannot be read.", error)
        return None


def _by_source(status: InboxStatus) -> list[Gauge]:
    backlog, failed = Counter[tuple[str, ...]](), Counter[tuple[str, ...]]()
    oldest: dict[tuple[str, ...], float] = {}
    for endpoint in status.endpoints:
        source = (sources.label(endpoint.source),)
        backlog[source] += endpoint.backlog
        failed[source] += endpoint.failed
        oldest[source] = max(oldest.get(source, 0), endpoint.oldest_waiting_seconds or 0)
    return [
        Gauge("backlog_events", "Events that are received, processing or retrying.", backlog, ("source",)),
        Gauge("oldest_waiting_seconds", "Age of the oldest event in the backlog.", oldest, ("source",)),
        Gauge("failed_events", "The dead letters.", failed, ("source",)),
    ]


def _overall(status: InboxStatus) -> list[Gauge]:
    return [
        Gauge("overdue_seconds", "For how long unpaused work has been due.", {(): status.overdue_seconds}),
        Gauge("unresolved_rejections", "Authentic requests that became no event.", {(): status.unresolved_rejections}),
        Gauge("workers", "Workers that are alive.", {(): len(status.workers)}),
        Gauge("values_on_fallback_key", "Encrypted values that need an old key.", {(): status.needing_fallback_key}),
    ]
