"""A request as providers see it, whether it is arriving, being checked again, or being signed."""

import time
import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from ipaddress import IPv4Address, IPv6Address
from typing import Any

from webhook_inbox.exceptions import Reason, Refusal
from webhook_inbox.providers import formats
from webhook_inbox.providers.formats.budget import Budget, TooLarge
from webhook_inbox.providers.formats.compression import inflate
from webhook_inbox.providers.formats.forms import split_form
from webhook_inbox.text import utf8

DEFAULT_MAX_BODY_SIZE = 25 * 1024 * 1024

# Where the signature is in the body, anyone can have a body parsed. Each mark of structure may cost 150 bytes.
MAX_UNVERIFIED_MARKS = 300_000
MAX_UNVERIFIED_INFLATED_SIZE = 10 * 1024 * 1024
BYTES_PER_AUTHENTIC_MARK = 4  # Of the size limit.
_LARGEST_BUILTIN_SIZE = 64 * 1024 * 1024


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
    unverified: Request | None = None  # What verification took out of such a batch, to be recorded as refused.
    find_address: Callable[[], IPv4Address | IPv6Address | None] = lambda: None  # The client's; seldom needed.
    _failures: dict[str, tuple[Reason, str]] = field(default_factory=dict, init=False, compare=False)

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
        return self._read("content", lambda: inflate(self.body, self.max_size)) if self._is_gzipped else self.body

    @cached_property
    def form(self) -> list[tuple[bytes, bytes]]:
        """A form's names and values in UTF-8, which is all that a signature over them needs."""
        return self._read("form", lambda: split_form(self._content_to_parse(), self._budget()))

    @cached_property
    def payload(self) -> Any:
        """The parsed content. Fractions are Decimals, so that an id or a signed amount keeps its digits."""
        if self.body_format == formats.FORM:
            return formats.form_payload(self.form)
        return self._read("payload", lambda: self.parse(self._content_to_parse(), self.body_format))

    @property
    def payload_if_any(self) -> Any:
        """The payload, or None if it is unreadable: such a body is refused later, when it is split."""
        try:
            return self.payload
        except Refusal as refusal:
            # It may fit the limits once it is authentic, and would then have escaped the caller's check.
            if refusal.reason is Reason.BODY_TOO_LARGE and not self.is_authentic:
                raise
            return None

    def parse(self, document: bytes, body_format: str) -> Any:
        """Parse the content, or a document that one of its fields holds, within the limits."""
        return formats.parse(document, body_format, exact=True, budget=self._budget())

    def set_payload(self, payload: Any) -> None:
        """Give an outgoing request its body."""
        self.body = self.content = formats.encode(payload, self.body_format)
        self.payload, self._failures = payload, {}
        vars(self).pop("form", None)

    @property
    def _is_gzipped(self) -> bool:
        return self.headers.get("content-encoding", "").lower() in ("gzip", "x-gzip")

    def _content_to_parse(self) -> bytes:
        if self._is_gzipped and not self.is_authentic:
            limit = min(self.max_size, self._scaled(MAX_UNVERIFIED_INFLATED_SIZE))
            if "content" not in vars(self) or len(self.content) > limit:
                self.content = inflate(self.body, limit)
        return self.content

    def _budget(self) -> Budget:
        if self.is_authentic:
            return Budget(max(self.max_size, DEFAULT_MAX_BODY_SIZE) // BYTES_PER_AUTHENTIC_MARK)
        return Budget(self._scaled(MAX_UNVERIFIED_MARKS))

    def _scaled(self, limit: int) -> int:
        """Whoever expects more than any built-in provider does has a way to get it through."""
        return max(limit, limit * self.max_size // _LARGEST_BUILTIN_SIZE)

    def _read[T](self, step: str, read: Callable[[], T]) -> T:
        """Turn a failure into a Refusal, and remember it: every secret and every field will ask again."""
        if step not in self._failures:
            # Only the words are kept. The error holds on to all that was decoded so far.
            try:
                return read()
            except TooLarge as error:
                when = "" if self.is_authentic else " It had not been verified yet."
                self._failures[step] = Reason.BODY_TOO_LARGE, f"The body {error}.{when}"
            except zlib.error:
                self._failures[step] = Reason.INVALID_PAYLOAD, "The body is declared as gzip but is not."
            except formats.UNREADABLE as error:
                cause = "it is nested too deeply" if isinstance(error, RecursionError) else str(error)
                self._failures[step] = Reason.INVALID_PAYLOAD, f"The body cannot be read as {self.body_format}: {cause}"
        raise Refusal(*self._failures[step])
