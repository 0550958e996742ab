"""What every route shares. Of the host's REST_FRAMEWORK defaults, none that could open or reshape a route applies."""

from collections.abc import Callable, Mapping
from typing import Any

from django.core.exceptions import ValidationError as ModelValidationError
from django.http import HttpResponse
from django.utils.cache import add_never_cache_headers
from django.views.decorators.debug import sensitive_variables
from rest_framework import exceptions, serializers
from rest_framework.decorators import action
from rest_framework.negotiation import DefaultContentNegotiation
from rest_framework.pagination import Cursor, CursorPagination
from rest_framework.permissions import BasePermission
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.settings import APISettings, api_settings
from rest_framework.viewsets import GenericViewSet

from webhook_inbox.api.exact_json import ExactRenderer, StorableParser
from webhook_inbox.api.openapi import describe, describe_actions, needs
from webhook_inbox.exceptions import OperationError
from webhook_inbox.operations.permissions import missing
from webhook_inbox.text import did_you_mean
from webhook_inbox.views import outside_transactions

_PLUMBING = ("cursor", "format")
# The framework's own defaults, in place of the host's. An empty dictionary would stand for the host's.
_OWN_SETTINGS = APISettings({"URL_FORMAT_OVERRIDE": "format"})


class Strict(serializers.Serializer[Any]):
    """Refuses an unknown name. Were it ignored, a mistyped filter would widen a replay or an erasure."""

    def to_internal_value(self, data: Any) -> Any:
        if unknown := [name for name in data if name not in self.fields]:
            errors = {name: [f"Unknown here.{did_you_mean(name, self.fields)}"] for name in unknown[:10]}
            raise serializers.ValidationError(errors)
        return super().to_internal_value(data)


class Choice(serializers.ChoiceField):
    def fail(self, key: str, **kwargs: Any) -> Any:
        if key != "invalid_choice":
            super().fail(key, **kwargs)
        given, known = kwargs["input"], list(map(str, self.choices))
        hint = did_you_mean(given, known) or f" Use one of {', '.join(known)}."
        raise serializers.ValidationError(f"{given!r} is not a choice.{hint}")


class LengthRequired(exceptions.APIException):
    status_code = 411
    default_detail = "A body needs a Content-Length."


class PageQuery(Strict):
    page_size = serializers.IntegerField(required=False, min_value=1, max_value=500)


class NewestFirst(CursorPagination):
    ordering = "-pk"
    page_size = 50
    page_size_query_param = "page_size"
    max_page_size = 500

    def decode_cursor(self, request: Request) -> Cursor | None:
        cursor = super().decode_cursor(request)
        position = str(cursor.position) if cursor and cursor.position is not None else "0"
        if not (position.isdecimal() and len(position) < 19):
            raise exceptions.NotFound(self.invalid_cursor_message)
        return cursor


class Negotiation(DefaultContentNegotiation):
    settings: Any = _OWN_SETTINGS


class HasInboxPermissions(BasePermission):
    def has_permission(self, request: Request, view: Any) -> bool:
        if view.action not in view.permissions and not view.required:
            return bool(request.user and request.user.is_authenticated)  # No such method: the answer is a 405.
        view.require(view.required or view.permissions[view.action])
        return True


class InboxViewSet(GenericViewSet[Any]):
    settings = _OWN_SETTINGS  # Among them the exception handler, which gives errors their shape.
    content_negotiation_class = Negotiation
    permission_classes = [HasInboxPermissions]
    renderer_classes = [ExactRenderer]
    parser_classes = [StorableParser]
    pagination_class: Any = NewestFirst
    filter_backends = ()
    metadata_class = None
    versioning_class = None
    if not api_settings.DEFAULT_SCHEMA_CLASS:  # The framework's router would stumble over the missing class.
        schema = None
    lookup_value_regex = "[0-9]{1,18}"

    permissions: Mapping[str, str] = {}  # For each standard action, its entry in the table of permissions.
    required = ""  # The entry of an `operation`.
    list_query: type[Strict] = PageQuery
    query_serializer: type[Strict] = Strict
    body_serializer: type[Strict] | None = None
    query: dict[str, Any]
    given: dict[str, Any]  # The body of an `operation`.

    def __init_subclass__(cls) -> None:
        describe_actions(cls, {name: f"{cls.__doc__} {needs(entry)}" for name, entry in cls.permissions.items()})

    @classmethod
    def as_view(cls, *args: Any, **kwargs: Any) -> Any:
        # A long replay or erasure commits in steps, so that it holds no locks against workers.
        return outside_transactions(super().as_view(*args, **kwargs))

    @property
    def actor(self) -> str:
        return self.request.user.get_username()

    def require(self, *operations: str) -> None:
        if codenames := missing(self.request.user, *operations):
            self.permission_denied(self.request, f"This needs the permission {' and '.join(codenames)}.")

    def page_of(self, rows: Any, serializer_class: type[serializers.Serializer[Any]]) -> Response:
        page = self.paginate_queryset(rows)
        return self.get_paginated_response(serializer_class(page, many=True, context={"view": self}).data)

    @sensitive_variables()
    def dispatch(self, *args: Any, **kwargs: Any) -> Any:
        response: HttpResponse = super().dispatch(*args, **kwargs)  # type: ignore[assignment]
        add_never_cache_headers(response)  # A site-wide cache does not tell one token from another.
        return response

    def initial(self, request: Request, *args: Any, **kwargs: Any) -> None:
        super().initial(request, *args, **kwargs)
        given = {name: values for name, values in request.query_params.lists() if name not in _PLUMBING}
        if repeated := [name for name, values in given.items() if len(values) > 1]:
            raise exceptions.ValidationError({repeated[0]: ["Give this once."]})
        serializer_class = self.list_query if self.action == "list" else self.query_serializer
        self.query = _validated(serializer_class, {name: values[0] for name, values in given.items()})
        self.query.pop("page_size", None)
        if "Transfer-Encoding" in request.headers and not request.META.get("CONTENT_LENGTH"):
            raise LengthRequired  # The framework would take it for an empty body, and miss a `dry_run`.
        if self.body_serializer:
            self.given = _validated(self.body_serializer, request.data)

    def handle_exception(self, exc: Exception) -> Response:
        if isinstance(exc, OperationError):
            exc = exceptions.ParseError(str(exc))
        elif isinstance(exc, ModelValidationError):
            exc = exceptions.ValidationError(serializers.as_serializer_error(exc))
        return super().handle_exception(exc)


def operation[F: Callable[..., Any]](
    required: str,
    *,
    method: str = "post",
    detail: bool = True,
    url_path: str = "",
    query: type[Strict] = Strict,
    takes: type[Strict] | None = None,
    gives: Any,
) -> Callable[[F], F]:
    """Route a method of a view set, under this entry in the table of permissions, and describe it."""

    def decorate(view: F) -> F:
        name = view.__name__.replace("_", "-")
        options: dict[str, Any] = {"required": required, "query_serializer": query, "body_serializer": takes or Strict}
        if not issubclass(query, PageQuery):
            options["pagination_class"] = None
        routed: Any = action([method], detail, url_path or name, **options)(view)  # type: ignore[list-item]
        parameters, description = [] if query is Strict else [query], f"{view.__doc__} {needs(required)}"
        described = describe(request=takes, responses=gives, parameters=parameters, description=description)
        return described(routed)  # type: ignore[no-any-return]

    return decorate


def _validated(serializer_class: type[Strict], data: Any) -> dict[str, Any]:
    serializer = serializer_class(data=data)
    serializer.is_valid(raise_exception=True)
    return dict(serializer.validated_data)
