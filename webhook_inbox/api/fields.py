"""Ways of showing that several resources share."""

from typing import Any

from django.db import models
from django.http import HttpResponse
from rest_framework import ISO_8601, serializers

from webhook_inbox.operations.permissions import missing

_OCTETS = "application/octet-stream"
BYTES = {(200, _OCTETS): bytes}  # Describes a `download`.


class IsoTimeField(serializers.DateTimeField):
    """ISO 8601, whatever the host's DATETIME_FORMAT."""

    format = ISO_8601
    input_formats = [ISO_8601]


class RowSerializer[M: models.Model](serializers.ModelSerializer[M]):
    """Builds only fields that no setting of the host's reshapes, as COERCE_BIGINT_TO_STRING would every id."""

    serializer_field_mapping = {
        **serializers.ModelSerializer.serializer_field_mapping,
        models.DateTimeField: IsoTimeField,
        models.BigAutoField: serializers.IntegerField,
        models.BigIntegerField: serializers.IntegerField,
    }


def one_of(choices: type[models.TextChoices]) -> serializers.CharField:
    """Plain text, because in the host's schema an enumeration named `status` or `state` may collide with its own."""
    return serializers.CharField(read_only=True, help_text=f"One of {', '.join(choices.values)}.")


class GuardsPayloads(serializers.Serializer[Any]):
    """Leaves the `payload_fields` out for a user who may not view payloads."""

    payload_fields: tuple[str, ...] = ()

    def get_fields(self) -> dict[str, Any]:
        fields, view = super().get_fields(), self.context["view"]
        if getattr(view, "swagger_fake_view", False) or not missing(view.request.user, "view_payloads"):
            return fields
        return {name: field for name, field in fields.items() if name not in self.payload_fields}


def download(body: bytes | memoryview) -> HttpResponse:
    """Give a sender's bytes so that no browser runs them."""
    headers = {"Content-Disposition": "attachment", "X-Content-Type-Options": "nosniff"}
    return HttpResponse(bytes(body), content_type=_OCTETS, headers=headers)
