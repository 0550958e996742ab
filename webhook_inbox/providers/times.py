"""Reading the times that senders write."""

import re
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime

_NUMBER = re.compile(r"[0-9]{1,19}(\.[0-9]+)?")
_ZONE_AFTER_SPACE = re.compile(r"(?<=:\d\d) (?=[+-]\d)|(?<=\d) ?(?:UTC|GMT|z)$")
# As seconds this is the year 5138, so a larger number counts a smaller unit.
_LARGEST_SECONDS = 1e11


def read_time(text: str) -> datetime | None:
    """Read Unix time in seconds or a smaller unit, ISO 8601 or a mail date (UTC if zoneless). None if unreadable."""
    try:
        moment = _from_number(float(text)) if _NUMBER.fullmatch(text) else _from_text(text)
    except ValueError, OverflowError:
        return None
    # The edges of the calendar overflow when shown in another time zone.
    return moment if 1900 <= moment.year <= 9000 else None


def _from_number(number: float) -> datetime:
    while number >= _LARGEST_SECONDS:
        number /= 1000
    return datetime.fromtimestamp(number, UTC)


def _from_text(text: str) -> datetime:
    if text[3:5] == ", ":
        moment = parsedate_to_datetime(text[:100])
    else:
        moment = datetime.fromisoformat(_ZONE_AFTER_SPACE.sub("", text.strip()))
    return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)
