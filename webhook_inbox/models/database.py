"""The inbox's one database: the write alias, for reads too, since a replica may lag."""

from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from functools import cache, wraps
from typing import Any, ClassVar

from django.apps import apps
from django.conf import settings
from django.core.exceptions import ImproperlyConfigured
from django.db import Error, OperationalError, connections, models, router, transaction
from django.db.backends.base.base import BaseDatabaseWrapper
from django.db.models.functions import Now
from django.db.models.lookups import IsNull
from django.utils import timezone

# PostgreSQL's error codes.
_READ_ONLY = "25006"
_CONFLICTS = ("40001", "40P01")  # A serialization failure, and a deadlock.
_MAX_CONFLICTS = 50


@cache
def _event_model() -> type[models.Model]:
    return apps.get_model("webhook_inbox", "InboxEvent")


def alias() -> str:
    return router.db_for_write(_event_model())


def connection() -> BaseDatabaseWrapper:
    chosen = connections[alias()]
    if not chosen.settings_dict["AUTOCOMMIT"]:  # An event would be acknowledged, and then rolled back.
        raise ImproperlyConfigured(f"The inbox needs AUTOCOMMIT, which DATABASES[{chosen.alias!r}] turns off.")
    return chosen


def atomic() -> transaction.Atomic:
    return transaction.atomic(using=alias())


def is_pooled(connection: BaseDatabaseWrapper) -> bool:
    return bool(connection.settings_dict["OPTIONS"].get("pool"))


def discard_if_stale(connection: BaseDatabaseWrapper, error: Error) -> bool:
    """Close a connection that has died, or whose server a failover has made read-only. Say whether it was one."""
    if connection.connection is None or connection.in_atomic_block:
        return False
    if _error_code(error) != _READ_ONLY and connection.is_usable():
        return False
    if is_pooled(connection):
        connection.connection.close()  # Or the pool would hand it out again.
    connection.close()
    return True


def retried_on_conflict[**P, T](write: Callable[P, T]) -> Callable[P, T]:
    """Repeat a write that lost to a rival. Under REPEATABLE READ, even ON CONFLICT fails on a row that is too new."""

    @wraps(write)
    def retried(*args: P.args, **kwargs: P.kwargs) -> T:
        for _ in range(_MAX_CONFLICTS):
            try:
                return write(*args, **kwargs)
            except OperationalError as error:
                # Inside the caller's transaction, the snapshot would be just as old.
                if _error_code(error) not in _CONFLICTS or connection().in_atomic_block:
                    raise
        return write(*args, **kwargs)

    return retried


def _error_code(error: Error) -> str | None:
    return getattr(error.__cause__, "sqlstate", None) or getattr(error.__cause__, "pgcode", None)


def as_datetime(moment: float | datetime) -> datetime:
    """Return Unix time, or an aware time, as a DateTimeField takes it: naive where USE_TZ is off."""
    aware = moment if isinstance(moment, datetime) else datetime.fromtimestamp(moment, UTC)
    return aware if settings.USE_TZ else timezone.make_naive(aware, timezone.get_default_timezone())


def from_sql(connection: BaseDatabaseWrapper, moment: datetime) -> datetime:
    """Return a time that raw SQL has read as the ORM would have."""
    if moment.tzinfo is not None:
        return as_datetime(moment)
    return moment.replace(tzinfo=connection.timezone) if settings.USE_TZ else moment


@cache
def _has_query_cache() -> bool:
    return apps.is_installed("cachalot")


class InboxQuerySet[M: models.Model](models.QuerySet[M]):
    _db: str | None

    def __init__(self, model: Any = None, query: Any = None, using: Any = None, hints: Any = None) -> None:
        # django-cachalot misses writes that race with a read, and those of other processes if its cache is local.
        # A stale dedupe key or secret could lose an event. It never caches a query that asks for the time.
        if model and query is None and _has_query_cache():
            query = models.QuerySet(model).filter(IsNull(Now(), False)).query
        super().__init__(model, query, using, hints)

    @property
    def db(self) -> str:
        return self._db or alias()


class InboxModel(models.Model):
    objects = InboxQuerySet.as_manager()

    class Meta:
        abstract = True
        base_manager_name = "objects"
        default_permissions: ClassVar[Sequence[str]] = ()

    def save(self, **options: Any) -> None:
        super().save(**{**options, "using": options.get("using") or alias()})

    def delete(self, using: Any = None, keep_parents: bool = False) -> tuple[int, dict[str, int]]:
        return super().delete(using or alias(), keep_parents)
