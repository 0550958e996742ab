"""Keeping credentials out of what is stored and logged."""

import re
from collections.abc import Collection, Iterable
from functools import lru_cache
from urllib.parse import quote, quote_plus, unquote, unquote_plus

from webhook_inbox.providers.request import Request
from webhook_inbox.text import excerpt, utf8

# A shorter value could stand in a header, or in a body, by chance.
MIN_LENGTH_IN_HEADER = 6
MIN_LENGTH_IN_BODY = 16
_MIN_TOKEN_LENGTH = 12  # Of a value in the query that is no known secret. `?key=orders` names a topic.
_MAX_PARAMETERS = 100  # The rest of a query is looked for as a whole.

_NAMED_LIKE_A_CREDENTIAL = re.compile(
    r"auth|token|secret|pass|credential|cookie|session|jwt|bearer|assertion|hmac|sign|(^|-)sig($|-)|key"
    # Proxies repeat the URL in these, and with it any token in the query.
    r"|referer|(original|forwarded|rewrite|request)-(ur[il]|path|query)"
)
_HARMLESS = re.compile(r"idempotency|event-key$")
_QUERY_VALUE = re.compile(r"(?<=[?&])([^&=]*=)?[^&]*")
_USER_INFO = re.compile(r"(?<=://)[^/?]*@")


@lru_cache(maxsize=1024)
def is_credential(header: str) -> bool:
    return bool(_NAMED_LIKE_A_CREDENTIAL.search(header)) and not _HARMLESS.search(header)


def spellings(secrets: Iterable[str]) -> tuple[str, ...]:
    """Return the secrets, and the passwords in those written as user:password, as a URL or JSON may repeat them."""
    values = {value for secret in secrets for value in (secret, secret.partition(":")[2])}
    spelled = {
        spelling
        for value in values
        if len(value) >= MIN_LENGTH_IN_HEADER
        for spelling in (value, quote(utf8(value), safe=""), quote_plus(utf8(value)), value.replace("/", "\\/"))
    }
    return tuple(sorted(spelled, key=len, reverse=True))


def unrepeated_headers(request: Request, declared: Collection[str], secrets: Collection[str]) -> dict[str, str]:
    """Leave out the declared headers, and any that repeats one of those, a secret or a parameter of the query.

    What a request presents counts even if it is wrong: it may be an old secret, or that of another endpoint.
    """
    headers = {name: value for name, value in request.headers.items() if name not in declared}
    presented = [request.headers.get(name, "").rpartition(" ")[2] for name in (*declared, "authorization")]
    if query := request.query_string:
        # A bare value, such as a shop's name, may have its own header. With its name it is a copy of the URL.
        fields = [field.partition("=") for field in query.split("&", _MAX_PARAMETERS)]
        copies = [f"{name}={value}" for name, _, value in fields if value] + [f"?{query}"]
        copies += [value or name for name, _, value in fields if _is_token(name, value)]
        presented += [*copies, *map(unquote_plus, copies)]
    values = [*secrets, *(value for value in presented if len(value) >= MIN_LENGTH_IN_HEADER)]
    if not _repeats("\n".join(headers.values()), values):
        return headers
    return {name: value for name, value in headers.items() if not _repeats(value, values)}


def safe_headers(request: Request, declared: Collection[str], secrets: Collection[str]) -> dict[str, str]:
    """Return the headers that may be stored: those that hold no credential, by their name or by their value."""
    return {
        excerpt(name, 200): excerpt(value, 2000)
        for name, value in unrepeated_headers(request, declared, secrets).items()
        if not is_credential(name)
    }


def without_secrets(body: bytes, secrets: Iterable[str]) -> bytes:
    """Return the body, with stars for any secret that it repeats. If there is none, it is the very same object."""
    for secret in secrets:
        # Digits alone could be a number, and stars there would break the JSON.
        if len(secret) >= MIN_LENGTH_IN_BODY and not secret.isdecimal() and utf8(secret) in body:
            body = body.replace(utf8(secret), b"***")
    return body


def _is_token(name: str, value: str) -> bool:
    return len(value or name) >= _MIN_TOKEN_LENGTH and (not value or is_credential(name.lower()))


def _repeats(text: str, values: Iterable[str]) -> bool:
    if "%" in text:
        text = f"{text}\n{unquote(text)}"
    return any(value in text for value in values)


def safe_url(url: str) -> str:
    """Hide a URL's user, password and query values."""
    address, mark, query = _USER_INFO.sub("***@", url, count=1).partition("?")
    return excerpt(address + _QUERY_VALUE.sub(r"\1***", mark + query), 2000)
