"""Reading application/x-www-form-urlencoded.

The values are those of `urllib.parse.parse_qsl`, which makes several objects for each escape: 10 MB of them take it
seconds and a gigabyte. They stay bytes here, since one emoji makes a whole `str` four times as large.
"""

import io
import re

from webhook_inbox.providers.formats.budget import CHUNK, Budget, valid_utf8

MAX_FIELDS = 10_000

_ESCAPE = re.compile(rb"%(?=[0-9A-Fa-f]{2})")


def split_form(body: bytes, budget: Budget) -> list[tuple[bytes, bytes]]:
    """Return a form's names and values in order, as valid UTF-8, blank and repeated ones included."""
    if body.count(b"&") >= MAX_FIELDS:
        raise ValueError(f"it has more than {MAX_FIELDS:,} fields")
    fields = [field.partition(b"=") for field in valid_utf8(body, budget).replace(b"+", b" ").split(b"&") if field]
    return [(_unquote(name, budget), _unquote(value, budget)) for name, _, value in fields]


def _unquote(text: bytes, budget: Budget) -> bytes:
    if b"%" not in text:
        return text
    unquoted, start = io.BytesIO(), 0
    while start < len(text):
        cut_escape = text.rfind(b"%", start + CHUNK - 2, start + CHUNK)
        end = start + CHUNK if cut_escape == -1 else cut_escape
        # Spelled as `\x41`, the escapes are undone by a codec.
        chunk = text[start:end].replace(b"\\", b"\\\\")
        try:
            decoded = chunk.replace(b"%", rb"\x").decode("unicode_escape")
        except UnicodeDecodeError:  # A stray `%`, which stays as it is.
            decoded = rb"\x".join(_ESCAPE.split(chunk)).decode("unicode_escape")
        unquoted.write(decoded.encode("latin-1"))
        start = end
    return valid_utf8(unquoted.getvalue(), budget)
