"""Following and cancelling replays. They begin at events/replay/."""

from typing import Any

from rest_framework import mixins, serializers
from rest_framework.request import Request
from rest_framework.response import Response

from webhook_inbox.api.base import InboxViewSet, operation
from webhook_inbox.api.fields import RowSerializer
from webhook_inbox.models import Replay
from webhook_inbox.operations import replaying


class InboxReplayProgressSerializer(serializers.Serializer[Any]):
    waiting = serializers.IntegerField()
    retrying = serializers.IntegerField()
    succeeded = serializers.IntegerField()
    failed = serializers.IntegerField()
    cancelled = serializers.IntegerField()


class InboxReplaySerializer(RowSerializer[Replay]):
    progress = InboxReplayProgressSerializer()

    class Meta:
        model = Replay
        fields = [
            *("id", "actor", "description", "forced_handler", "rate", "created_at", "cancelled_at", "total"),
            "progress",
        ]

    def to_representation(self, instance: Any) -> dict[str, Any]:
        instance.progress = replaying.progress(instance)
        return super().to_representation(instance)


class ReplayViewSet(mixins.ListModelMixin, mixins.RetrieveModelMixin, InboxViewSet):
    """Replays, and how far each has come."""

    queryset = Replay.objects.all()
    serializer_class = InboxReplaySerializer
    permissions = {"list": "view_events", "retrieve": "view_events"}

    @operation("cancel_replay", gives=InboxReplaySerializer)
    def cancel(self, request: Request, pk: str) -> Response:
        """Put the events that no worker has begun back as they were."""
        replaying.cancel(record := self.get_object(), actor=self.actor)
        return Response(self.get_serializer(record).data)
