"""Turning bodies into payloads and back."""

import codecs
import json
import re
import secrets
from collections.abc import Callable, Iterable
from contextlib import suppress
from decimal import MAX_EMAX, MAX_PREC, MIN_EMIN, Context, Decimal
from typing import Any
from urllib.parse import urlencode

from django.utils.module_loading import import_string

from webhook_inbox.providers.formats.budget import Budget, count_json, valid_utf8
from webhook_inbox.providers.formats.forms import split_form

JSON = "json"
FORM = "form"
JSON_IN_FORM = "json_in_form"
TEXT = "text"
XML = "xml"
MULTIPART = "multipart"

CONTENT_TYPES = {
    JSON: "application/json",
    FORM: "application/x-www-form-urlencoded",
    JSON_IN_FORM: "application/x-www-form-urlencoded",
}

# Everything that a parser raises over a body that it cannot read.
UNREADABLE = (ValueError, RecursionError, ArithmeticError)

_FLOATS = json.JSONDecoder()
_DECIMALS = json.JSONDecoder(parse_float=Decimal)
_QUICK_DECODERS: dict[bool, Callable[[bytes | memoryview | str], Any]] = {}
with suppress(ImportError):
    from msgspec import MsgspecError
    from msgspec.json import Decoder

    _QUICK_DECODERS = {False: Decoder().decode, True: Decoder(float_hook=Decimal).decode}
_NO_ROUNDING = Context(prec=MAX_PREC, Emin=MIN_EMIN, Emax=MAX_EMAX, traps=[])
_RARE_PARSERS = {
    XML: "webhook_inbox.providers.formats.markup.parse_xml",
    MULTIPART: "webhook_inbox.providers.formats.multipart.parse_multipart",
}


def parse(body: bytes, body_format: str, *, exact: bool = False, budget: Budget | None = None) -> Any:
    """Return the payload of a body. With `exact`, fractions are Decimals and keep every digit."""
    budget = budget or Budget()
    if body_format == JSON:
        count_json(body, budget)
        return load_json(body, exact=exact)
    if body_format == FORM:
        return form_payload(split_form(body, budget))
    if body_format == JSON_IN_FORM:
        return parse(dict(split_form(body, budget)).get(b"payload", b""), JSON, exact=exact, budget=budget)
    if body_format == TEXT:
        return valid_utf8(body, budget).decode()
    return import_string(_RARE_PARSERS[body_format])(body, budget)


def encode(payload: Any, body_format: str) -> bytes:
    if body_format == FORM:
        return urlencode(payload, doseq=True, errors="surrogatepass").encode()
    if body_format == JSON_IN_FORM:
        return encode({"payload": dump_json(payload)}, FORM)
    return dump_json(payload).encode()


def load_json(document: bytes | str, *, exact: bool = False) -> Any:
    if _QUICK_DECODERS:
        try:
            if isinstance(document, bytes) and document.startswith(codecs.BOM_UTF8):
                return _QUICK_DECODERS[exact](memoryview(document)[len(codecs.BOM_UTF8) :])
            return _QUICK_DECODERS[exact](document)
        except ValueError, MsgspecError:  # Before version 0.21, its own errors are no ValueErrors.
            pass  # msgspec refuses some JSON that senders do send: half a surrogate pair, 1e999.
    text = document if isinstance(document, str) else document.decode("utf-8-sig", "surrogatepass")
    return (_DECIMALS if exact else _FLOATS).decode(text)


# The json module cannot write a Decimal as a number, so it writes a marked string that is then unwrapped.
_MARK = secrets.token_hex(8)
_MARKED_NUMBER = re.compile(f'"{_MARK}([^"]*)"')


def _mark_decimal(value: object) -> str:
    if isinstance(value, Decimal):
        return f"{_MARK}{value}"
    raise TypeError(f"A {type(value).__name__} cannot be written as JSON.")


def dump_json(payload: Any, **options: Any) -> str:
    """Write JSON, compact unless indented, in which Decimals keep their digits. Takes `json.dumps` options."""
    return _dump(payload, _mark_decimal, **options)


def canonical_json(payload: Any) -> str:
    """Write JSON for comparison, in which `10.50` and `10.5` are alike, as they are once Python has parsed them."""
    return _dump(payload, _mark_shortest, sort_keys=True)


def _mark_shortest(value: object) -> str:
    return _mark_decimal(value.normalize(_NO_ROUNDING) if isinstance(value, Decimal) else value)


def _dump(payload: Any, mark: Callable[[object], str], **options: Any) -> str:
    separators = (",", ": " if options.get("indent") else ":")
    text = json.dumps(payload, default=mark, separators=separators, **options)
    return _MARKED_NUMBER.sub(r"\1", text) if _MARK in text else text


def form_fields(body: bytes) -> list[tuple[str, str]]:
    """Return a form's fields in order, blank and repeated ones included."""
    return [(name.decode(), value.decode()) for name, value in split_form(body, Budget())]


def form_payload(fields: Iterable[tuple[bytes, bytes]]) -> dict[str, Any]:
    return as_dict((name.decode(), value.decode()) for name, value in fields)


def as_dict(fields: Iterable[tuple[str, Any]]) -> dict[str, Any]:
    """Map each name to its value, or to the list of its values if it is repeated."""
    grouped: dict[str, list[Any]] = {}
    for name, value in fields:
        grouped.setdefault(name, []).append(value)
    return {name: values[0] if len(values) == 1 else values for name, values in grouped.items()}
