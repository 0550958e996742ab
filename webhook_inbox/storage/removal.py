"""Pruning and deleting events, which the caller has locked."""

from django.db import models
from django.db.models import ManyToOneRel, Prefetch

from webhook_inbox.models import InboxEvent, Message, database
from webhook_inbox.models.event import Cleared
from webhook_inbox.storage import sql


def prune(ids: list[int]) -> None:
    """Mark the events as pruned. The caller clears their bodies in the same transaction."""
    InboxEvent.objects.filter(pk__in=sql.among(ids)).update(cleared=Cleared.PRUNED)


def keep_digests(digests_and_ids: list[tuple[str, int]]) -> None:
    """`bulk_update` takes several times as long."""
    with database.connection().cursor() as cursor:
        cursor.executemany("UPDATE webhook_inbox_message SET content_sha256 = %s WHERE id = %s", digests_and_ids)


def delete(ids: list[int]) -> None:
    """Django's own deletion takes five times as long, so it gets only the events that some row refers to."""
    referred_to: set[int] = set()
    for relation in keys_to(InboxEvent):
        if relation.on_delete is not models.DO_NOTHING:
            lookup = f"{relation.field.name}__pk"
            rows = relation.field.model._base_manager.using(database.alias())
            referring = rows.filter(**{f"{lookup}__in": sql.among(ids)})
            referred_to.update(referring.order_by().values_list(lookup, flat=True).distinct())
    if referred_to:
        # Without the prefetch, Django would read each event's message, body and all, in a query of its own.
        messages = Prefetch("message", Message.objects.only("pk"))
        InboxEvent.objects.filter(pk__in=referred_to).only("pk").prefetch_related(messages).delete()
    sql.execute(f"DELETE FROM webhook_inbox_inboxevent WHERE message_id IN ({sql.id_list(ids)})")
    sql.execute(f"DELETE FROM webhook_inbox_message WHERE id IN ({sql.id_list(ids)})")


def keys_to(model: type[models.Model], *, include_parents: bool = True) -> list[ManyToOneRel]:
    """One-to-one fields are among them, and so are the keys in the table of a many-to-many field."""
    fields = model._meta.get_fields(include_parents=include_parents, include_hidden=True)
    return [each for each in fields if isinstance(each, ManyToOneRel)]
