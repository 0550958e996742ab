"""Endpoints and their secrets. A secret goes in and never comes out."""

from datetime import timedelta
from typing import Any

from django.core.exceptions import ValidationError as ModelValidationError
from django.urls import NoReverseMatch
from rest_framework import mixins, serializers
from rest_framework.generics import get_object_or_404
from rest_framework.request import Request
from rest_framework.response import Response

from webhook_inbox.api.base import InboxViewSet, Strict, operation
from webhook_inbox.api.fields import IsoTimeField, RowSerializer, one_of
from webhook_inbox.exceptions import OperationError
from webhook_inbox.models import EndpointSecret, WebhookEndpoint, database
from webhook_inbox.models.declared import DECLARABLE_FIELDS
from webhook_inbox.operations import endpoints, pausing, rejections, secrets

_A_YEAR = 365 * 86400


def _secret_field(**options: Any) -> serializers.CharField:
    return serializers.CharField(write_only=True, trim_whitespace=False, max_length=10_000, **options)


class WebhookEndpointSerializer(Strict, RowSerializer[WebhookEndpoint]):
    path = serializers.SerializerMethodField()
    options = serializers.DictField(required=False, help_text="The provider's own. Secret ones are never returned.")
    metadata = serializers.DictField(required=False)
    allowed_ips = serializers.ListField(child=serializers.CharField(), required=False)
    settings_fields = serializers.ListField(child=serializers.CharField(), read_only=True)
    secret = _secret_field(required=False, help_text="The first secret of a new endpoint.")

    class Meta:
        model = WebhookEndpoint
        fields = ["id", "slug", "path", *DECLARABLE_FIELDS, "paused", "settings_fields", "created_at", "secret"]

    def get_path(self, endpoint: WebhookEndpoint) -> str | None:
        try:
            return endpoint.get_absolute_url()
        except NoReverseMatch:  # This site does not receive.
            return None


class InboxSecretSerializer(serializers.Serializer[Any]):
    id = serializers.IntegerField()
    label = serializers.CharField()  # type: ignore[assignment]
    standing = one_of(secrets.Standing)
    in_settings = serializers.BooleanField()
    created_at = IsoTimeField()
    expires_at = IsoTimeField(allow_null=True)
    last_used_at = IsoTimeField(allow_null=True)


class InboxRotationSerializer(Strict):
    secret = _secret_field()
    grace_seconds = serializers.IntegerField(
        default=86400,
        min_value=0,
        max_value=_A_YEAR,
        allow_null=True,
        help_text="When the other secrets end. Zero revokes them, and null leaves them as they are.",
    )


class InboxCaptureSerializer(Strict):
    minutes = serializers.IntegerField(
        default=rejections.CAPTURE_MINUTES,
        min_value=0,
        max_value=rejections.LONGEST_CAPTURE_MINUTES,
        help_text="Zero stops a capture.",
    )


