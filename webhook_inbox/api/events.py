"""Events: finding, reading, replaying and erasing them."""

from dataclasses import replace
from typing import Any

from django.db.models import QuerySet
from django.http import HttpResponse
from rest_framework import exceptions, mixins, serializers
from rest_framework.request import Request
from rest_framework.response import Response

from webhook_inbox.api.base import InboxViewSet, PageQuery, Strict, operation
from webhook_inbox.api.fields import BYTES, GuardsPayloads, IsoTimeField, RowSerializer, download, one_of
from webhook_inbox.api.openapi import describe, needs
from webhook_inbox.api.replays import InboxReplaySerializer
from webhook_inbox.api.selection import Selection, filters_of
from webhook_inbox.exceptions import OperationError
from webhook_inbox.models import Attempt, InboxEvent, Status
from webhook_inbox.models.event import Cleared
from webhook_inbox.operations import erasure, replaying
from webhook_inbox.operations.finding.filters import Filters
from webhook_inbox.operations.finding.outcomes import HandlerState, handler_outcomes
from webhook_inbox.operations.finding.payloads import exact_payload
from webhook_inbox.storage import duplicates


class InboxEventSerializer(RowSerializer[InboxEvent]):
    endpoint = serializers.CharField(source="endpoint.slug")
    source = serializers.CharField()  # type: ignore[assignment]
    status = one_of(Status)
    cleared = one_of(Cleared)
    next_attempt_at = IsoTimeField(allow_null=True)

    class Meta:
        model = InboxEvent
        fields = [
            *("id", "endpoint", "source", "event_id", "event_type", "status", "object_id", "account", "schema_version"),
            *("occurred_at", "received_at", "finished_at", "next_attempt_at", "request_id", "size", "payload_sha256"),
            *("cleared", "emitted_by", "ignored_because"),
        ]


class InboxHandlerOutcomeSerializer(serializers.Serializer[Any]):
    handler = serializers.CharField()
    state = one_of(HandlerState)
    next_retry = IsoTimeField(allow_null=True)
    times_forced = serializers.IntegerField()


class InboxDuplicateSerializer(serializers.Serializer[Any]):
    request_id = serializers.CharField()
    received_at = IsoTimeField()


class PayloadField(serializers.JSONField):
    def get_attribute(self, instance: InboxEvent) -> Any:
        return exact_payload(instance)


class InboxEventDetailSerializer(GuardsPayloads, InboxEventSerializer):
    handlers = InboxHandlerOutcomeSerializer(many=True)
    duplicates = serializers.IntegerField(help_text="How many later requests brought it again.")
    latest_duplicates = InboxDuplicateSerializer(many=True)
    payload = PayloadField(required=False, allow_null=True, help_text="The body's text if strict JSON cannot say it.")

    payload_fields = ("payload", "headers")

    class Meta(InboxEventSerializer.Meta):
        fields = [
            *InboxEventSerializer.Meta.fields,
            "handlers",
            "duplicates",
            "latest_duplicates",
            "payload",
            "headers",
        ]

    def to_representation(self, instance: Any) -> dict[str, Any]:
        instance.handlers = handler_outcomes(instance)
        instance.duplicates, instance.latest_duplicates = duplicates.count(instance), duplicates.latest(instance)
        return super().to_representation(instance)


class InboxAttemptSerializer(GuardsPayloads, RowSerializer[Attempt]):
    outcome = one_of(Attempt.Outcome)

    payload_fields = ("error", "traceback")

    class Meta:
        model = Attempt
        fields = [
            *("id", "handler", "number", "outcome", "error_type", "location", "group", "duration", "created_at"),
            *("error", "traceback"),
        ]


class EventQuery(Selection, PageQuery):
    pass


class InboxDryRunSerializer(Strict):
    dry_run = serializers.BooleanField(default=False, help_text="Only count.")


class InboxReplayOneSerializer(InboxDryRunSerializer):
    handler = serializers.CharField(required=False, trim_whitespace=False, help_text="The handler to force.")
    force = serializers.BooleanField(default=False, help_text=f"Run `handler` though done. {needs('force')}")


class InboxReplayManySerializer(Selection, InboxReplayOneSerializer):
    rate = serializers.FloatField(required=False, min_value=0.001, help_text="Events a second.")


class InboxEraseManySerializer(Selection, InboxDryRunSerializer):
    pass


class InboxReplayPreviewSerializer(serializers.Serializer[Any]):
    selected = serializers.IntegerField()
    replayable = serializers.IntegerField()
    without_payload = serializers.IntegerField()
    under_way = serializers.IntegerField()
    declined = serializers.IntegerField()


class InboxErasureSerializer(serializers.Serializer[Any]):
    events = serializers.IntegerField()
    emitted = serializers.IntegerField()
    unfinished = serializers.IntegerField()
    rejections = serializers.IntegerField()
    receipt = serializers.IntegerField(allow_null=True, help_text="The id of the audit record.")


