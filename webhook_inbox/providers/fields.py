"""Places in a request where a value stands. Each can be read and written, so one description also signs."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable
from decimal import Decimal
from typing import Any
from urllib.parse import urlencode

from webhook_inbox.exceptions import Reason, Refusal
from webhook_inbox.providers.request import Request


class Field(ABC):
    """`item` is one event's part of the payload; None means the whole payload."""

    @abstractmethod
    def read(self, request: Request, item: Any = None) -> str:
        """Return the value as text, empty if it is absent."""

    @abstractmethod
    def write(self, request: Request, value: str, item: Any = None) -> None: ...

    def require(self, request: Request) -> str:
        """Return a value that verification cannot do without."""
        if value := self.read(request):
            return value
        raise Refusal(Reason.MISSING_REQUIRED_HEADERS, f"The request lacks {self}.")

    def fill(self, request: Request, value: str, item: Any = None) -> None:
        """Write the value unless there is one."""
        if not self.read(request, item):
            self.write(request, value, item)

    def holding(self, value: str) -> Field:
        """Return this field as if every request had the value in it."""
        return Fixed(value)

    def header_names(self) -> tuple[str, ...]:
        return ()

    def __or__(self, other: Field) -> Field:
        return Either(self, other)


class Header(Field):
    def __init__(self, name: str) -> None:
        self.name = name
        self._key = name.lower()

    def __str__(self) -> str:
        return f"the header {self.name}"

    def read(self, request: Request, item: Any = None) -> str:
        return request.headers.get(self._key, "")

    def write(self, request: Request, value: str, item: Any = None) -> None:
        request.headers[self._key] = value

    def header_names(self) -> tuple[str, ...]:
        return (self._key,)


class Part(Header):
    """One key of a header such as `t=1,v1=a,v1=b`. The values of a repeated key are joined by commas."""

    def __init__(self, header: str, key: str, separator: str = ",") -> None:
        super().__init__(header)
        self._prefix = f"{key}="
        self._separator = separator
        mark = re.escape(separator.strip())
        self._find_values = re.compile(rf"(?:^|{mark})\s*+{re.escape(key)}=((?:\s*+[^{mark}\s])*+)").findall

    def read(self, request: Request, item: Any = None) -> str:
        return ",".join(self._find_values(request.headers.get(self._key, "")))

    def write(self, request: Request, value: str, item: Any = None) -> None:
        super().write(request, self._separator.join(filter(None, [super().read(request), self._prefix + value])))

    def require(self, request: Request) -> str:
        if value := self.read(request):
            return value
        if super().read(request):
            raise Refusal(Reason.INVALID_SIGNATURE_FORMAT, f"The header {self.name} has no {self._prefix} part.")
        return super().require(request)


class Query(Field):
    def __init__(self, name: str) -> None:
        self.name = name

    def __str__(self) -> str:
        return f"the query parameter {self.name}"

    def read(self, request: Request, item: Any = None) -> str:
        return request.query.get(self.name, "")

    def write(self, request: Request, value: str, item: Any = None) -> None:
        request.url += ("&" if "?" in request.url else "?") + urlencode({self.name: value})


class Body(Field):
    """A dotted path into the payload, such as `data.object.id` or `items.0.id`."""

    def __init__(self, path: str) -> None:
        self.path = path
        self._keys = path.split(".")

    def __str__(self) -> str:
        return f"the body field {self.path}"

    def find(self, item: Any) -> Any:
        """Return the value as parsed, whatever its type."""
        return _descend(item, self._keys)

    def read(self, request: Request, item: Any = None) -> str:
        return as_text(_descend(request.payload if item is None else item, self._keys))

    def write(self, request: Request, value: str, item: Any = None) -> None:
        self.put(request.payload if item is None else item, value)
        request.set_payload(request.payload)

    def put(self, item: Any, value: Any) -> None:
        for key in self._keys[:-1]:
            item = item[int(key)] if isinstance(item, list) else item.setdefault(key, {})
        item[self._keys[-1]] = value

    def remove(self, item: Any) -> bool:
        parent = _descend(item, self._keys[:-1])
        return isinstance(parent, dict) and parent.pop(self._keys[-1], None) is not None


