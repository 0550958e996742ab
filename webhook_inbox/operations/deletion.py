"""Deleting the inbox's rows in short transactions, as each foreign key to them asks, the host's included."""

from collections.abc import Iterator
from typing import Any

from django.db import Error, IntegrityError, models
from django.db.models import Exists, ManyToOneRel, OuterRef, QuerySet

from webhook_inbox.models import InboxEvent, database
from webhook_inbox.operations.finding.values import by_weight
from webhook_inbox.storage import introspection, removal, sql

BATCH = 250
_DEEPEST = 4  # So many keys are followed in advance. A protection that is farther away is found by trying.


def delete_in_batches(rows: QuerySet[Any], order: str = "pk", *, weigh: bool = False) -> Iterator[int]:
    """Do one transaction for each count that is asked for, and pass over the rows that are locked or protected.

    If the host's code raises on a row, the error comes after the other rows have gone. With `weigh`, the rows' `size`
    limits a batch too.
    """
    if not rows.exists():
        yield 0
        return
    remaining = rows = unprotected(rows).order_by(order)
    most, fault = BATCH, None
    refused: dict[Any, Any] = {}  # Each id with its place in the order, as in a batch.
    while True:
        batch, deleted = {}, 0
        is_nested = database.connection().in_atomic_block
        try:
            with database.atomic():
                if not (batch := _lock(remaining.exclude(pk__in=refused), order, most, weigh)):
                    break
                count = _delete(rows.model, list(batch))
                if is_nested:  # No commit will come to check deferred constraints.
                    database.connection().check_constraints()
            deleted, most = count, min(most * 2, BATCH)
        except Exception as error:
            if not batch or (isinstance(error, Error) and not isinstance(error, IntegrityError)):
                raise  # It is not about one row.
            if len(batch) > 1:  # Halve the batch until the culprit stands alone.
                most = len(batch) // 2
                yield 0
                continue
            fault = fault if isinstance(error, IntegrityError) else error
            refused |= batch
        # Go on from here, so that no batch has to get past the protected rows again.
        last = list(batch.values())[-1]
        remaining = rows.filter(**{f"{order}__gte": last})
        refused = {pk: place for pk, place in refused.items() if place >= last}
        yield deleted
    if fault:
        raise fault


def unprotected(rows: QuerySet[Any]) -> QuerySet[Any]:
    """Leave out the rows that a foreign key is known to keep, so that a million of them cost one query."""
    keys = list(_keys_to(rows.model))
    for relation, lookup in keys:
        if relation.on_delete in (models.PROTECT, models.RESTRICT) or _database_refuses(relation):
            holders = relation.field.model._base_manager.filter(**{lookup: OuterRef("pk")})
            if relation.on_delete is not models.PROTECT:  # The others let go if their own row is deleted too.
                for other, way in keys:
                    if other.on_delete is models.CASCADE and other.related_model is relation.related_model:
                        doomed = holders.model._base_manager.filter(pk=OuterRef("pk"))
                        holders = holders.filter(~Exists(doomed.filter(**{way: OuterRef(OuterRef("pk"))})))
            rows = rows.filter(~Exists(holders))
    return rows


def _keys_to(model: type[models.Model], path: tuple[str, ...] = ()) -> Iterator[tuple[ManyToOneRel, str]]:
    """Yield each key to the model or to what is deleted with it, and the lookup that leads from there to the start."""
    # Farther out, the key that we came by may be a child model's, of which its parent knows nothing.
    for relation in removal.keys_to(model, include_parents=not path):
        onward = (relation.field.name, *path)
        yield relation, "__".join((*onward, "pk"))
        if relation.on_delete is models.CASCADE and len(onward) < _DEEPEST:
            yield from _keys_to(relation.field.model, onward)


def _database_refuses(relation: ManyToOneRel) -> bool:
    """DO_NOTHING leaves it to the database, which may have no constraint, or one with an ON DELETE of its own."""
    field = relation.field
    return relation.on_delete is models.DO_NOTHING and introspection.blocks_deletion(
        field.model._meta.db_table, str(field.column)
    )


def _lock(rows: QuerySet[Any], order: str, most: int, weigh: bool) -> dict[Any, Any]:
    """The conditions are in the locking read itself, so a row that has changed meanwhile is left alone."""
    sql.take_write_lock()
    locking = rows.select_for_update(skip_locked=True, of=["self"])
    found = list(locking.values_list("pk", order, "size" if weigh else models.Value(0))[:most])
    first = next(by_weight((pk, size) for pk, _, size in found), [])
    return {pk: place for pk, place, _ in found[: len(first)]}


def _delete(model: type[models.Model], ids: list[Any]) -> int:
    if model is InboxEvent:
        removal.delete(ids)
        return len(ids)
    _, counts = model._base_manager.filter(pk__in=ids).only("pk").delete()
    return counts.get(model._meta.label, 0)
