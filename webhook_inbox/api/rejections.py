"""Requests that became no event."""

from typing import Any

from django.db.models import QuerySet
from django.http import HttpResponse
from rest_framework import exceptions, mixins, serializers
from rest_framework.request import Request
from rest_framework.response import Response

from webhook_inbox.api.base import Choice, InboxViewSet, PageQuery, Strict, operation
from webhook_inbox.api.fields import BYTES, GuardsPayloads, RowSerializer, download, one_of
from webhook_inbox.api.openapi import describe
from webhook_inbox.exceptions import Reason
from webhook_inbox.models import Rejection
from webhook_inbox.operations import rejections
from webhook_inbox.operations.finding.lookup import find_endpoint


class InboxExplanationSerializer(serializers.Serializer[Any]):
    code = serializers.CharField()
    diagnosis = serializers.CharField()
    fix = serializers.CharField()


class InboxRejectionSerializer(RowSerializer[Rejection]):
    endpoint = serializers.CharField(source="endpoint.slug")
    reason = one_of(Reason)
    resolution = one_of(Rejection.Resolution)
    explanation = InboxExplanationSerializer()

    class Meta:
        model = Rejection
        fields = [
            *("id", "endpoint", "reason", "detail", "explanation", "authentic", "resolution", "received_at", "times"),
            *("request_id", "event_id", "client_ip", "method", "url", "size"),
        ]

    def to_representation(self, instance: Any) -> dict[str, Any]:
        instance.explanation = rejections.explain(instance)
        return super().to_representation(instance)


class InboxRejectionDetailSerializer(GuardsPayloads, InboxRejectionSerializer):
    payload_fields = ("headers",)

    class Meta(InboxRejectionSerializer.Meta):
        fields = [*InboxRejectionSerializer.Meta.fields, "headers"]


class InboxVerdictSerializer(serializers.Serializer[Any]):
    verifies = serializers.BooleanField()
    reason = serializers.CharField(allow_null=True)
    detail = serializers.CharField()
    explanation = InboxExplanationSerializer(allow_null=True)


class InboxStoredSerializer(serializers.Serializer[Any]):
    events = serializers.ListField(child=serializers.IntegerField(), help_text="The ids of the new events.")


class InboxRejectionCountsSerializer(serializers.Serializer[Any]):
    counts = serializers.DictField(child=serializers.IntegerField(), help_text="By reason.")


class RejectionQuery(PageQuery):
    endpoint = serializers.CharField(required=False)
    reason = Choice(Reason.values, required=False)
    request_id = serializers.CharField(required=False)
    authentic = serializers.BooleanField(required=False)
    resolved = serializers.BooleanField(required=False)


class CountsQuery(Strict):
    endpoint = serializers.CharField(required=False)
    hours = serializers.IntegerField(default=24, min_value=1, max_value=24 * 365)


class RejectionViewSet(mixins.RetrieveModelMixin, InboxViewSet):
    """Samples of the unauthenticated requests, and every authentic one that could not be used."""

    queryset = Rejection.objects.select_related("endpoint").defer("body", "sealed_request")
    serializer_class = InboxRejectionDetailSerializer
    permissions = {"list": "view_rejections", "retrieve": "view_rejections"}
    list_query = RejectionQuery

    @describe(parameters=[RejectionQuery], responses=InboxRejectionSerializer(many=True))
    def list(self, request: Request) -> Response:
        return self.page_of(self._filtered().defer("headers"), InboxRejectionSerializer)

    @operation("view_rejections", method="get", detail=False, query=CountsQuery, gives=InboxRejectionCountsSerializer)
    def counts(self, request: Request) -> Response:
        """Count every refusal of the last hours, sampled or not."""
        chosen = [find_endpoint(self.query["endpoint"])] if "endpoint" in self.query else None
        return Response({"counts": rejections.rejection_counts(chosen, hours=self.query["hours"])})

    @operation("download_rejection", method="get", gives=BYTES)
    def body(self, request: Request, pk: str) -> HttpResponse:
        """Download the body of an authentic request."""
        if (body := self.get_object().body) is None:
            raise exceptions.NotFound("The body of this request is not kept.")
        return download(body)

    @operation("view_rejections", gives=InboxVerdictSerializer)
    def check_again(self, request: Request, pk: str) -> Response:
        """Verify a captured request against today's configuration. Change nothing."""
        return Response(InboxVerdictSerializer(rejections.check_again(self.get_object())).data)

    @operation("resolve_rejection", gives=InboxStoredSerializer)
    def try_again(self, request: Request, pk: str) -> Response:
        """Store its events through the usual dedupe, if it passes now."""
        return Response({"events": rejections.try_again(self.get_object(), actor=self.actor)})

    @operation("resolve_rejection", gives=InboxStoredSerializer)
    def accept(self, request: Request, pk: str) -> Response:
        """Store it although it has no id, a taken id or an unreadable body."""
        return Response({"events": rejections.accept(self.get_object(), actor=self.actor)})

    @operation("resolve_rejection", gives={204: None})
    def dismiss(self, request: Request, pk: str) -> Response:
        """Say that it needs nobody."""
        rejections.dismiss(self.get_object(), actor=self.actor)
        return Response(status=204)

    def _filtered(self) -> QuerySet[Rejection]:
        rows, query = self.get_queryset(), dict(self.query)
        if "endpoint" in query:
            query["endpoint"] = find_endpoint(query["endpoint"])
        if "resolved" in query:
            rows = rows.exclude(resolution="") if query.pop("resolved") else rows.filter(resolution="")
        if "request_id" in query:
            rows = rows.filter(Rejection.of_request(query.pop("request_id")))
        return rows.filter(**query)
