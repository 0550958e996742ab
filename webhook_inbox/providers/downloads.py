"""Downloading a sender's public keys, which a request names before anyone knows that it is authentic.

Each process keeps what it has downloaded. Strangers can name any number of URLs, so those that are not in hand are
rationed by the network that asks, and a document that has verified a request is beyond their reach.
"""

import re
import time
from collections import defaultdict, deque
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache
from threading import Lock
from typing import Any

from django.core.signals import setting_changed
from django.dispatch import receiver
from django.utils.module_loading import import_string

from webhook_inbox.conf import config
from webhook_inbox.exceptions import Reason, Refusal
from webhook_inbox.providers.request import Request
from webhook_inbox.text import excerpt
from webhook_inbox.throttle import Throttle

FRESH_FOR = 3600
USABLE_FOR = 24 * 3600  # While it cannot be downloaded again.
MOST_ATTEMPTS, ATTEMPTS_PERIOD = 2, 15  # For one URL. SNS retries after 20 s.
NETWORK_GROUPS = 64  # Networks share this many rations, which bounds the sum of them.

_rations: dict[tuple[int, bool], Throttle] = defaultdict(lambda: Throttle(per_second=0.2, burst=5))
_proven: dict[str, Document] = {}


class Document:
    """What this process knows of one URL."""

    def __init__(self, url: str) -> None:
        self.url = url
        self._content = b""
        self._downloaded = 0.0
        self._attempts: deque[float] = deque(maxlen=MOST_ATTEMPTS)
        self._failure = ""
        self._first_asked: float | None = None
        self._lock = Lock()

    def key[Key](self, request: Request, read: Callable[[bytes], Key | None]) -> Key | None:
        """Return what `read` finds in the document, downloading it if the copy in hand is old or lacks the key.

        `read` raises ValueError over content that is no such document.
        """
        key = self._in_hand(read)
        if key is not None and _age(self._downloaded) < FRESH_FOR:
            return key
        # Requests that arrive together share one download, and only those without a key wait for it.
        seen = self._downloaded
        if not self._lock.acquire(blocking=key is None):
            return key
        try:
            if self._downloaded == seen:
                self._refresh(request, read)
        except Refusal:
            if key is None:
                raise
        finally:
            self._lock.release()
        return self._in_hand(read)

    def keep(self) -> None:
        """Note that the document has verified a request, so that no flood of other URLs pushes it out."""
        _proven[self.url] = self

    def _in_hand[Key](self, read: Callable[[bytes], Key | None]) -> Key | None:
        if self._content and _age(self._downloaded) < USABLE_FOR:
            with suppress(ValueError):
                return read(self._content)
        return None

    def _refresh(self, request: Request, read: Callable[[bytes], object]) -> None:
        if len(self._attempts) < MOST_ATTEMPTS or _age(self._attempts[0]) >= ATTEMPTS_PERIOD:
            if self.url not in _proven:
                self._take_ration(request)
            self._download(read)
        if self._failure:
            raise Refusal(Reason.DOWNLOAD_FAILED, f"{self.url} could not be downloaded. {self._failure}")

    def _take_ration(self, request: Request) -> None:
        # A real sender comes back with the same URL, so a retry does not queue behind URLs that are each named once.
        if self._first_asked is None:
            self._first_asked = request.arrived
        is_retry = request.arrived != self._first_asked
        if not _rations[_network_group(request), is_retry].allows():
            raise Refusal(Reason.DOWNLOAD_FAILED, "Requests from this network have named too many unknown URLs.")

    def _download(self, read: Callable[[bytes], object]) -> None:
        self._attempts.append(time.time())
        try:
            content = import_string(config().URL_FETCHER)(self.url)
            read(content)
        except Exception as error:  # The host's own fetcher may raise anything.
            self._failure = excerpt(f"{type(error).__name__}: {error}", 300)
        else:
            self._content, self._downloaded, self._failure = content, time.time(), ""


_unproven = lru_cache(maxsize=2048)(Document)


def document(url: str, allowed: str) -> Document:
    """Return the document at a URL that matches the pattern as a whole, which leaves no parser room to differ."""
    if not re.fullmatch(allowed, url, re.ASCII):
        raise Refusal(Reason.INVALID_SIGNATURE_FORMAT, "The certificate's URL is not one of the sender's own.")
    return _proven.get(url) or _unproven(url)


@receiver(setting_changed)
def forget(**_: Any) -> None:
    """Another fetcher may serve other documents."""
    _proven.clear()
    _unproven.cache_clear()
    _rations.clear()


def _age(moment: float) -> float:
    return abs(time.time() - moment)


def _network_group(request: Request) -> int:
    address = request.find_address()
    network = address.packed[: 3 if address.version == 4 else 6] if address else b""
    return hash(network) % NETWORK_GROUPS  # Python salts the hash of bytes anew in each process.