class EndpointViewSet(
    mixins.ListModelMixin, mixins.CreateModelMixin, mixins.RetrieveModelMixin, mixins.DestroyModelMixin, InboxViewSet
):
    """Where webhooks arrive. What settings give is read-only."""

    queryset = WebhookEndpoint.objects.all()
    serializer_class = WebhookEndpointSerializer
    lookup_field = "slug"
    lookup_value_regex = "[-a-zA-Z0-9_]+"
    permissions = {
        "list": "view_endpoints",
        "retrieve": "view_endpoints",
        "create": "add_endpoint",
        "partial_update": "change_endpoint",
        "destroy": "delete_endpoint",
    }

    def initial(self, request: Request, *args: Any, **kwargs: Any) -> None:
        super().initial(request, *args, **kwargs)
        endpoints.add_missing_rows()

    def perform_create(self, serializer: Any) -> None:
        given = dict(serializer.validated_data)
        secret = given.pop("secret", None)
        endpoint = serializer.instance = WebhookEndpoint(**given)
        if secret or _has_secret_options(endpoint):
            self.require("add_endpoint_with_secret")
        if endpoint.declaration():
            raise serializers.ValidationError({"slug": ["Settings have an endpoint of this slug."]})
        with database.atomic():
            endpoint.save()
            if secret:
                self._add_secret(endpoint, secret)

    def get_success_headers(self, data: Any) -> dict[str, str]:
        return {}  # The framework would make a Location of whichever field the host's URL_FIELD_NAME names.

    def partial_update(self, request: Request, slug: str) -> Response:
        endpoint = self.get_object()
        serializer = self.get_serializer(endpoint, data=request.data, partial=True)
        serializer.is_valid(raise_exception=True)
        changes = {name: new for name, new in serializer.validated_data.items() if getattr(endpoint, name, None) != new}
        self._check_changes(endpoint, changes)
        with database.atomic():
            if "paused" in changes:
                switch = pausing.pause_endpoint if changes.pop("paused") else pausing.resume_endpoint
                switch(endpoint, actor=self.actor)
            vars(endpoint).update(changes)
            endpoint.save(update_fields=list(changes))  # The rest may have been changed by others meanwhile.
        return Response(serializer.data)

    def perform_destroy(self, instance: WebhookEndpoint) -> None:
        if obstacles := endpoints.obstacles_to_deletion(instance):
            raise OperationError(f"This keeps the endpoint from being deleted: {' '.join(obstacles)}")
        instance.delete()

    @operation("pause_endpoint", gives=WebhookEndpointSerializer)
    def pause(self, request: Request, slug: str) -> Response:
        """Go on storing and acknowledging events, but process none."""
        pausing.pause_endpoint(endpoint := self.get_object(), actor=self.actor)
        return Response(self.get_serializer(endpoint).data)

    @operation("pause_endpoint", gives=WebhookEndpointSerializer)
    def resume(self, request: Request, slug: str) -> Response:
        """Process its events again."""
        pausing.resume_endpoint(endpoint := self.get_object(), actor=self.actor)
        return Response(self.get_serializer(endpoint).data)

    @operation("view_endpoints", method="get", gives=InboxSecretSerializer(many=True))
    def secrets(self, request: Request, slug: str) -> Response:
        """List the secrets without their values, newest first."""
        return _secrets_of(self.get_object())

    @operation("change_secrets", takes=InboxRotationSerializer, gives=InboxSecretSerializer(many=True))
    def rotate(self, request: Request, slug: str) -> Response:
        """Add a secret, and end the others after the grace."""
        endpoint = self.get_object()
        self._add_secret(endpoint, self.given["secret"], self.given["grace_seconds"])
        return _secrets_of(endpoint)

    @operation("change_secrets", url_path="secrets/(?P<id>[0-9]{1,18})/revoke", gives=InboxSecretSerializer(many=True))
    def revoke(self, request: Request, slug: str, id: str) -> Response:
        """End one secret now."""
        endpoint = self.get_object()
        secrets.revoke(get_object_or_404(EndpointSecret.objects.filter(endpoint=endpoint), pk=id), actor=self.actor)
        return _secrets_of(endpoint)

    @operation("capture", takes=InboxCaptureSerializer, gives={204: None})
    def capture(self, request: Request, slug: str) -> Response:
        """Keep refused requests whole and encrypted for a while, so that they can be checked again."""
        if minutes := self.given["minutes"]:
            rejections.start_capture(self.get_object(), minutes, actor=self.actor)
        else:
            rejections.stop_capture(self.get_object())
        return Response(status=204)

    def _check_changes(self, endpoint: WebhookEndpoint, changes: dict[str, Any]) -> None:
        fixed = {
            **dict.fromkeys(endpoint.settings_fields, "This is given in settings, so it is changed there."),
            "slug": "The sender knows this slug, so it cannot change. Make another endpoint.",
            "secret": "Post a new secret to rotate/.",
        }
        if errors := {name: [fixed[name]] for name in changes if name in fixed}:
            raise serializers.ValidationError(errors)
        if changes.keys() & endpoints.AS_GOOD_AS_A_SECRET:
            self.require("change_verification")
        if "paused" in changes:
            self.require("pause_endpoint")

    def _add_secret(self, endpoint: WebhookEndpoint, secret: str, grace_seconds: int | None = None) -> None:
        endpoints.working_provider(endpoint)
        try:
            if grace_seconds is None:
                endpoint.add_secret(secret, actor=self.actor)
            else:
                endpoint.rotate_secret(secret, timedelta(seconds=grace_seconds), actor=self.actor)
        except ModelValidationError as error:
            raise serializers.ValidationError({"secret": error.messages}) from None


def _has_secret_options(endpoint: WebhookEndpoint) -> bool:
    return any(name in endpoint.options for name in endpoints.secret_options_of(endpoint.provider) or ())


def _secrets_of(endpoint: WebhookEndpoint) -> Response:
    return Response(InboxSecretSerializer(secrets.secret_states(endpoint), many=True).data)
