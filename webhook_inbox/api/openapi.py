"""Descriptions for drf-spectacular, which is optional."""

from collections.abc import Callable
from importlib.util import find_spec
from typing import Any, TypeVar

from rest_framework.settings import api_settings

from webhook_inbox.operations.permissions import PERMISSIONS

F = TypeVar("F", bound=Callable[..., Any])


def describe(**schema: Any) -> Callable[[F], F]:
    """Take the arguments of `extend_schema`."""
    if not find_spec("drf_spectacular") or not api_settings.DEFAULT_SCHEMA_CLASS:
        return lambda view: view
    from drf_spectacular.utils import extend_schema

    return extend_schema(**schema)


def needs(operation: str) -> str:
    return f"Needs the permission {' and '.join(PERMISSIONS[operation])}."
