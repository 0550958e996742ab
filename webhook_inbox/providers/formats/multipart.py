"""Reading multipart/form-data.

Django's parser obeys the site's upload limits and needs the request's headers, which a stored body no longer has.
The standard library's takes attached mail apart and loses its bytes, so it reads only each part's headers here.
"""

import base64
import re
from collections.abc import Iterator
from email.message import Message
from email.parser import HeaderParser
from email.utils import collapse_rfc2231_value
from typing import Any

from webhook_inbox.providers.formats import as_dict
from webhook_inbox.providers.formats.budget import Budget, valid_utf8

# Anyone can have a body parsed whose signature is inside it, so the slow work is bounded.
MOST_PARTS = 2000
LONGEST_HEADERS = 4096
LONGEST_HEADERS_IN_ALL = 256 * 1024
MOST_SEMICOLONS = 255  # In one part's headers, whose parser takes quadratic time over them.

_FIRST_DELIMITER = re.compile(rb"^(--[^\r\n]{1,70})\r\n", re.MULTILINE)


def parse_multipart(body: bytes, budget: Budget | None = None) -> dict[str, Any]:
    """Map each name to its text, or to a file's `filename`, `content_type`, `size` and `base64`."""
    parts = [_divide(part) for part in _parts(body)]
    if sum(len(head) for head, _ in parts) > LONGEST_HEADERS_IN_ALL:
        raise ValueError(f"the headers of its parts are longer than {LONGEST_HEADERS_IN_ALL} bytes")
    budget = budget or Budget()
    return as_dict(_field(HeaderParser().parsestr(_text(head, budget)), content, budget) for head, content in parts)


def _parts(body: bytes) -> Iterator[bytes]:
    if not (first := _FIRST_DELIMITER.search(body, 0, LONGEST_HEADERS)):
        raise ValueError("it does not begin with a boundary")
    delimiter = re.compile(rb"\r\n%b(?:(--)|[ \t]*\r\n)" % re.escape(first[1].rstrip()))
    start = first.end()
    for _, found in zip(range(MOST_PARTS), delimiter.finditer(body, start), strict=False):
        yield body[start : found.start()]
        if found[1]:
            return
        start = found.end()
    raise ValueError(f"it has no closing boundary within {MOST_PARTS} parts")


def _divide(part: bytes) -> tuple[bytes, bytes]:
    head, _, content = part.partition(b"\r\n\r\n")
    if len(head) > LONGEST_HEADERS:
        raise ValueError(f"the headers of a part are longer than {LONGEST_HEADERS} bytes")
    if head.count(b";") > MOST_SEMICOLONS:
        raise ValueError(f"the headers of a part have more than {MOST_SEMICOLONS} semicolons")
    return head, content


def _field(headers: Message, content: bytes, budget: Budget) -> tuple[str, Any]:
    name, filename = _parameter(headers, "name"), _parameter(headers, "filename")
    if name is None:
        raise ValueError("a part has no name")
    if filename is None:
        return name, _text(content, budget)
    return name, {
        "filename": filename,
        "content_type": headers.get_content_type(),
        "size": len(content),
        "base64": base64.b64encode(content).decode(),
    }


def _parameter(headers: Message, name: str) -> str | None:
    try:
        value = headers.get_param(name, header="Content-Disposition")
    except TypeError:
        raise ValueError("a part's name is continued in a way that cannot be read") from None
    return collapse_rfc2231_value(value) if isinstance(value, tuple) else value


def _text(content: bytes, budget: Budget) -> str:
    return valid_utf8(content, budget).decode()