_REPLAYED = {200: InboxReplayPreviewSerializer, 202: InboxReplaySerializer}


class EventViewSet(mixins.RetrieveModelMixin, InboxViewSet):
    """Stored events, the newest first."""

    queryset = InboxEvent.objects.defer("body", "headers").prefetch_related("endpoint")
    serializer_class = InboxEventDetailSerializer
    permissions = {"list": "view_events", "retrieve": "view_events"}
    list_query = EventQuery
    lookup_field = "id"

    @describe(parameters=[EventQuery], responses=InboxEventSerializer(many=True))
    def list(self, request: Request) -> Response:
        filters = filters_of(self, self.query)
        is_open_search = "value" in self.query and "limit" not in self.query
        found = self._search_one_page(filters) if is_open_search else filters.events(newest_first=True)
        # The ids first, so that the search for a page far back does not join the wide table all the way there.
        page = self.paginate_queryset(found.values("pk")) or []
        events = self.get_queryset().filter(pk__in=[row["pk"] for row in page]).order_by("-pk")
        return self.get_paginated_response(InboxEventSerializer(events, many=True).data)

    @operation("view_events", method="get", query=PageQuery, gives=InboxAttemptSerializer(many=True))
    def attempts(self, request: Request, id: str) -> Response:
        """List the runs that went wrong."""
        return self.page_of(self.get_object().attempts.all(), InboxAttemptSerializer)

    @operation("download_event", method="get", gives=BYTES)
    def body(self, request: Request, id: str) -> HttpResponse:
        """Download the stored bytes."""
        if (event := self.get_object()).cleared:
            raise exceptions.NotFound(f"The body is {event.cleared}.")
        return download(event.body)

    @operation("replay", takes=InboxReplayOneSerializer, gives=_REPLAYED)
    def replay(self, request: Request, id: str) -> Response:
        """Run the event's handlers that are not done."""
        if "handler" in self.given and not self.given["force"]:
            raise OperationError("A replay runs every handler that is not done. Name one only to force it.")
        return self._replay(id)

    @describe(operation_id="inbox_events_replay_many")
    @operation("replay", detail=False, url_path="replay", takes=InboxReplayManySerializer, gives=_REPLAYED)
    def replay_many(self, request: Request) -> Response:
        """Run the handlers that are not done on the events that pass the filters, behind live traffic."""
        return self._replay()

    @operation("erase", takes=InboxDryRunSerializer, gives=InboxErasureSerializer)
    def erase(self, request: Request, id: str) -> Response:
        """Clear the event's payload, and all that may quote it."""
        return self._erase(self._this_event(), f"event #{id}")

    @describe(operation_id="inbox_events_erase_many")
    @operation("erase", detail=False, url_path="erase", takes=InboxEraseManySerializer, gives=InboxErasureSerializer)
    def erase_many(self, request: Request) -> Response:
        """Clear the payloads of the events that pass the filters, and all that may quote them."""
        return self._erase(filters_of(self, self.given))

    def _this_event(self) -> QuerySet[InboxEvent]:
        return InboxEvent.objects.filter(pk=self.get_object().pk)

    def _search_one_page(self, filters: Filters) -> QuerySet[InboxEvent]:
        """A search of payloads reads them, so let it begin at the cursor and end with the page."""
        paginator: Any = self.paginator
        offset, is_backwards, position = paginator.decode_cursor(self.request) or (0, False, None)
        among = InboxEvent.objects.all()
        if position is not None:
            among = among.filter(pk__gt=position) if is_backwards else among.filter(pk__lt=position)
        limit = offset + paginator.get_page_size(self.request) + 1
        return replace(filters, limit=limit).events(among, newest_first=not is_backwards)

    def _replay(self, id: str | None = None) -> Response:
        if self.given["force"]:
            self.require("force")
        filters = filters_of(self, self.given)  # Of one event, the only filter is the handler to force.
        events, limit = filters.events_to_replay(self._this_event() if id else None), filters.limit
        description = f"event #{id}" if id else filters.describe()
        forcing = {"handler": self.given.get("handler"), "force": self.given["force"]}
        if self.given["dry_run"]:
            preview = replaying.preview(events, limit=limit, **forcing)
            return Response(InboxReplayPreviewSerializer(preview).data)
        record = replaying.replay(
            events, rate=self.given.get("rate"), limit=limit, actor=self.actor, description=description, **forcing
        )
        return Response(InboxReplaySerializer(record).data, status=202)

    def _erase(self, events: QuerySet[InboxEvent] | Filters, description: str = "") -> Response:
        done = erasure.erase(events, actor=self.actor, dry_run=self.given["dry_run"], description=description)
        return Response(InboxErasureSerializer(done).data)
