"""The class that describes a sender."""

import copy
import dataclasses
import hashlib
import uuid
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from types import NoneType
from typing import Any, ClassVar

from django.core.exceptions import ImproperlyConfigured
from django.http import HttpResponse, JsonResponse

from webhook_inbox.exceptions import Reason, Refusal
from webhook_inbox.providers import formats
from webhook_inbox.providers.batches import collect, objects
from webhook_inbox.providers.events import Dedupe, Event, Receipt
from webhook_inbox.providers.fields import NOWHERE, Body, Field
from webhook_inbox.providers.request import DEFAULT_MAX_BODY_SIZE, Request
from webhook_inbox.providers.schemes import Scheme, Signature, random_secret
from webhook_inbox.providers.stages import Stages
from webhook_inbox.providers.times import read_time
from webhook_inbox.text import did_you_mean, utf8


@dataclass(frozen=True, kw_only=True)
class Guide:
    """What the admin and the manual say of a provider, in plain sentences."""

    secret: str  # Where to find it.
    authenticated: str  # What is, and what is not.
    dedupe: str
    retries: str
    notes: str = ""


@dataclass(frozen=True)
class Handshake:
    """The answer to a request that is no event, by default an empty 200, and any text that staff must act on."""

    response: HttpResponse = dataclasses.field(default_factory=lambda: HttpResponse(content_type="text/plain"))
    notice: str = dataclasses.field(default="", repr=False)

    @classmethod
    def echo(cls, challenge: str) -> Handshake:
        """Repeat the sender's text, in a way that no browser takes for a page."""
        headers = {"X-Content-Type-Options": "nosniff"}
        return cls(HttpResponse(utf8(challenge), content_type="text/plain", headers=headers))


