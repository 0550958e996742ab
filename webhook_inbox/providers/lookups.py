"""Fields for senders that name their object in another place, or by several values, for each type of event."""

import re
from collections.abc import Mapping
from fnmatch import translate
from typing import Any

from webhook_inbox.providers.fields import Body, Computed, Field
from webhook_inbox.providers.request import Request


class ByType(Computed):
    """The field that goes with the first glob to match the event's type. Empty for any other type."""

    def __init__(self, event_type: Field, places: Mapping[str, Field]) -> None:
        self.event_type = event_type
        self._places = [(re.compile(translate(glob)), place) for glob, place in places.items()]

    def read(self, request: Request, item: Any = None) -> str:
        event_type = self.event_type.read(request, item)
        return next((place.read(request, item) for glob, place in self._places if glob.match(event_type)), "")


class Template(Computed):
    """Text with dotted paths in braces, as in `{item.id}/{location.id}`. Empty unless every path has a value."""

    def __init__(self, text: str) -> None:
        parts = re.split(r"\{(.+?)\}", text)
        self._format = "{}".join(parts[::2])
        self._places = [Body(path) for path in parts[1::2]]

    def read(self, request: Request, item: Any = None) -> str:
        values = [place.read(request, item) for place in self._places]
        return self._format.format(*values) if all(values) else ""
