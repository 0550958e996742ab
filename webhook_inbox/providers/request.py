"""A request as providers see it, whether it is arriving, being checked again, or being signed."""

import gzip
import io
import time
import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from ipaddress import IPv4Address, IPv6Address
from typing import Any

from webhook_inbox.exceptions import Reason, Refusal
from webhook_inbox.providers import formats
from webhook_inbox.text import utf8

DEFAULT_MAX_BODY_SIZE = 25 * 1024 * 1024


@dataclass(repr=False)
class Request:
    url: str  # As the sender knows it, with the query.
    headers: dict[str, str]  # Names are in lower case.
    body: bytes  # Exactly as received.
    method: str = "POST"
    arrived: float = field(default_factory=lambda: time.time())
    body_format: str = formats.JSON
    max_size: int = DEFAULT_MAX_BODY_SIZE
    is_authentic: bool = False  # Set once it is verified, or if it comes from the host's own code.
    skew: float | None = None  # Seconds by which a signed time lies before the arrival; set by verification.
    secrets: Sequence[str] = ()  # The endpoint's current ones, for a batch whose items each carry their own.
    unverified: "Request | None" = None  # What verification took out of such a batch, to be recorded as refused.
    find_address: Callable[[], IPv4Address | IPv6Address | None] = lambda: None  # The client's; seldom needed.

    def header(self, name: str) -> str:
        return self.headers.get(name.lower(), "")

    @property
    def query_string(self) -> str:
        return self.url.partition("?")[2]

    @property
    def query(self) -> dict[str, str]:
        return dict(self.query_fields)

    @property
    def query_fields(self) -> list[tuple[str, str]]:
        try:
            return formats.form_fields(utf8(self.query_string))
        except ValueError:
            raise Refusal(Reason.INVALID_PAYLOAD, "The query has too many parameters.") from None

    @cached_property
    def content(self) -> bytes:
        """The body, inflated if it came gzipped."""
        if self.headers.get("content-encoding", "").lower() not in ("gzip", "x-gzip"):
            return self.body
        try:
            content = gzip.GzipFile(fileobj=io.BytesIO(self.body)).read(self.max_size + 1)
        except (OSError, EOFError, zlib.error):
            raise Refusal(Reason.INVALID_PAYLOAD, "The body is declared as gzip but is not.") from None
        if len(content) > self.max_size:
            raise Refusal(Reason.BODY_TOO_LARGE, f"The body inflates past the limit of {self.max_size} bytes.")
        return content

    @cached_property
    def payload(self) -> Any:
        """The parsed content. Fractions are Decimals, so that an id or a signed amount keeps its digits."""
        try:
            return formats.parse(self.content, self.body_format, exact=True)
        except formats.UNREADABLE as error:
            cause = "it is nested too deeply" if isinstance(error, RecursionError) else str(error)
            raise Refusal(Reason.INVALID_PAYLOAD, f"The body cannot be read as {self.body_format}: {cause}") from None

    @property
    def payload_if_any(self) -> Any:
        """The payload, or None if it is unreadable: such a body is refused later, when it is split."""
        try:
            return self.payload
        except Refusal:
            return None

    def set_payload(self, payload: Any) -> None:
        """Give an outgoing request its body."""
        self.body = self.content = formats.encode(payload, self.body_format)
        self.payload = payload
