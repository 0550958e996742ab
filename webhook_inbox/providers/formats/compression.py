"""Inflating gzip. The gzip module reads padding and file names a byte at a time, and any number of members."""

import io
import zlib

from webhook_inbox.providers.formats.budget import TooLarge

MAX_MEMBERS = 10_000

_CHUNK = 4096  # It may inflate to a thousand times as much.
_WITH_GZIP_HEADER = 16 + zlib.MAX_WBITS


def inflate(body: bytes, limit: int) -> bytes:
    """Raise TooLarge past the limit, and zlib.error unless the body is gzip."""
    content, member, members = io.BytesIO(), zlib.decompressobj(_WITH_GZIP_HEADER), 1
    for start in range(0, len(body), _CHUNK):
        data = body[start : start + _CHUNK]
        # After a member may come zeros, and then another member.
        while data := (data.lstrip(b"\0") if member.eof else data):
            if member.eof:
                member, members = zlib.decompressobj(_WITH_GZIP_HEADER), members + 1
            if members > MAX_MEMBERS:
                raise TooLarge(f"has more than {MAX_MEMBERS:,} gzip members")
            content.write(member.decompress(data, limit + 1 - content.tell()))
            if content.tell() > limit:
                raise TooLarge(f"inflates past the limit of {limit} bytes")
            data = member.unused_data
    if body and not member.eof:
        raise zlib.error("The last member is cut short.")
    return content.getvalue()
