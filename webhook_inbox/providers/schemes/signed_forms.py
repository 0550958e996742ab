"""Signatures over a URL and the decoded fields of a form."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import chain
from typing import Any

from webhook_inbox.exceptions import Refusal
from webhook_inbox.providers import formats
from webhook_inbox.providers.request import Request
from webhook_inbox.providers.schemes import Hmac
from webhook_inbox.text import utf8


@dataclass(frozen=True, kw_only=True)
class FormHmac(Hmac):
    """Signs the URL and then each field's name and value, sorted. Any other kind of body is not covered."""

    algorithm: str = "sha1"
    encoding: str = "base64"

    def urls(self, request: Request) -> Iterable[str]:
        """Return each spelling of the URL that the sender may have signed."""
        return [request.url]

    def messages(self, request: Request) -> Iterable[bytes]:
        fields = sorted(set(request.form)) if request.body_format == formats.FORM else []
        return (b"".join(chain([utf8(url)], *fields)) for url in self.urls(request))

    def mismatch(self) -> Refusal:
        refusal = super().mismatch()
        refusal.detail += " The URL is signed too: if the sender knows another, give it as the option public_url."
        return refusal


def signed_fields(form: dict[str, Any]) -> str:
    pairs = {
        (name, str(each)) for name, value in form.items() for each in (value if isinstance(value, list) else [value])
    }
    return "".join(name + value for name, value in sorted(pairs))
