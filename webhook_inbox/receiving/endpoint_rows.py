"""Reading endpoints with their secrets: one at a time, or all at once when many are busy."""

from dataclasses import dataclass, field
from datetime import datetime
from functools import cache
from math import inf
from time import monotonic
from typing import Any, NamedTuple

from django.db.models import Exists, F, OuterRef, Q, QuerySet

from webhook_inbox.models import Rejection, WebhookEndpoint
from webhook_inbox.storage import introspection, sql

CACHE_SECONDS = 1
MOST_CACHED = 50_000

_MOST_OF_THE_TIME = 0.02  # That may go into checking the snapshot, and again into loading it.


class SecretRow(NamedTuple):
    id: int
    fingerprint: str
    encrypted_value: str
    expires_at: datetime | None


@dataclass(slots=True, repr=False)
class EndpointRow:
    """An endpoint as it was read. Two are equal if nothing changed in between."""

    endpoint: WebhookEndpoint = field(compare=False)
    values: str  # Its fields, before the settings are laid over them.
    has_settled_rejections: bool
    secrets: list[SecretRow]  # Newest first.


def read_one(slug: str) -> EndpointRow | None:
    return _by_slug(_with_secrets().filter(slug=slug)).get(slug)


@cache  # Building this costs as much as running it.
def _with_secrets() -> QuerySet[Any]:
    """Each endpoint comes once for each of its secrets, so that one statement sees them together."""
    is_settled = Q(resolution=Rejection.Resolution.ACCEPTED) | Q(resolution=Rejection.Resolution.ERASED)
    settled = Rejection.objects.filter(is_settled, endpoint=OuterRef("pk"), authentic=True)
    secret = {f"secret_{name}": F(f"secrets__{name}") for name in SecretRow._fields}
    return WebhookEndpoint.objects.annotate(has_settled=Exists(settled), **secret).order_by(F("secret_id").desc())


def _by_slug(endpoints: QuerySet[Any]) -> dict[str, EndpointRow]:
    rows: dict[str, EndpointRow] = {}
    for each in endpoints:
        if each.slug not in rows:
            values = repr([getattr(each, column.attname) for column in WebhookEndpoint._meta.fields])
            rows[each.slug] = EndpointRow(each, values, each.has_settled, [])
        if each.secret_id is not None:
            rows[each.slug].secrets.append(SecretRow(*(getattr(each, f"secret_{name}") for name in SecretRow._fields)))
    return rows


class Snapshot:
    """Every endpoint, kept true by one query a second, where each busy endpoint would need its own."""

    def __init__(self) -> None:
        self.clear()

    def clear(self) -> None:
        self.true_at = self._next_check = self._next_load = -inf
        self._version: sql.Row | None = None
        self._rows: dict[str, EndpointRow] = {}

    def row(self, slug: str) -> EndpointRow | None:
        """Return a row that was true within the last second, or None if it cannot vouch for one."""
        if monotonic() - self.true_at >= CACHE_SECONDS and not self._refresh():
            return None
        return self._rows.get(slug)

    def _refresh(self) -> bool:
        if (began := monotonic()) < self._next_check or not sql.is_postgresql():
            return False
        version = introspection.endpoints_version()
        self._next_check = _after_a_rest(began)
        if version != self._version:
            # Loading is far slower than checking. With a rest of its own, one change does not stop the checks.
            if began < self._next_load:
                return False
            self._rows = _by_slug(_with_secrets().all()) if version[0] <= MOST_CACHED else {}
            self._version, self._next_load = version, _after_a_rest(began)
        self.true_at = began
        return True


def _after_a_rest(began: float) -> float:
    return began + (monotonic() - began) / _MOST_OF_THE_TIME
