"""Whether a handler is already done with a later event of the same object."""

from webhook_inbox.storage import sql
from webhook_inbox.storage.claims import EventRow
from webhook_inbox.storage.ordering import first_of_object

# Some senders name the account in only some of an object's events, and format 1 had fewer scopes. It also had fewer
# times, and an arrival is later than the time that the body would have given: so with such an event, both must agree.
_IS_DONE = """{mark} = 'done' AND other.message_id <> event.message_id AND (
    SELECT (object_scope = %(scope)s OR (format_version = 1 AND object_scope = ''))
    AND (%(any_account)s OR account IN (%(account)s, ''))
    AND (id > %(id)s OR NOT (%(is_undated)s OR (format_version = 1 AND occurred_at IS NULL)))
    FROM webhook_inbox_message WHERE id = other.message_id
)"""


def is_undated_in_format_1(event: EventRow) -> bool:
    return event.format_version == 1 and event.occurred_at is None


def has_done_later(event: EventRow, handler: str, after_id: int) -> bool:
    """Look past the event's time and stage with this id."""
    mark = "(SELECT value FROM json_each(other.done) WHERE key = %(handler)s)"
    is_done = _IS_DONE.format(mark="other.done ->> %(handler)s::text" if sql.is_postgresql() else mark)
    found = ", ".join(
        first_of_object(status, is_done, after="event.order_at, event.stage, %(after_id)s")
        for status in ("processed", "processing", "retrying", "failed")
    )
    rows = sql.fetch(
        f"SELECT coalesce({found}) FROM webhook_inbox_inboxevent AS event WHERE message_id = %(id)s",
        {
            "id": event.id,
            "handler": handler,
            "after_id": after_id,
            "scope": event.object_scope,
            "account": event.account,
            "any_account": not event.account,
            "is_undated": is_undated_in_format_1(event),
        },
    )
    return any(pk for (pk,) in rows)
