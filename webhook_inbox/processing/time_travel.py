"""Letting time pass for scheduled events, so that a test need not wait for a retry."""

import time
from collections import defaultdict

from webhook_inbox.storage import waiting

_TOGETHER = 1  # Events that fall due within this many seconds of each other run in one pass.
_ROUNDING = 0.001


class TimeTravel:
    """Each event may skip up to `seconds` of waiting in all. The clock itself stays as it is."""

    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self._skipped: dict[int, float] = defaultdict(float)

    def to_next_due(self) -> bool:
        """Make due the events that would be due first, and say whether there were any."""
        now = time.time()
        scheduled = waiting.scheduled().filter(due__lte=now + self._seconds).values_list("pk", "due")
        arrivals = {pk: self._skipped[pk] + (due or now) - now for pk, due in scheduled}
        soonest = min(arrivals.values(), default=float("inf"))
        if self._seconds <= 0 or soonest > self._seconds:
            return False
        for pk, arrival in arrivals.items():
            if arrival <= min(soonest + _TOGETHER, self._seconds):
                waiting.skip_time(pk, arrival - self._skipped[pk] + _ROUNDING)
                self._skipped[pk] = arrival
        return True
