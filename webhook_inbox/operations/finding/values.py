"""Finding a whole value anywhere in a payload, however its sender escaped it."""

import html
import json
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from decimal import Decimal
from typing import Any
from urllib.parse import unquote_plus

from django.db.models import Q, QuerySet

from webhook_inbox.models import InboxEvent, Message
from webhook_inbox.operations.finding.selection import CHUNK
from webhook_inbox.providers import formats
from webhook_inbox.storage.introspection import BodyHas

CHUNK_BYTES = 8 * 1024 * 1024

_NUMBER = re.compile(r"-?(0|[1-9][0-9]*)(\.[0-9]+)?")
_PLAIN = re.compile(r"[A-Za-z0-9_.@-]+")  # JSON can hide these only as \u00XX.
_JSON_ESCAPES = re.compile(r'(?:\\u[0-9a-fA-F]{4}|\\["\\/bfnrt])+')


class Needle:
    """A value to look for. `cus_1` is not found in `cus_12`, in a longer text, or as a key."""

    def __init__(self, text: str) -> None:
        self.text = text
        self._number = Decimal(text) if _NUMBER.fullmatch(text) else None
        self._word = re.compile(rf"(?<![\w@-])(?<!\w\.){re.escape(text)}(?![\w@-])(?!\.\w)")

    def event_ids(self, events: QuerySet[InboxEvent], *, newest_first: bool = False) -> Iterator[int]:
        """The database rules out most payloads; the rest are parsed, a few megabytes at a time."""
        order, onward = ("-pk", "pk__lt") if newest_first else ("pk", "pk__gt")
        remaining = candidates = events.filter(self._may_be_in_body(), cleared="").order_by(order)
        while chunk := list(remaining.values_list("pk", "size")[:CHUNK]):
            for ids in by_weight(chunk):
                bodies = Message.objects.filter(pk__in=ids).order_by(order).values_list("pk", "body", "body_format")
                yield from (pk for pk, body, body_format in bodies if self.is_in(bytes(body), body_format))
            remaining = candidates.filter(**{onward: chunk[-1][0]})

    def is_in(self, body: bytes, body_format: str) -> bool:
        if body_format != formats.TEXT:
            with suppress(*formats.UNREADABLE):
                return any(map(self._equals, _scalars(formats.parse(body, body_format, exact=True))))
        return self._is_word_of(body.decode(errors="replace"))

    def _equals(self, value: Any) -> bool:
        if isinstance(value, str):
            return value == self.text
        if value is None or isinstance(value, bool):
            return json.dumps(value) == self.text
        return bool(value == self._number)

    def _is_word_of(self, text: str) -> bool:
        """A body that cannot be parsed has no values, so a whole word in it counts as one."""
        unescaped = _JSON_ESCAPES.sub(lambda escapes: json.loads(f'"{escapes[0]}"'), text)
        return any(map(self._word.search, (text, unescaped, unquote_plus(text), html.unescape(text))))

    def _may_be_in_body(self) -> Q:
        if self._number is None:
            fragment = max(_PLAIN.findall(self.text), key=len, default="")
        else:  # The digits that 1200, 1200.0 and 1.2e3 have in common.
            fragment = self.text.lstrip("-").partition(".")[0][1:].rstrip("0")
        if not fragment:
            return Q()
        return ~Q(body_format=formats.JSON) | Q(BodyHas(fragment)) | Q(BodyHas("\\u00"))


def _scalars(payload: Any) -> Iterator[Any]:
    pending = [payload]
    while pending:
        value = pending.pop()
        if isinstance(value, dict | list):
            pending.extend(value.values() if isinstance(value, dict) else value)
        else:
            yield value


def by_weight(sizes: Iterable[tuple[int, int]]) -> Iterator[list[int]]:
    """Group pairs of id and size into lists of ids whose bodies fit in memory together."""
    ids: list[int] = []
    weight = 0
    for pk, size in sizes:
        if ids and weight + size > CHUNK_BYTES:
            yield ids
            ids, weight = [], 0
        ids.append(pk)
        weight += size
    if ids:
        yield ids
