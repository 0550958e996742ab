"""Bounding what a body may cost to parse.

Text costs about its own length. Structure does not: the two bytes of `[]` become an object of 56 or more. So marks of
structure are counted before a parser sees them, a chunk at a time and with no loop over single bytes.
"""

import codecs
import io
import math
from dataclasses import dataclass

CHUNK = 64 * 1024

_ALL_BUT_MARKS = bytes(set(range(256)) - set(b"[{,:"))
_ALL_BUT_MARKS_AND_QUOTES = _ALL_BUT_MARKS.replace(b'"', b"")
_Utf8Decoder = codecs.getincrementaldecoder("utf-8")


class TooLarge(ValueError):
    """The message says what the body does, as in "has more than 10 fields"."""


@dataclass
class Budget:
    """How many marks one body may have. What is stored already has no limit."""

    marks: float = math.inf
    spent: int = 0

    def spend(self, marks: int, what: str) -> None:
        self.spent += marks
        if self.spent > self.marks:
            raise TooLarge(f"has more than {self.marks:,} {what}")


def count_json(document: bytes, budget: Budget) -> None:
    """Spend each `[`, `{`, `,` and `:` that stands outside a string."""
    # Nearly every body would fit even if all of it counted, or all the marks in its strings.
    left = budget.marks - budget.spent
    if len(document) <= left or len(document.translate(None, _ALL_BUT_MARKS)) <= left:
        return
    in_string, open_escape = 0, b""
    for start in range(0, len(document), CHUNK):
        chunk = open_escape + document[start : start + CHUNK]
        if b"\\" in chunk:
            chunk = chunk.replace(b"\\\\", b"").replace(b'\\"', b"")
        open_escape = b"\\" if chunk.endswith(b"\\") else b""
        # Every quote that is left begins or ends a string. Most strings are empty by now, and need no piece.
        pieces = chunk.translate(None, _ALL_BUT_MARKS_AND_QUOTES).replace(b'""', b"").split(b'"')
        budget.spend(len(b"".join(pieces[in_string::2])), "brackets, commas and colons outside its strings")
        in_string = (in_string + len(pieces) - 1) % 2


def valid_utf8(data: bytes, budget: Budget) -> bytes:
    r"""Write each byte that is not UTF-8 as `\xff`. That is slow and takes four characters, so each is a mark."""
    if data.isascii():
        return data
    decoder, valid = _Utf8Decoder("backslashreplace"), io.BytesIO()
    for start in range(0, len(data), CHUNK):
        chunk = data[start : start + CHUNK]
        read = len(decoder.getstate()[0]) + len(chunk)
        written = valid.write(decoder.decode(chunk, final=start + CHUNK >= len(data)).encode())
        held_back = len(decoder.getstate()[0])  # The beginning of a character that the chunk cuts.
        budget.spend((written + held_back - read) // 3, "bytes that are not UTF-8")
    return data if valid.tell() == len(data) else valid.getvalue()