class Provider:
    """A sender. Most are described by attributes alone; `verify`, `split`, `answer` and `sign` serve the rest."""

    label = ""
    guide: Guide | None = None
    scheme: Scheme | None = None

    event_id: Field = Body("id")
    event_type: Field = Body("type")
    occurred_at: Field = NOWHERE
    object_id: Field = NOWHERE
    object_scope: Field = NOWHERE  # What tells apart an account's objects that share an id, such as their kind.
    account: Field = NOWHERE
    schema_version: Field = NOWHERE
    stages: Stages | None = None
    # Given two payloads of one object, time and stage: whether the second describes a change of the first.
    leads_to: Callable[[Any, Any], bool] | None = None
    # Given a payload: whether it is of the sender's live mode and not of its test mode, or None if it does not say.
    is_live: Callable[[Any], bool | None] | None = None

    batch: str | None = None  # Dotted path of the list of events; empty if the body itself is the list.
    dedupe = Dedupe.ID
    id_required = True
    dedupe_without_id = Dedupe.CONTENT  # Or NEVER, where equal bodies may be different events.
    volatile: tuple[str, ...] = ()  # Top-level keys that change on a retry, left out of a derived id.
    key_lifetime: float | None = None  # Seconds for which a derived id marks a duplicate.

    body_formats: tuple[str, ...] = (formats.JSON,)  # The first is the one that `sign` sends.
    methods: tuple[str, ...] = ("POST",)  # Those that carry events.
    max_body_size = DEFAULT_MAX_BODY_SIZE
    success_status = 200
    retries_429 = False

    credential_headers: tuple[str, ...] = ()  # Besides the scheme's own, and those named like a credential.
    credential_fields: tuple[str, ...] = ()  # Dotted paths, removed from each event.
    mistaken_secrets: Mapping[str, str] = {}  # Prefix -> what a value with that prefix really is.

    option_types: ClassVar[Mapping[str, type | tuple[type, ...]]] = {
        "object_id_path": str,
        "occurred_at_path": str,
        "public_url": str,
    }
    secret_options: tuple[str, ...] = ()
    requires: tuple[str, ...] = ()  # Modules that come with this provider's extra.

    sample_type = "ping"
    sample_payload: Mapping[str, Any] = {}  # One event, without its id and type.

    def __init__(self, options: Mapping[str, Any] | None = None) -> None:
        """Raise ImproperlyConfigured if the options cannot work."""
        self.options = dict(options or {})
        self._check_options()
        if url := self.options.get("public_url"):
            self.options["public_url"] = url.partition("#")[0]  # A fragment is not sent, and Twilio's is not signed.
        self.configure()
        if path := self.options.get("object_id_path"):
            self.object_id, self.object_scope = Body(path), NOWHERE
            self.stages = self.leads_to = None  # They describe the sender's own object, and this is another.
        if path := self.options.get("occurred_at_path"):
            self.occurred_at = Body(path)
        if "tolerance" in self.options and isinstance(self.scheme, Signature) and self.scheme.timestamp:
            timestamp = dataclasses.replace(self.scheme.timestamp, tolerance=self.options["tolerance"])
            self.scheme = dataclasses.replace(self.scheme, timestamp=timestamp)

    def configure(self) -> None:
        """Apply this provider's own options."""

    # Receiving

    def format_of(self, request: Request) -> str:
        """Choose among `body_formats` by the content type."""
        content_type = request.header("Content-Type").lower()
        if content_type.startswith("multipart/") and formats.MULTIPART in self.body_formats:
            return formats.MULTIPART
        # The content type is unsigned. Read as a form, signed JSON would yield any fields that a user typed into it.
        if content_type.startswith(formats.CONTENT_TYPES[formats.FORM]) and not request.body.startswith(b"{"):
            if formats.JSON_IN_FORM in self.body_formats and request.content.startswith(b"payload="):
                return formats.JSON_IN_FORM
            if formats.FORM in self.body_formats:
                return formats.FORM
        return formats.JSON if formats.JSON in self.body_formats else self.body_formats[0]

    def handshake(self, request: Request, secrets: Sequence[str]) -> Handshake | None:
        """Answer a request that comes before verification. `secrets` is newest first, and may be empty."""
        return None

    def verify(self, request: Request, secret: str) -> None:
        """Raise a Refusal unless this secret authenticates the request."""
        if self.scheme is None:
            raise NotImplementedError(f"{type(self).__name__} needs a scheme, or its own verify().")
        self.scheme.verify(request, secret)

    def verified_handshake(self, request: Request, secret: str) -> Handshake | None:
        """Answer an authentic request that is no event."""
        return None

    def split(self, request: Request) -> Iterable[Event]:
        """Return the events of an authentic request."""
        return collect(request, (self.event(request, item) for item in self.items(request)))

    def items(self, request: Request) -> list[dict[str, Any]]:
        """Return each event's part of the payload."""
        if self.batch is None:
            return objects([request.payload])
        return objects(Body(self.batch).find(request.payload) if self.batch else request.payload)

    def event(self, request: Request, item: dict[str, Any]) -> Event:
        event = Event(
            id=self.event_id.read(request, item),
            type=self.event_type.read(request, item),
            body=request.content,
            body_format=request.body_format,
            dedupe=self.dedupe,
            occurred_at=read_time(self.occurred_at.read(request, item)),
            object_id=self.object_id.read(request, item),
            object_scope=self.object_scope.read(request, item),
            account=self.account.read(request, item),
            schema_version=self.schema_version.read(request, item),
        )
        if self.stages and (event.occurred_at or self.stages.without_times):
            event.stage = self.stages.read(request, item, event.type)
        event.is_live = self.mode_of(item)
        redacted = [path for path in self.credential_fields if Body(path).remove(item)]
        if not event.id or self.dedupe is Dedupe.CONTENT:
            self._derive_id(event, request, item)
        if redacted or item is not request.payload:
            event.body, event.body_format = formats.encode(item, formats.JSON), formats.JSON
        event.ignored_because = self.reason_to_ignore(item)
        return event

    def identity(self, request: Request, item: dict[str, Any]) -> Any:
        """Return what tells this event from every other when it has no id."""
        return {key: value for key, value in item.items() if key not in self.volatile}

    def mode_of(self, payload: Any) -> bool | None:
        """Ask `is_live`, if there is one and the payload is an object: an accepted request's need not be."""
        return self.is_live(payload) if self.is_live and isinstance(payload, dict) else None

    def reason_to_ignore(self, payload: Any) -> str:
        """Say why no handler may see this event, if none may."""
        return ""

    def answer(self, request: Request, receipts: Sequence[Receipt]) -> HttpResponse:
        """Acknowledge a request whose events are stored."""
        return HttpResponse(status=self.success_status, content_type="text/plain")

    def refuse(self, refusal: Refusal) -> HttpResponse:
        return JsonResponse({"error": refusal.reason.value}, status=refusal.status, headers=refusal.headers)

    @cached_property
    def private_headers(self) -> frozenset[str]:
        own = self.scheme.place.header_names() if self.scheme else ()
        return frozenset(name.lower() for name in (*own, *self.credential_headers))

    def _derive_id(self, event: Event, request: Request, item: dict[str, Any]) -> None:
        if self.dedupe not in (Dedupe.CONTENT, Dedupe.NEVER):
            if self.id_required:
                raise Refusal(Reason.MISSING_EVENT_ID, f"There is no id in {self.event_id}.")
            event.dedupe = self.dedupe_without_id
        if event.dedupe is Dedupe.NEVER:
            event.id = uuid.uuid4().hex
        else:
            event.id, event.key_lifetime = content_digest(self.identity(request, item)), self.key_lifetime

    # Sending, for tests and development

    def sample(self) -> Any:
        """Return the payload of one new event."""
        payload = copy.deepcopy(dict(self.sample_payload))
        if self.dedupe is Dedupe.CONTENT:
            payload["sample"] = uuid.uuid4().hex
        return payload

    def envelope(self, payload: Any) -> Any:
        """Return the whole body for a payload that is either one event or a whole body already."""
        if self.batch is None:
            return payload
        if not self.batch:
            return payload if isinstance(payload, list) else [payload]
        if Body(self.batch).find(payload) is not None:
            return payload
        whole: dict[str, Any] = {}
        Body(self.batch).put(whole, payload if isinstance(payload, list) else [payload])
        return whole

    def compose(self, url: str, payload: Any, event_id: str | None = None, event_type: str | None = None) -> Request:
        """Build the unsigned request that this sender would make. Bytes and text are sent as they are."""
        raw = payload.encode() if isinstance(payload, str) else payload if isinstance(payload, bytes) else None
        whole = self.envelope(copy.deepcopy(payload) if raw is None else {})
        body_format = self.format_to_send(whole if raw is None else raw)
        request = Request(url, {"content-type": formats.CONTENT_TYPES[body_format]}, b"", body_format=body_format)
        request.is_authentic = True  # Or signing a large body would meet the limits for strangers.
        request.set_payload(whole)
        for item in self.items_if_any(request):
            self.label_item(request, item, event_id, event_type)
        return request if raw is None else dataclasses.replace(request, body=raw)

    def format_to_send(self, payload: Any) -> str:
        """Choose the format for a whole body, which is given as bytes or as a payload."""
        return self.body_formats[0]

    def label_item(self, request: Request, item: dict[str, Any], event_id: str | None, event_type: str | None) -> None:
        """Write the id and type where this sender puts them, making up any that it would never leave out."""
        if event_type is None:
            self.event_type.fill(request, self.sample_type, item)
        else:
            self.event_type.write(request, event_type, item)
        if event_id is not None:
            self.event_id.write(request, event_id, item)
        elif self.dedupe is not Dedupe.CONTENT:
            self.event_id.fill(request, self.fresh_id(), item)

    def fresh_id(self) -> str:
        return f"evt_{uuid.uuid4().hex}"

    def sign(self, request: Request, secret: str) -> None:
        """Add what `verify` looks for."""
        if self.scheme is None:
            raise NotImplementedError(f"{type(self).__name__} needs a scheme, or its own sign().")
        self.scheme.sign(request, secret)

    def can_sign(self, secret: str) -> bool:
        """False where the secret only pins a sender that signs with its private key."""
        return self.scheme.can_sign(secret) if self.scheme else True

    def generate_secret(self) -> str:
        """Return a new secret that `sign` can use."""
        return self.scheme.generate_secret() if self.scheme else random_secret()

    def items_if_any(self, request: Request) -> list[dict[str, Any]]:
        try:
            return self.items(request)
        except Refusal:
            return []  # A test may send a malformed payload on purpose.

    # Configuration

    def check_secret(self, secret: str) -> None:
        """Raise ValueError, naming the cause, if this cannot be the secret. The message never quotes it."""
        if not secret.strip():
            raise ValueError("The secret is blank. Is its environment variable set?")
        if secret != secret.strip():
            raise ValueError("The secret begins or ends with whitespace, such as a space or a newline.")
        if secret[0] in "'\"“‘" and secret[-1] in "'\"”’":  # noqa: RUF001
            raise ValueError("The secret is wrapped in quotes.")
        if not secret.isprintable():
            raise ValueError("The secret contains a line break or an invisible character.")
        for prefix, what in self.mistaken_secrets.items():
            if secret.startswith(prefix):
                raise ValueError(f"This looks like {what}, not the secret that verifies webhooks.")
        if self.scheme:
            self.scheme.check_secret(secret)

    @classmethod
    def known_options(cls) -> dict[str, type | tuple[type, ...]]:
        known = {name: kind for base in cls.__mro__ for name, kind in vars(base).get("option_types", {}).items()}
        if isinstance(cls.scheme, Signature) and cls.scheme.timestamp:
            known["tolerance"] = (int, float, NoneType)
        if cls.is_live:
            known["livemode"] = (bool, str)
        return known

    def _check_options(self) -> None:
        known = self.known_options()
        for name, value in self.options.items():
            if name not in known:
                raise ImproperlyConfigured(f"There is no option {name!r}.{did_you_mean(name, known)}")
            if not isinstance(value, known[name]) or (isinstance(value, bool) and not _lists_bool(known[name])):
                raise ImproperlyConfigured(f"The option {name!r} cannot be of type {type(value).__name__}.")
        if self.options.get("tolerance") is not None and not self.options["tolerance"] > 0:
            raise ImproperlyConfigured("The option 'tolerance' must be a positive number of seconds.")
        if self.is_live and self.options.get("livemode", True) not in (True, False, "both"):
            raise ImproperlyConfigured("The option 'livemode' must be True, False or 'both'.")
        if not self.options.get("public_url", "https://").startswith(("https://", "http://")):
            raise ImproperlyConfigured("The option 'public_url' must be the whole URL, beginning with https://.")


def _lists_bool(kinds: type | tuple[type, ...]) -> bool:
    """To `isinstance`, True is also a number."""
    return bool in kinds if isinstance(kinds, tuple) else kinds is bool


def content_digest(payload: Any) -> str:
    """Return a digest that ignores spacing, the order of keys and the spelling of fractions."""
    return hashlib.sha256(formats.canonical_json(payload).encode()).hexdigest()
