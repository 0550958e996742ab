"""What a provider makes of an authentic request."""

from dataclasses import dataclass
from datetime import datetime
from enum import Enum, auto
from typing import NamedTuple

from webhook_inbox.providers import formats


class Dedupe(Enum):
    """What makes two deliveries one event."""

    ID = auto()  # The same id, whatever the body.
    ID_AND_CONTENT = auto()  # The same id and payload: for an id that is unsigned, or may be shared.
    ID_OR_REJECT = auto()  # The same id; one with another payload is also kept as a rejection.
    CONTENT = auto()  # The same payload, from which the id is derived.
    NEVER = auto()  # Every delivery is an event.


class Alias(NamedTuple):
    """Another key under which an event may be stored already, such as the one that an earlier release gave it."""

    id: str
    scope: str = ""
    same_payload: bool = False  # The key may also belong to another event, so the payloads must match too.


@dataclass(slots=True, kw_only=True, repr=False)
class Event:
    """One event, ready to store. Its dedupe key is its `id` together with its `scope`."""

    id: str
    type: str
    body: bytes
    body_format: str = formats.JSON
    dedupe: Dedupe = Dedupe.ID
    scope: str = ""
    key_lifetime: float | None = None  # Seconds after which the same key is a new event.
    aliases: tuple[Alias, ...] = ()
    occurred_at: datetime | None = None
    stage: int = 0  # See Stages.
    stage_outranks_time: bool = False  # It is ordered as if it had no time.
    object_id: str = ""
    object_scope: str = ""
    account: str = ""
    schema_version: str = ""
    is_live: bool | None = None  # False for an event of the sender's test mode, and None if it does not say.
    ignored_because: str = ""  # If set, the event is stored as ignored.


class Receipt(NamedTuple):
    event: Event
    is_new: bool
    conflicts: bool = False  # A duplicate whose payload differs from the stored one.
