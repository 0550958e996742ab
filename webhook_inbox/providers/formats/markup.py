"""XML as payloads. Elements may say what they hold, as in `type="array"` or `nil="true"`."""

import re
from collections.abc import Mapping
from typing import Any
from xml.etree.ElementTree import Element, ParseError, tostring

from webhook_inbox.providers.formats import as_dict
from webhook_inbox.providers.formats.budget import Budget

DEEPEST = 100
_MARKS_PER_TAG = 4  # A tag or an attribute costs several times what a value does in JSON.
_INTEGER = re.compile(r"-?[0-9]{1,100}")


def parse_xml(body: bytes, budget: Budget) -> dict[str, Any]:
    """Return `{root name: value}`. A document type is refused, and with it every entity."""
    from defusedxml.ElementTree import fromstring

    budget.spend(_MARKS_PER_TAG * (body.count(b"<") + body.count(b"=")), "marks of XML structure")
    try:
        root = fromstring(body, forbid_dtd=True)
    except (ParseError, LookupError) as error:
        raise ValueError(str(error)) from None
    return {root.tag: _value(root, DEEPEST)}


def dump_xml(name: str, value: Any) -> bytes:
    """Return the document that `parse_xml` reads as `{name: value}`."""
    return tostring(_element(name, value), encoding="unicode").encode()


def _value(element: Element, levels_left: int) -> Any:
    if not levels_left:
        raise ValueError("it is nested too deeply")
    children = [(child.tag, _value(child, levels_left - 1)) for child in element]
    if element.get("type") == "array":
        return [value for _, value in children]
    attributes = [(f"@{name}", value) for name, value in element.items() if name not in ("type", "nil")]
    if children:
        return as_dict(attributes + children)
    return {**dict(attributes), "#text": _scalar(element)} if attributes else _scalar(element)


def _scalar(element: Element) -> Any:
    kind, text = element.get("type"), element.text or ""
    if element.get("nil") == "true":
        return None
    if kind == "integer" and _INTEGER.fullmatch(text):
        return int(text)
    if kind == "boolean" and text in ("true", "false"):
        return text == "true"
    return text


def _element(name: str, value: Any) -> Element:
    element = Element(name)
    match value:
        case Mapping():
            element.extend([_element(key, child) for key, child in value.items()])
        case list():
            element.set("type", "array")
            element.extend([_element("item", child) for child in value])
        case None:
            element.set("nil", "true")
        case int():
            element.set("type", "boolean" if isinstance(value, bool) else "integer")
            element.text = str(value).lower()
        case _:
            element.text = str(value)
    return element
