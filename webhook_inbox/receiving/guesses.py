"""Common mistakes, each as a change to the request, secret or provider under which the signature would verify."""

import copy
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, islice, product
from typing import Any
from urllib.parse import urlsplit

from webhook_inbox.conf import config
from webhook_inbox.exceptions import Refusal
from webhook_inbox.models import EndpointSecret, WebhookEndpoint, encryption
from webhook_inbox.providers import Hmac, Provider, Request
from webhook_inbox.providers.credentials import safe_url
from webhook_inbox.providers.schemes import ENCODINGS, Signature
from webhook_inbox.receiving.endpoints import LiveEndpoint
from webhook_inbox.receiving.findings import Diagnosis, Finding

MOST_OWN_SECRETS = 3
MOST_OTHER_SECRETS = 20

_WRAPPINGS = ("{}\n", "{}\r\n", "{} ", " {}", '"{}"', "'{}'")
_WRITTEN_IN = {"hex": re.compile(r"[0-9a-fA-F]{40,128}"), "base64": re.compile(r"[A-Za-z0-9+/]{27,86}={0,2}")}


@dataclass(frozen=True, repr=False)
class Guess:
    diagnosis: Diagnosis
    provider: Provider
    request: Request
    secret: str

    def holds(self) -> bool:
        try:
            self.provider.verify(_with(self.request, secrets=[self.secret]), self.secret)
        except Refusal:
            return False
        return True


def about_the_time(live: LiveEndpoint, request: Request, skew: float) -> Iterator[Guess]:
    punctual = _with(request, arrived=request.arrived - skew)
    for secret in live.current_secrets(request.arrived):
        yield Guess(Finding.CLOCK_SKEW.of(skew=round(skew)), live.provider, punctual, secret.value)


def about_the_signature(live: LiveEndpoint, request: Request) -> Iterator[Guess]:
    """The likeliest come first, since a large body leaves time for only a few."""
    provider, current = live.provider, live.current_secrets(request.arrived)[:MOST_OWN_SECRETS]
    expired = [secret for secret in live.secrets if secret.expires <= request.arrived]
    for secret in expired[:MOST_OWN_SECRETS]:
        yield Guess(Finding.EXPIRED_SECRET.of(secret=secret.label), provider, request, secret.value)
    for secret in current:
        if (bare := secret.value.strip().strip("'\"").strip()) and bare != secret.value:
            yield Guess(Finding.OUR_WHITESPACE.of(secret=secret.label), provider, request, bare)
    for diagnosis, changed in chain(_other_urls(provider, request), _other_encodings(provider, request)):
        yield from (Guess(diagnosis, provider, changed, secret.value) for secret in current)
    for wrapping, secret in product(_WRAPPINGS, current):
        yield Guess(Finding.THEIR_WHITESPACE.of(secret=secret.label), provider, request, wrapping.format(secret.value))
    for slug, value in chain(_others_in_settings(live.endpoint), _others_in_the_database(live.endpoint)):
        yield Guess(Finding.OTHER_ENDPOINT.of(endpoint=slug), provider, request, value)
    for (diagnosis, other), secret in product(_other_schemes(provider), current):
        yield Guess(diagnosis, other, request, secret.value)
    for secret in current:
        body = request.body.rstrip(b"\r\n") if request.body.endswith(b"\n") else request.body + b"\n"
        yield Guess(Finding.BODY_CHANGED.of(), provider, replace(request, body=body), secret.value)


def signs_the_url(provider: Provider, request: Request) -> bool:
    if not isinstance(scheme := provider.scheme, Signature):
        return False
    # Without its body, so that the answer costs the same for every request.
    here, there = (replace(request, body=b"", url=url) for url in ("https://one.invalid/", "https://two.invalid/"))
    try:
        return next(iter(scheme.messages(here))) != next(iter(scheme.messages(there)))
    except Refusal:
        return False


def address(request: Request) -> str:
    return safe_url(request.url.partition("?")[0])


def _with(request: Request, **changes: Any) -> Request:
    """Change anything but the body. Unlike `replace`, this keeps what has been parsed, or has failed to be."""
    changed = copy.copy(request)
    vars(changed).update(changes)
    return changed


def _other_urls(provider: Provider, request: Request) -> Iterator[tuple[Diagnosis, Request]]:
    """Undo what proxies do: end TLS, change the host or port, and strip a prefix or the last slash."""
    if not signs_the_url(provider, request):
        return
    url = urlsplit(request.url)
    forwarded_host = request.header("X-Forwarded-Host").partition(",")[0].strip()
    hosts = dict.fromkeys(filter(None, [forwarded_host, re.sub(r":\d+$", "", url.netloc), url.netloc]))
    path = request.header("X-Forwarded-Prefix").rstrip("/") + url.path
    paths = (path, path[:-1] if path.endswith("/") else path + "/")
    for each, host in product(paths, hosts):
        changed = _with(request, url=url._replace(scheme="https", netloc=host, path=each).geturl())
        if changed.url != request.url:
            yield Finding.URL_CHANGED.of(signed=address(changed), seen=address(request)), changed


def _other_encodings(provider: Provider, request: Request) -> Iterator[tuple[Diagnosis, Request]]:
    if not isinstance(scheme := provider.scheme, Signature):
        return
    for sent in ENCODINGS.keys() - {scheme.encoding}:
        transcode = partial(_transcode, sent, scheme.encoding)
        headers = {name: _WRITTEN_IN[sent].sub(transcode, request.header(name)) for name in scheme.place.header_names()}
        if any(value != request.header(name) for name, value in headers.items()):
            changed = _with(request, headers=request.headers | headers)
            yield Finding.ENCODING.of(sent=sent, expected=scheme.encoding), changed


def _transcode(sent: str, expected: str, signature: re.Match[str]) -> str:
    try:
        return ENCODINGS[expected][0](ENCODINGS[sent][1](signature[0]))
    except ValueError:
        return signature[0]


def _other_schemes(provider: Provider) -> Iterator[tuple[Diagnosis, Provider]]:
    if not isinstance(scheme := provider.scheme, Hmac):
        return

    def signing(**changes: Any) -> Provider:
        other = copy.copy(provider)
        other.scheme = replace(scheme, **changes)
        return other

    for algorithm in ("sha1", "sha256", "sha512"):
        if algorithm != scheme.algorithm:
            yield Finding.ALGORITHM.of(sent=algorithm, expected=scheme.algorithm), signing(algorithm=algorithm)
    if scheme.signed != "{body}":
        yield Finding.BODY_ALONE.of(), signing(signed="{body}")


def _others_in_settings(endpoint: WebhookEndpoint) -> Iterator[tuple[str, str]]:
    secrets = (
        (slug, secret)
        for slug, entry in config().ENDPOINTS.items()
        if slug != endpoint.slug and entry.get("provider") == endpoint.provider
        for secret in WebhookEndpoint(slug=slug).settings_secrets()
        if secret.strip()
    )
    return islice(secrets, MOST_OTHER_SECRETS)


def _others_in_the_database(endpoint: WebhookEndpoint) -> Iterator[tuple[str, str]]:
    """Only the newest, since a mix-up shows as soon as a secret is put to use."""
    rows = EndpointSecret.objects.filter(endpoint__provider=endpoint.provider).exclude(endpoint=endpoint)
    newest = rows.exclude(encrypted_value="").order_by("-pk").values_list("endpoint__slug", "encrypted_value")
    for slug, encrypted in newest[:MOST_OTHER_SECRETS]:
        with suppress(encryption.InvalidToken):
            yield slug, encryption.decrypt(encrypted).decode()
