"""Comparisons for `Provider.leads_to`. Where either value is missing or unknown, neither payload is the earlier."""

from collections.abc import Mapping
from typing import Any

from webhook_inbox.providers.fields import as_text


def is_lower(first: Any, second: Any) -> bool:
    """Compare two values of a counter, such as an object's version."""
    return isinstance(first, int) and isinstance(second, int) and first < second


def ranks_lower(ranks: Mapping[str, int], first: Any, second: Any) -> bool:
    """Compare two statuses by their places in a life cycle."""
    return is_lower(ranks.get(as_text(first)), ranks.get(as_text(second)))
