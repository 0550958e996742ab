"""Telling a value that names something from one that was built out of missing fields."""

from collections import deque
from collections.abc import Mapping, Set, ValuesView
from dataclasses import fields, is_dataclass


def is_blank(value: object) -> bool:
    """Say whether it holds nothing but None and whitespace, at any depth. Zero and False are values."""
    if is_dataclass(value) and fields(value):
        value = [getattr(value, field.name) for field in fields(value)]
    if isinstance(value, Mapping):
        value = value.values()  # Its keys are labels, which the code supplies.
    if isinstance(value, list | tuple | Set | ValuesView | deque):
        return all(map(is_blank, value))
    if isinstance(value, bytes | bytearray):
        return not value.strip()
    return value is None or not str(value).strip()
