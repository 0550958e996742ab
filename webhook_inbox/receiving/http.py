"""Reading Django's request, under WSGI and ASGI."""

import io
import random
import re
import time
from functools import lru_cache
from typing import Any

from django.core.exceptions import DisallowedHost
from django.http import HttpRequest, QueryDict
from django.utils.encoding import escape_uri_path

from webhook_inbox.exceptions import Reason, Refusal
from webhook_inbox.providers import Provider, Request

_USABLE_REQUEST_ID = re.compile(r"[\w.:=+/@-]{1,128}", re.ASCII)
_HOLD_THE_QUERY = ("QUERY_STRING", "RAW_URI", "REQUEST_URI")
_ORDINARY_HEADER = re.compile(
    r"host|origin|user-agent|accept.*|content-(type|length)|x-request-id|x-real-ip|x-forwarded-(for|host|port|proto)"
)


def request_id(http: HttpRequest) -> str:
    """Use the id that a proxy gave, or make one. Ours begin with the time, so that their index grows at one end."""
    given: str = http.META.get("HTTP_X_REQUEST_ID", "")
    if _USABLE_REQUEST_ID.fullmatch(given):
        return given
    return f"{time.time_ns() // 1000:014x}{random.getrandbits(40):010x}"


def describe(http: HttpRequest, provider: Provider, max_size: int) -> Request:
    """Return the request with all but its body."""
    headers = {
        name: value if value.isascii() else _as_utf8(value)
        for key, value in http.META.items()
        if (name := _header_name(key)) and isinstance(value, str) and value
    }
    return Request(_url(http, provider), headers, b"", http.method or "", max_size=max_size)


def read_body(http: HttpRequest, limit: int) -> bytes:
    """Read the whole body under our own limit, which leaves DATA_UPLOAD_MAX_MEMORY_SIZE to the rest of the site."""
    length = str(http.META.get("CONTENT_LENGTH") or "")
    declared = int(length) if length.isdecimal() and len(length) < 100 else None
    if declared is not None and declared > limit:
        raise Refusal(Reason.BODY_TOO_LARGE, f"The body has {declared} bytes; the limit is {limit}.")
    try:
        body: bytes = _stream(http, declared).read(limit + 1)
    except OSError:
        raise Refusal(Reason.INCOMPLETE_BODY, "The connection broke before the end of the body.") from None
    if len(body) > limit:
        raise Refusal(Reason.BODY_TOO_LARGE, f"The body is past the limit of {limit} bytes.")
    if declared is not None and len(body) < declared:
        raise Refusal(Reason.INCOMPLETE_BODY, f"Only {len(body)} of {declared} bytes arrived.")
    http._body = body  # Middleware may read `request.body` on the way out.
    return body


def redact(http: HttpRequest) -> None:
    """Take the credentials and the body out of a request that Django is about to log, and perhaps to mail."""
    query = http.META.get("QUERY_STRING")
    for key, value in list(http.META.items()):
        # Any unusual header may be a token, or a proxy's copy of one.
        is_unusual = (name := _header_name(key)) and not _ORDINARY_HEADER.fullmatch(name)
        repeats_query = key in _HOLD_THE_QUERY or (query and isinstance(value, str) and f"?{query}" in value)
        if is_unusual or repeats_query:
            http.META[key] = ""
    for cached in ("headers", "COOKIES"):
        vars(http).pop(cached, None)
    vars(http).update(GET=QueryDict(), POST=QueryDict(), _post=QueryDict(), _files={}, _body=b"", COOKIES={})


def _stream(http: HttpRequest, declared: int | None) -> Any:
    if declared is None and "wsgi.input" in http.META and "HTTP_TRANSFER_ENCODING" in http.META:
        # Django takes a chunked body for an empty one. Only some WSGI servers can say where it ends.
        if not http.META.get("wsgi.input_terminated"):
            raise Refusal(Reason.LENGTH_REQUIRED, "The body is chunked, which this web server cannot read.")
        return http.META["wsgi.input"]
    if hasattr(http, "_body"):
        return io.BytesIO(http._body)
    if getattr(http, "_read_started", False):
        raise Refusal(Reason.BODY_CONSUMED, "Middleware consumed the body, probably by reading request.POST.")
    return http


def _url(http: HttpRequest, provider: Provider) -> str:
    url: str | None = provider.options.get("public_url")
    if url is None:
        try:
            host = http.get_host()
        except DisallowedHost:
            raise Refusal(Reason.MISCONFIGURED, "The Host header is not in ALLOWED_HOSTS.") from None
        url = f"{http.scheme}://{host}{escape_uri_path(http.path)}"
    # The query is always the request's own: a token in that of public_url must not stand in for the sender's.
    url, query = url.partition("?")[0], http.META.get("QUERY_STRING")
    return f"{url}?{_as_utf8(query)}" if query else url


@lru_cache(maxsize=1024)
def _header_name(key: str) -> str:
    if key.startswith("HTTP_") or key in ("CONTENT_TYPE", "CONTENT_LENGTH"):
        return key.removeprefix("HTTP_").replace("_", "-").lower()
    return ""


def _as_utf8(text: str) -> str:
    """Undo the server's reading of a header as Latin-1."""
    return text.encode("latin-1", "backslashreplace").decode(errors="backslashreplace")
