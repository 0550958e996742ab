"""Handlers, and the groups that their failures form."""

from typing import Any

from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from webhook_inbox.api.base import InboxViewSet, Strict, operation
from webhook_inbox.api.fields import IsoTimeField
from webhook_inbox.models import PausedHandler
from webhook_inbox.operations import pausing
from webhook_inbox.operations.health import failures
from webhook_inbox.processing.registry import registry


class InboxHandlerSerializer(serializers.Serializer[Any]):
    name = serializers.CharField()
    source = serializers.CharField()  # type: ignore[assignment]
    patterns = serializers.ListField(child=serializers.CharField())
    paused = serializers.BooleanField()


class InboxHandlerNameSerializer(Strict):
    name = serializers.CharField(trim_whitespace=False)  # In the body, since it may hold any character.


class InboxFailureGroupSerializer(serializers.Serializer[Any]):
    group = serializers.CharField(help_text="For the filter `group`.")
    handler = serializers.CharField()
    error_type = serializers.CharField()
    location = serializers.CharField()
    retrying = serializers.IntegerField()
    failed = serializers.IntegerField()
    since = IsoTimeField()


class HandlerViewSet(InboxViewSet):
    """The handlers of this code."""

    serializer_class = InboxHandlerSerializer
    permissions = {"list": "view_events"}
    pagination_class = None
    list_query = Strict

    def list(self, request: Request) -> Response:
        paused = set(PausedHandler.objects.values_list("name", flat=True))
        handlers = [{**vars(each), "paused": name in paused} for name, each in registry.handlers.items()]
        return Response(self.get_serializer(handlers, many=True).data)

    @operation("pause_handler", detail=False, takes=InboxHandlerNameSerializer, gives={204: None})
    def pause(self, request: Request) -> Response:
        """Pause one handler, and leave the others running."""
        pausing.pause_handler(self.given["name"], actor=self.actor)
        return Response(status=204)

    @operation("pause_handler", detail=False, takes=InboxHandlerNameSerializer, gives={204: None})
    def resume(self, request: Request) -> Response:
        """Let it catch up."""
        pausing.resume_handler(self.given["name"], actor=self.actor)
        return Response(status=204)


class FailureGroupViewSet(InboxViewSet):
    """The largest groups of failures that are not yet put right, by handler, exception and code location."""

    serializer_class = InboxFailureGroupSerializer
    permissions = {"list": "view_events"}
    pagination_class = None
    list_query = Strict

    def list(self, request: Request) -> Response:
        return Response(self.get_serializer(failures.failure_groups(), many=True).data)
