"""Signals, each sent after the commit that it reports. A receiver that raises is logged and changes nothing."""

from django.dispatch import Signal

__all__ = ["event_failed", "event_processed", "event_received", "request_rejected"]

event_received = Signal()  # event
event_processed = Signal()  # event
event_failed = Signal()  # event, error
request_rejected = Signal()  # endpoint, reason, request_id
