"""Finding the single updates in the nested batches that Meta sends, and nesting one again."""

from collections.abc import Iterator
from enum import Enum, auto
from typing import Any, NamedTuple

from webhook_inbox.providers.batches import objects
from webhook_inbox.providers.fields import Body, as_text

_ADDRESSING = ("sender", "recipient", "timestamp")
# Each key of a contact, with the keys by which a message or a status refers to it.
_CONTACT_KEYS = {"wa_id": ("from", "recipient_id"), "user_id": ("from_user_id", "recipient_user_id")}
_SHARED = ("messaging_product", "metadata")


class Kind(Enum):
    MESSAGE = auto()  # WhatsApp's
    STATUS = auto()
    MESSAGING = auto()  # Messenger's and Instagram's
    CHANGE = auto()
    ENTRY = auto()  # An entry of any other shape, kept whole.


class Update(NamedTuple):
    kind: Kind
    item: dict[str, Any]
    context: dict[str, Any]

    @property
    def type(self) -> str:
        match self.kind:
            case Kind.STATUS:
                return f"status.{as_text(self.item.get('status'))}"
            case Kind.MESSAGING:
                keys = [key for key in self.item if key not in _ADDRESSING]
                return "message" if "message" in keys else next(iter(keys), "")
            case Kind.CHANGE:
                return as_text(self.item.get("field"))
            case _:
                return self.kind.name.lower()

    @property
    def is_placeholder(self) -> bool:
        """WhatsApp may announce a message that it cannot show yet, and then send the real one under the same id."""
        return self.kind is Kind.MESSAGE and self.item.get("type") in ("unsupported", "unknown")

    @property
    def step(self) -> str:
        """What the update does to its object."""
        if self.is_placeholder:
            return "placeholder"
        if self.kind is Kind.MESSAGING and Body("message.is_deleted").find(self.item):
            return "remove"
        return as_text(Body("value.verb").find(self.item)) or self.type

    @property
    def id_field(self) -> Body | None:
        """Only a new message has an id of its own. Statuses, reactions and deletions repeat that of their message."""
        if self.kind is Kind.MESSAGE:
            return Body("id")
        is_message = self.kind is Kind.MESSAGING and isinstance(self.item.get("message"), dict)
        return Body("message.mid") if is_message and not self.item["message"].get("is_deleted") else None

    @property
    def identity(self) -> list[Any]:
        # A change can recur, and only the entry's time tells the two apart. That time may move on a retry.
        time = self.context["entry_time"] if self.kind is Kind.CHANGE else None
        return [self.context["entry_id"], self.item, time]


def find_updates(payload: Any) -> Iterator[Update]:
    for entry in objects(Body("entry").find(payload)):
        context = {"object": payload.get("object"), "entry_id": entry.get("id"), "entry_time": entry.get("time")}
        changes, messaging = objects(entry.get("changes") or []), objects(entry.get("messaging") or [])
        for change in changes:
            yield from list(_whatsapp_updates(change, context)) or [Update(Kind.CHANGE, change, context)]
        yield from (Update(Kind.MESSAGING, item, context) for item in messaging)
        if entry.get("standby") or not (changes or messaging):
            yield Update(Kind.ENTRY, entry, context)


def _whatsapp_updates(change: dict[str, Any], context: dict[str, Any]) -> Iterator[Update]:
    value = change.get("value")
    if change.get("field") != "messages" or not isinstance(value, dict):
        return
    contacts = objects(value.get("contacts") or [])
    by_id = {(key, as_text(each[key])): each for each in contacts for key in _CONTACT_KEYS if each.get(key)}
    context = context | {key: value[key] for key in _SHARED if key in value}
    rest = {key: value[key] for key in value if key not in (*_SHARED, "contacts", "messages", "statuses")}
    for kind, name in ((Kind.MESSAGE, "messages"), (Kind.STATUS, "statuses")):
        for item in objects(value.get(name) or []):
            # A lone contact is the sender even where WhatsApp spells the two numbers differently.
            own = contacts if len(contacts) == 1 and kind is Kind.MESSAGE else _contacts_of(item, by_id)
            yield Update(kind, item, rest | context | ({"contacts": own} if own else {}))
            rest = {}  # Kept once, so that space stays linear.


def _contacts_of(item: dict[str, Any], by_id: dict[tuple[str, str], Any]) -> list[Any]:
    ids = ((key, as_text(item.get(name))) for key, names in _CONTACT_KEYS.items() for name in names)
    return [by_id[each] for each in ids if each in by_id][:1]


def nest(update: dict[str, Any], event_type: str | None = None) -> dict[str, Any]:
    """Return the whole body for one update, which may hold its context as a stored event's payload does."""
    item, product = dict(update), "whatsapp_business_account"
    entry = {"id": item.pop("entry_id", "1"), "time": item.pop("entry_time", None)}
    if item.keys() & {"sender", "recipient"}:
        entry["messaging"], product = [item], "page"
    product = item.pop("object", product)
    if "messaging" not in entry:
        entry["changes"] = [_as_change(item, event_type or "")]
    return {"object": product, "entry": [entry]}


def _as_change(item: dict[str, Any], event_type: str) -> dict[str, Any]:
    if "value" in item:
        return item
    is_status = event_type.startswith("status.") or (not event_type and "status" in item)
    if not is_status and event_type not in ("", "message"):
        return {"field": event_type, "value": item}
    shared = {key: item.pop(key) for key in (*_SHARED, *(["contacts"] if is_status else [])) if key in item}
    return {"field": "messages", "value": shared | {"statuses" if is_status else "messages": [item]}}
