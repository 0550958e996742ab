"""Descriptions for drf-spectacular, which is optional."""

from collections.abc import Callable
from importlib.util import find_spec
from typing import Any

from rest_framework.settings import api_settings

from webhook_inbox.operations.permissions import PERMISSIONS

if _IS_USED := find_spec("drf_spectacular") and api_settings.DEFAULT_SCHEMA_CLASS:
    from drf_spectacular import utils as spectacular


def describe[F: Callable[..., Any]](**schema: Any) -> Callable[[F], F]:
    """Take the arguments of `extend_schema`."""
    return spectacular.extend_schema(**schema) if _IS_USED else lambda view: view


def describe_actions(view_set: type, descriptions: dict[str, str]) -> None:
    if _IS_USED:
        actions = {name: describe(description=text) for name, text in descriptions.items()}
        spectacular.extend_schema_view(**actions)(view_set)


def needs(operation: str) -> str:
    return f"Needs the permission {' and '.join(PERMISSIONS[operation])}."
