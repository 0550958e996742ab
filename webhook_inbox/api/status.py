"""What `webhooks status` shows."""

from typing import Any

from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from webhook_inbox.api.base import InboxViewSet, operation
from webhook_inbox.api.fields import IsoTimeField, one_of
from webhook_inbox.api.handlers import InboxFailureGroupSerializer
from webhook_inbox.operations.health.status import State, inbox_status


class InboxEndpointStatusSerializer(serializers.Serializer[Any]):
    slug = serializers.CharField()
    source = serializers.CharField()  # type: ignore[assignment]
    queue = serializers.CharField()
    state = one_of(State)
    backlog = serializers.IntegerField()
    oldest_waiting_seconds = serializers.FloatField(allow_null=True)
    failed = serializers.IntegerField()
    last_event_at = IsoTimeField(allow_null=True)


class InboxWorkerSerializer(serializers.Serializer[Any]):
    name = serializers.CharField()
    queues = serializers.ListField(child=serializers.CharField(), allow_null=True, help_text="Null is every queue.")
    seen_at = IsoTimeField()


class InboxStatusSerializer(serializers.Serializer[Any]):
    problems = serializers.ListField(child=serializers.CharField(), help_text="What needs a person.")
    backlog = serializers.IntegerField()
    oldest_waiting_seconds = serializers.FloatField(allow_null=True)
    overdue_seconds = serializers.FloatField()
    failed = serializers.IntegerField()
    failure_groups = InboxFailureGroupSerializer(many=True)
    rejections = serializers.DictField(child=serializers.IntegerField(), help_text="Of the last day, by reason.")
    unresolved_rejections = serializers.IntegerField()
    needing_fallback_key = serializers.IntegerField()
    paused_handlers = serializers.ListField(child=serializers.CharField())
    workers = InboxWorkerSerializer(many=True)
    endpoints = InboxEndpointStatusSerializer(many=True)


class StatusViewSet(InboxViewSet):
    @operation("view_events", method="get", detail=False, gives=InboxStatusSerializer)
    def status(self, request: Request) -> Response:
        """Say how the inbox is doing, and whether anything needs a person."""
        return Response(InboxStatusSerializer(inbox_status()).data)
