"""Fields for a sender whose kinds of object each keep their id and their times in places of their own."""

import re
from collections.abc import Mapping
from fnmatch import translate
from typing import Any

from webhook_inbox.providers.fields import NOWHERE, Body, Computed, Field, id_and_kind
from webhook_inbox.providers.request import Request
from webhook_inbox.providers.times import read_time


class ByKind(Computed):
    """The place that a table gives for another field's value: under that value, or else the first glob to match."""

    def __init__(self, kind: Field, places: Mapping[str, Field], otherwise: Field = NOWHERE) -> None:
        self.kind, self.places, self.otherwise = kind, places, otherwise
        self._globs = [(re.compile(translate(glob)), place) for glob, place in places.items() if "*" in glob]

    def read(self, request: Request, item: Any = None) -> str:
        kind = self.kind.read(request, item)
        place = self.places.get(kind) or next((each for glob, each in self._globs if glob.match(kind)), self.otherwise)
        return place.read(request, item)


class Template(Computed):
    """Text with dotted paths in braces, as in `{item.id}/{location.id}`. Empty unless every path has a value."""

    def __init__(self, text: str) -> None:
        parts = re.split(r"\{(.+?)\}", text)
        self._format = "{}".join(parts[::2])
        self._places = [Body(path) for path in parts[1::2]]

    def read(self, request: Request, item: Any = None) -> str:
        values = [place.read(request, item) for place in self._places]
        return self._format.format(*values) if all(values) else ""


class Latest(Computed):
    """The latest of the times at these paths, for an object that dates each of its steps but not its last change."""

    def __init__(self, *paths: str) -> None:
        self.places = [Body(path) for path in paths]

    def read(self, request: Request, item: Any = None) -> str:
        return latest(*(place.read(request, item) for place in self.places))


def latest(*texts: str) -> str:
    return max((moment.isoformat() for text in texts if (moment := read_time(text))), default="")


def id_or_other_kind(usual: Field, *paths: str) -> tuple[Field, Field]:
    """Return an `object_id` and an `object_scope`: the usual id with no scope, or else as `id_and_kind` gives them."""
    other_id, other_kind = id_and_kind(*paths)
    return usual | other_id, ByKind(usual, {"": other_kind})
