"""Times as people type them."""

import re
from datetime import datetime, timedelta

from django.utils import timezone

from webhook_inbox.exceptions import OperationError
from webhook_inbox.models import database

_DURATION = re.compile(r"(\d{1,9}(?:\.\d{1,9})?) ?(s|m|min|h|d|w)", re.ASCII)
_SECONDS = {"s": 1, "m": 60, "min": 60, "h": 3600, "d": 86400, "w": 7 * 86400}
_LONGEST = 100 * 365 * 86400


def parse_duration(text: str) -> timedelta:
    if text == "0":
        return timedelta(0)
    match = _DURATION.fullmatch(text.strip())
    if not match or (seconds := float(match[1]) * _SECONDS[match[2]]) > _LONGEST:
        raise OperationError(f"{text!r} is not a length of time. Write it like 90s, 30m, 2h, 7d or 1w.")
    return timedelta(seconds=seconds)


def parse_moment(given: str | datetime) -> datetime:
    """Read `2h` as two hours ago, and a date or time without an offset in the current time zone."""
    if isinstance(given, str) and _DURATION.fullmatch(given.strip()):
        return ago(parse_duration(given))
    try:
        moment = datetime.fromisoformat(given.strip()) if isinstance(given, str) else given
        return database.as_datetime((moment if timezone.is_aware(moment) else timezone.make_aware(moment)).timestamp())
    except ValueError, OverflowError:
        raise OperationError(f"{given!r} is not a time. Write it like 2h, 2027-01-02 or 2027-01-02T15:04Z.") from None


def ago(duration: timedelta) -> datetime:
    return database.as_datetime(timezone.now().timestamp() - duration.total_seconds())
