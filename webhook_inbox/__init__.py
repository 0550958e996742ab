"""Receive webhooks in Django: verified, stored before the answer, and handled once."""

from webhook_inbox.exceptions import PermanentError, RetryLater
from webhook_inbox.processing.registry import batch_handler, handler

__all__ = ["PermanentError", "RetryLater", "batch_handler", "handler"]
