"""How each sender signs, names and batches its events. Nothing here touches the database."""

from webhook_inbox.exceptions import Reason, Refusal
from webhook_inbox.providers.base import Guide, Handshake, Provider
from webhook_inbox.providers.events import Dedupe, Event, Receipt
from webhook_inbox.providers.fields import Body, Fixed, Header, Joined, Part, Query
from webhook_inbox.providers.request import Request
from webhook_inbox.providers.schemes import BasicAuth, Hmac, Timestamp, Token
from webhook_inbox.providers.stages import Stages

__all__ = [
    "BasicAuth",
    "Body",
    "Dedupe",
    "Event",
    "Fixed",
    "Guide",
    "Handshake",
    "Header",
    "Hmac",
    "Joined",
    "Part",
    "Provider",
    "Query",
    "Reason",
    "Receipt",
    "Refusal",
    "Request",
    "Stages",
    "Timestamp",
    "Token",
]
