from webhook_inbox.models.audit import AuditRecord, Replay
from webhook_inbox.models.duplicates import Duplicate, DuplicateCount
from webhook_inbox.models.endpoint import EndpointSecret, WebhookEndpoint
from webhook_inbox.models.event import InboxEvent, Message, Status
from webhook_inbox.models.modes import EndpointMode
from webhook_inbox.models.pages import Failure, Overview
from webhook_inbox.models.rejection import Notice, Rejection, RejectionCopy, RejectionCount
from webhook_inbox.models.work import Attempt, EventCount, Job, Lease, OnceKey, PausedHandler, Release, Upkeep, Worker

__all__ = [
    "Attempt",
    "AuditRecord",
    "Duplicate",
    "DuplicateCount",
    "EndpointMode",
    "EndpointSecret",
    "EventCount",
    "Failure",
    "InboxEvent",
    "Job",
    "Lease",
    "Message",
    "Notice",
    "OnceKey",
    "Overview",
    "PausedHandler",
    "Rejection",
    "RejectionCopy",
    "RejectionCount",
    "Release",
    "Replay",
    "Status",
    "Upkeep",
    "WebhookEndpoint",
    "Worker",
]
