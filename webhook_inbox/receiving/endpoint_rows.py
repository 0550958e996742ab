"""Reading endpoints with their secrets as plain rows: one at a time, or all at once when many are busy."""

from math import inf
from time import monotonic

from django.db.backends.base.base import BaseDatabaseWrapper

from webhook_inbox.models.sql import Row, Statement

CACHE_SECONDS = 1
MOST_CACHED = 50_000

PLAIN_FIELDS = (
    *("id", "slug", "provider", "source", "enabled", "paused", "ordered", "queue"),
    *("max_body_size", "rate_limit", "encrypted_options", "capture_until"),
)
JSON_FIELDS = ("options", "metadata", "allowed_ips", "settings_fields")

_SETTLED = "authentic AND (resolution = 'accepted' OR resolution = 'erased')"
_SELECT = f"""
    SELECT {", ".join(f"endpoint.{name}" for name in PLAIN_FIELDS)},
           {", ".join(f"endpoint.{name}::text" for name in JSON_FIELDS)},
           EXISTS (SELECT 1 FROM webhook_inbox_rejection WHERE endpoint_id = endpoint.id AND {_SETTLED}),
           secret.id, secret.fingerprint, secret.encrypted_value, secret.expires_at
    FROM webhook_inbox_webhookendpoint AS endpoint
    LEFT JOIN webhook_inbox_endpointsecret AS secret ON secret.endpoint_id = endpoint.id
"""
_READ_ONE = Statement(f"{_SELECT} WHERE endpoint.slug = %(slug)s ORDER BY secret.id DESC")
_READ_ALL = Statement(f"{_SELECT} ORDER BY secret.id DESC")
# Changes with any write to an endpoint, however it was made, any to a secret but that of its last use, and whenever
# a rejection is settled.
_STAMP = Statement(f"""
    SELECT count(*), sum(hashtextextended(xmin::text, id))::text, (
        SELECT sum(hashtextextended(concat(id, ' ', endpoint_id, fingerprint, expires_at, encrypted_value), 0))::text
        FROM webhook_inbox_endpointsecret
    ), (SELECT sum(endpoint_id)::text FROM webhook_inbox_rejection WHERE {_SETTLED})
    FROM webhook_inbox_webhookendpoint
""")
_MOST_OF_THE_TIME = 0.02  # That may go into keeping the snapshot true.


def read_one(connection: BaseDatabaseWrapper, slug: str) -> list[Row]:
    """Return a row for each secret, newest first."""
    return _READ_ONE(connection, slug=slug)


class Snapshot:
    """Every endpoint's rows, kept true by one query a second, where each busy endpoint would need its own."""

    def __init__(self) -> None:
        self.clear()

    def clear(self) -> None:
        self.true_at = self._rests_until = -inf
        self._stamp: Row | None = None
        self._rows: dict[str, list[Row]] = {}

    def rows(self, connection: BaseDatabaseWrapper, slug: str) -> list[Row] | None:
        """Return rows that were true within the last second, or None if it cannot vouch for any."""
        now = monotonic()
        if now - self.true_at >= CACHE_SECONDS:
            if now < self._rests_until or connection.vendor != "postgresql":
                return None
            self._refresh(connection, now)
        return self._rows.get(slug)

    def _refresh(self, connection: BaseDatabaseWrapper, began: float) -> None:
        (stamp,) = _STAMP(connection)
        if stamp != self._stamp:
            rows: dict[str, list[Row]] = {}
            for row in _READ_ALL(connection) if stamp[0] <= MOST_CACHED else ():
                rows.setdefault(row[1], []).append(row)
            self._rows, self._stamp = rows, stamp
        self.true_at, self._rests_until = began, began + (monotonic() - began) / _MOST_OF_THE_TIME
