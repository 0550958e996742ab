"""Dedupe keys, and finding the stored event of which an arriving one is a copy."""

import hashlib
import uuid
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from webhook_inbox.models.event import Cleared, InboxEvent, Message, hash_of_id
from webhook_inbox.providers import Dedupe, Event, formats
from webhook_inbox.providers.base import content_digest
from webhook_inbox.text import storable, utf8

COMPARED = (Dedupe.ID_AND_CONTENT, Dedupe.ID_OR_REJECT)
NOT_COMPARED = "-"  # In place of a digest that no resend will ask for.

_KEYS_PER_QUERY = 400


class Key(NamedTuple):
    """The two columns of the unique index."""

    id_hash: int
    dedupe_key: str

    @classmethod
    def of(cls, endpoint_id: int, event_id: str, scope: str) -> Key:
        return cls(
            hash_of_id(storable(event_id)), sha256(utf8(f"{endpoint_id}:{len(event_id)}:{event_id}{scope}"))[:32]
        )


@dataclass
class Holder:
    """The stored event that has a key."""

    pk: int
    payload_sha256: str

    @cached_property
    def content(self) -> str:
        """The digest of its payload. It matches nothing if the payload was cleared and none was kept."""
        # Read together, since pruning may be replacing the one with the other.
        stored = Message.objects.filter(pk=self.pk).values_list("content_sha256", "body", "body_format")
        for kept, body, body_format in stored:
            return digest_of_payload(body, body_format) if body else kept
        return ""


class Candidate:
    """An arriving event, until it is stored or found to be stored."""

    pk: int | None = None
    is_new = False
    conflicts = False

    def __init__(self, endpoint_id: int, event: Event, body: bytes) -> None:
        self.event = event
        self.body = body  # To be stored. Unlike the event's, it holds no secret.
        self.dedupe = event.dedupe
        self.payload_sha256 = sha256(event.body)
        self._endpoint_id = endpoint_id
        scope = event.scope or (uuid.uuid4().hex if event.dedupe is Dedupe.NEVER else "")
        self.key = Key.of(endpoint_id, event.id, scope)

    @cached_property
    def content(self) -> str:
        return digest_of_payload(self.event.body, self.event.body_format)

    @property
    def namesake_key(self) -> Key:
        """The key of an event whose id was taken by another payload."""
        return Key.of(self._endpoint_id, self.event.id, self.event.scope + self.content)

    def aliases(self) -> Iterator[tuple[Key, bool]]:
        """Yield each other key under which it may be stored, and whether the payloads must match too."""
        for alias in self.event.aliases:
            yield Key.of(self._endpoint_id, alias.id, alias.scope), alias.same_payload

    def has_payload_of(self, holder: Holder) -> bool:
        if holder.payload_sha256 == self.payload_sha256 or holder.content == self.content:
            return True
        return self.body is not self.event.body and holder.content == digest_of_payload(
            self.body, self.event.body_format
        )


def find_copies(candidates: Sequence[Candidate], now: float) -> None:
    """Give each candidate that is stored already its `pk`. The others are left with a key that they may try to take."""
    holders = _holders([key for each in candidates for key in (each.key, *dict(each.aliases()))])
    _drop_expired(holders, candidates, now)
    namesakes = []
    for each in candidates:
        holder = holders.get(each.key)
        if holder and (each.dedupe not in COMPARED or each.has_payload_of(holder)):
            each.pk = holder.pk
        elif former := _under_an_alias(each, holders):
            each.pk = former.pk
        elif holder and each.dedupe is Dedupe.ID_OR_REJECT:
            # A rejection would bring back what was erased, so none is kept.
            each.pk = holder.pk
            each.conflicts = not InboxEvent.objects.filter(pk=holder.pk, cleared=Cleared.ERASED).exists()
        elif each.dedupe is Dedupe.ID_AND_CONTENT:
            namesakes.append(each)

    # Asked even where the id is free: the event that had it may have been pruned since.
    second_holders = _holders([each.namesake_key for each in namesakes])
    for each in namesakes:
        if holder := second_holders.get(each.namesake_key):
            each.pk = holder.pk
        elif each.key in holders:
            each.key, each.dedupe = each.namesake_key, Dedupe.ID


def digest_of_payload(body: bytes | memoryview, body_format: str) -> str:
    """Parsed payloads will not do for comparing: in Python, `1 == True`."""
    try:
        return content_digest(formats.parse(bytes(body), body_format, exact=True))
    except formats.UNREADABLE:
        return sha256(bytes(body))


def sha256(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def _holders(keys: list[Key]) -> dict[Key, Holder]:
    holders = {}
    for start in range(0, len(keys), _KEYS_PER_QUERY):
        some = {key.dedupe_key: key for key in keys[start : start + _KEYS_PER_QUERY]}
        # Filtered by both columns, PostgreSQL would probe the index for every pair of values.
        messages = Message.objects.filter(id_hash__in={key.id_hash for key in some.values()})
        if len(some) < 10:  # Then that is cheap, and spares reading every event that shares an id.
            messages = messages.filter(dedupe_key__in=some)
        for key, pk, payload_sha256 in messages.values_list("dedupe_key", "pk", "payload_sha256"):
            if key.hex in some:
                holders[some[key.hex]] = Holder(pk, payload_sha256)
    return holders


def _under_an_alias(candidate: Candidate, holders: dict[Key, Holder]) -> Holder | None:
    for key, same_payload in candidate.aliases():
        if key in holders and (not same_payload or candidate.has_payload_of(holders[key])):
            return holders[key]
    return None


def _drop_expired(holders: dict[Key, Holder], candidates: Sequence[Candidate], now: float) -> None:
    """Take each key that has outlived its time from its holder."""
    mortal = {
        holders[key].pk: (key, each.event.key_lifetime)
        for each in candidates
        for key in (each.key, *dict(each.aliases()))
        if each.event.key_lifetime is not None and key in holders
    }
    ids = list(mortal)
    for start in range(0, len(ids), _KEYS_PER_QUERY):
        events = InboxEvent.objects.filter(pk__in=ids[start : start + _KEYS_PER_QUERY])
        for pk, received_at in events.values_list("pk", "received_at"):
            key, lifetime = mortal[pk]
            if received_at.timestamp() < now - lifetime:
                Message.objects.filter(pk=pk, dedupe_key=key.dedupe_key).update(dedupe_key=uuid.uuid4())
                del holders[key]
