"""Fields for a sender whose kinds of object each keep their id and their times in places of their own."""

from collections.abc import Mapping
from typing import Any

from webhook_inbox.providers.fields import NOWHERE, Body, Computed, Field, id_and_kind
from webhook_inbox.providers.request import Request
from webhook_inbox.providers.times import read_time


class ByKind(Computed):
    """The place that a table gives for the value of another field."""

    def __init__(self, kind: Field, places: Mapping[str, Field], otherwise: Field = NOWHERE) -> None:
        self.kind, self.places, self.otherwise = kind, places, otherwise

    def read(self, request: Request, item: Any = None) -> str:
        return self.places.get(self.kind.read(request, item), self.otherwise).read(request, item)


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
