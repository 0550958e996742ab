"""JSON in and out, for text and numbers that the usual parser and renderer would round, refuse or choke on."""

import json
from collections import Counter
from collections.abc import Mapping
from decimal import Decimal
from math import isfinite
from typing import IO, Any

from rest_framework.exceptions import ParseError, ValidationError
from rest_framework.parsers import JSONParser
from rest_framework.renderers import JSONRenderer

from webhook_inbox.providers import formats
from webhook_inbox.text import storable

MOST_BYTES = 1024 * 1024
MOST_DEPTH = 50


class ExactRenderer(JSONRenderer):
    """Keeps every digit of a Decimal, and escapes all but ASCII, since half a surrogate pair has no UTF-8."""

    def render(self, data: Any, accepted_media_type: str | None = None, renderer_context: Any = None) -> bytes:
        return b"" if data is None else formats.dump_json(data).encode()


class StorableParser(JSONParser):
    """Takes one object, all of which any database can store."""

    def parse(self, stream: IO[Any], media_type: str | None = None, parser_context: Any = None) -> dict[str, Any]:
        if len(body := stream.read(MOST_BYTES + 1)) > MOST_BYTES:
            raise ParseError(f"The body is past the limit of {MOST_BYTES} bytes.")
        try:
            data = json.loads(body, object_pairs_hook=_without_repeats, parse_float=_Fraction)
        except formats.UNREADABLE as error:
            raise ParseError(f"The body is not JSON: {error}") from None
        if not isinstance(data, dict):
            raise ParseError("The body must be a JSON object.")
        _check(data, MOST_DEPTH)
        return data


class _Fraction(float):
    """A text field reads it as it was written. Rounded, the filter `value` would select other events."""

    def __init__(self, text: str) -> None:
        self.text = text

    def __str__(self) -> str:
        number = Decimal(self.text)
        return format(number, "f") if abs(number.adjusted()) < 1000 else self.text  # The filter takes no exponent.


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """A parser keeps only the last, so an erasure of two values would quietly leave the first."""
    if repeated := [name for name, times in Counter(name for name, _ in pairs).items() if times > 1]:
        raise ValidationError({repeated[0]: ["Give this once."]})
    return dict(pairs)


def _check(value: object, depth_left: int) -> None:
    if depth_left < 0:
        raise ParseError(f"The body is nested more than {MOST_DEPTH} deep.")
    if isinstance(value, str) and storable(value) != value:
        raise ParseError("The body holds NUL or half a surrogate pair.")
    if isinstance(value, float) and not isfinite(value):
        raise ParseError("The body holds a number that is not finite.")
    if isinstance(value, Mapping | list):
        for item in [*value, *value.values()] if isinstance(value, Mapping) else value:
            _check(item, depth_left - 1)
