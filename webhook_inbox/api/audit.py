"""Who did what."""

from rest_framework import mixins, serializers

from webhook_inbox.api.base import InboxViewSet
from webhook_inbox.api.fields import RowSerializer, one_of
from webhook_inbox.models import AuditRecord


class InboxAuditRecordSerializer(RowSerializer[AuditRecord]):
    action = one_of(AuditRecord.Action)
    endpoint = serializers.CharField(source="endpoint_slug")

    class Meta:
        model = AuditRecord
        fields = ["id", "action", "actor", "endpoint", "details", "created_at"]


class AuditRecordViewSet(mixins.ListModelMixin, InboxViewSet):
    """Each replay, erasure, pause and change of a secret."""

    queryset = AuditRecord.objects.all()
    serializer_class = InboxAuditRecordSerializer
    permissions = {"list": "view_audit_records"}
