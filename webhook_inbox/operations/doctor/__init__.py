"""The checks that need a database, a broker or a worker. Each finding comes with its fix."""

from collections.abc import Callable, Iterable, Iterator

from django.core import checks

from webhook_inbox.models.declared import sync_endpoints
from webhook_inbox.operations.doctor import endpoints, storage, workers
from webhook_inbox.operations.doctor.findings import Finding, Level, ok
from webhook_inbox.operations.doctor.probe import probe
from webhook_inbox.operations.posting import parse_url

_FOUNDATIONS = (storage.connection, storage.migrations)
_EXAMINATIONS: tuple[tuple[Callable[[], Iterable[Finding]], Finding], ...] = (
    (storage.durability, ok("durability", "A commit is on disk before it is acknowledged.")),
    (storage.clock, ok("clock", "This host and the database agree on the time.")),
    (storage.old_transactions, ok("transactions", "No old transaction or snapshot holds back vacuum.")),
    (storage.other_databases, ok("databases", "There is no other database for handlers to write to.")),
    (workers.queues, ok("workers", "Every queue has a live worker.")),
    (workers.releases, ok("releases", "No worker has other handlers than this code.")),
    (endpoints.handlers, ok("handlers", "Every source with events has a handler, and every handler an endpoint.")),
    (endpoints.secrets, ok("secrets", "Every enabled endpoint has a secret, and the first key decrypts all.")),
    (endpoints.silence, ok("traffic", "No endpoint has gone quiet.")),
    (endpoints.rate_limits, ok("rate limits", "No rate limit depends on a cache that is not shared.")),
)


def examine(url: str | None = None, slug: str | None = None) -> Iterator[Finding]:
    """With a URL, also probe the way from outside to an endpoint."""
    if url is not None:
        parse_url(url)
    messages = [message for message in checks.run_checks(tags=["webhook_inbox"]) if not message.is_silenced()]
    yield from map(_from_system_check, messages) if messages else [ok("settings", "The system checks pass.")]
    if any(message.id == f"webhook_inbox.{code}" for code in ("E001", "E002", "E007", "E009") for message in messages):
        return  # The rest would only stumble over the same fault.
    yield workers.broker()
    for foundation in _FOUNDATIONS:
        yield (finding := foundation())
        if finding.level is Level.ERROR:
            return
    sync_endpoints()
    for examination, all_is_well in _EXAMINATIONS:
        yield from list(examination()) or [all_is_well]
    if url is not None:
        yield from probe(url, slug)


def _from_system_check(message: checks.CheckMessage) -> Finding:
    level = Level.ERROR if message.is_serious() else Level.WARNING
    return Finding(level, "settings", f"{message.msg} ({message.id})", message.hint or "")