class Computed(Field):
    """A value that has no place of its own in a request, and so is never written."""

    def write(self, request: Request, value: str, item: Any = None) -> None:
        pass

    def holding(self, value: str) -> Field:
        return self


class Fixed(Computed):
    """A value that is the same for every event."""

    def __init__(self, value: str) -> None:
        self.value = value

    def read(self, request: Request, item: Any = None) -> str:
        return self.value


class Derived(Computed):
    """A value that a function finds in the event, where no fixed path leads to it."""

    def __init__(self, find: Callable[[Any], Any]) -> None:
        self.find = find

    def read(self, request: Request, item: Any = None) -> str:
        return as_text(self.find(request.payload if item is None else item))


class Slice(Computed):
    """What the first group of a pattern finds in another field, such as the kind in a type."""

    def __init__(self, whole: Field, pattern: str) -> None:
        self.whole, self.pattern = whole, re.compile(pattern)

    def read(self, request: Request, item: Any = None) -> str:
        found = self.pattern.match(self.whole.read(request, item))
        return found[1] if found else ""


class Either(Field):
    """`first | second`: the first that has a value. Writing goes to the first."""

    def __init__(self, first: Field, second: Field) -> None:
        self.first, self.second = first, second

    def __str__(self) -> str:
        return f"{self.first} or {self.second}"

    def read(self, request: Request, item: Any = None) -> str:
        return self.first.read(request, item) or self.second.read(request, item)

    def write(self, request: Request, value: str, item: Any = None) -> None:
        self.first.write(request, value, item)

    def header_names(self) -> tuple[str, ...]:
        return self.first.header_names() + self.second.header_names()


class Joined(Field):
    """Two values joined by a dot, as in `issues.opened`, or whichever of them is present."""

    def __init__(self, first: Field, second: Field) -> None:
        self.first, self.second = first, second

    def read(self, request: Request, item: Any = None) -> str:
        return ".".join(filter(None, [self.first.read(request, item), self.second.read(request, item)]))

    def write(self, request: Request, value: str, item: Any = None) -> None:
        first, _, second = value.partition(".")
        self.first.write(request, first, item)
        if second:
            self.second.write(request, second, item)

    def fill(self, request: Request, value: str, item: Any = None) -> None:
        if self.second.read(request, item):
            self.first.fill(request, value.partition(".")[0], item)
        else:
            super().fill(request, value, item)


NOWHERE = Fixed("")


class When(Field):
    """One place or another, for a sender whose bodies come in several shapes."""

    def __init__(self, test: Callable[[Request], bool], then: Field, otherwise: Field = NOWHERE) -> None:
        self.test, self.then, self.otherwise = test, then, otherwise

    def __str__(self) -> str:
        return str(self.then)

    def read(self, request: Request, item: Any = None) -> str:
        return (self.then if self.test(request) else self.otherwise).read(request, item)

    def write(self, request: Request, value: str, item: Any = None) -> None:
        (self.then if self.test(request) else self.otherwise).write(request, value, item)

    def holding(self, value: str) -> Field:
        return When(self.test, self.then.holding(value), self.otherwise.holding(value))

    def header_names(self) -> tuple[str, ...]:
        return self.then.header_names() + self.otherwise.header_names()


def id_and_kind(*paths: str) -> tuple[Field, Field]:
    """Return an `object_id` read from the first path that has a value, and an `object_scope` that names that path."""
    places = [Body(path) for path in paths]

    def first(item: Any) -> tuple[str, str]:
        return next(((value, place.path) for place in places if (value := as_text(place.find(item)))), ("", ""))

    return Derived(lambda item: first(item)[0]), Derived(lambda item: first(item)[1])


def as_text(value: Any) -> str:
    """Return a string or a number as text. Anything else is no id, type or time, and gives empty text."""
    if isinstance(value, str):
        return value
    return str(value) if isinstance(value, int | float | Decimal) and not isinstance(value, bool) else ""


def _descend(value: Any, keys: list[str]) -> Any:
    for key in keys:
        if isinstance(value, dict):
            value = value.get(key)
        elif isinstance(value, list) and key.isdecimal() and int(key) < len(value):
            value = value[int(key)]
        else:
            return None
    return value
