"""The decorators that register handlers, and the registry that matches them to events."""

import inspect
from annotationlib import Format
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import lru_cache
from typing import TYPE_CHECKING, Any, NamedTuple

from asgiref.sync import iscoroutinefunction
from django.core.exceptions import ImproperlyConfigured

from webhook_inbox.conf import config
from webhook_inbox.telemetry import sources
from webhook_inbox.text import digest

if TYPE_CHECKING:
    from webhook_inbox.models import InboxEvent

Parser = Callable[[Any], Any]


@dataclass(frozen=True, eq=False, kw_only=True)
class Handler:
    function: Callable[[Any], Any]
    name: str
    source: str
    patterns: tuple[str, ...]
    is_async: bool
    max_attempts: int | None = None
    timeout: float | None = None
    once_per: Callable[[InboxEvent], object] | None = None
    parse: Parser | Mapping[Any, Parser] | None = None
    atomic: bool = True
    size: int | None = None  # Set for a batch handler.

    @property
    def seconds(self) -> float:
        return self.timeout or config().HANDLER_TIMEOUT


def matches(patterns: Sequence[str], event_type: str) -> bool:
    return not patterns or any(fnmatchcase(event_type, pattern) for pattern in patterns)


class Release(NamedTuple):
    """What one version of the host's code listens to. Code that differs only otherwise is the same release."""

    digest: str
    listeners: list[Any]  # Each handler's name, source and patterns.

    def names(self) -> set[str]:
        return {name for name, _, _ in self.listeners}

    def matching(self, source: str, event_type: str) -> set[str]:
        return {name for name, own, patterns in self.listeners if own == source and matches(patterns, event_type)}


class Registry:
    """Handlers by name, in the order of their registration."""

    def __init__(self) -> None:
        self.handlers: dict[str, Handler] = {}
        self.matching = lru_cache(maxsize=4096)(self._matching)

    def add(self, new: Handler) -> None:
        if new.name in self.handlers:
            raise ImproperlyConfigured(
                f"Two handlers are named {new.name!r}, so they would share their done marks. Give one a name=."
            )
        self.handlers[new.name] = new
        sources.handled.add(new.source)
        self.matching.cache_clear()

    def release(self) -> Release:
        listeners = sorted([each.name, each.source, sorted(each.patterns)] for each in self.handlers.values())
        return Release(digest(listeners)[:32], listeners)

    def _matching(self, source: str, event_type: str) -> tuple[Handler, ...]:
        handlers = self.handlers.values()
        return tuple(each for each in handlers if each.source == source and matches(each.patterns, event_type))


registry = Registry()


def handler[OnEvent: Callable[[InboxEvent], Any]](
    source: str,
    *patterns: str,
    name: str | None = None,
    max_attempts: int | None = None,
    timeout: float | None = None,
    once_per: "Callable[[InboxEvent], object] | None" = None,  # noqa: UP037  # So that inspect.signature works.
    parse: Parser | Mapping[Any, Parser] | None = None,
    atomic: bool = True,
) -> Callable[[OnEvent], OnEvent]:
    """Run the function once on each event of the source whose type matches a pattern, or on all if none is given."""
    options = {"max_attempts": max_attempts, "timeout": timeout, "once_per": once_per, "parse": parse, "atomic": atomic}
    return _registrar(source, patterns, name, options)


def batch_handler[OnEvents: Callable[[list[InboxEvent]], Any]](
    source: str,
    *patterns: str,
    size: int = 500,
    name: str | None = None,
    max_attempts: int | None = None,
    timeout: float | None = None,
) -> Callable[[OnEvents], OnEvents]:
    """Run the function on lists of up to `size` matching events, each list in one transaction."""
    if not _is_positive(size, int):
        raise ImproperlyConfigured("The size of a batch handler must be a whole number, 1 or more.")
    return _registrar(source, patterns, name, {"size": size, "max_attempts": max_attempts, "timeout": timeout})


def _registrar(
    source: str, patterns: tuple[str, ...], name: str | None, options: dict[str, Any]
) -> Callable[[Any], Any]:
    if not (isinstance(source, str) and source and all(isinstance(each, str) and each for each in patterns)):
        raise ImproperlyConfigured('A handler takes a source and then patterns, as in @handler("stripe", "invoice.*").')

    def register(function: Any) -> Any:
        new = Handler(
            function=function,
            name=_dotted_path(function) if name is None else name,
            source=source,
            patterns=patterns,
            is_async=iscoroutinefunction(function) or iscoroutinefunction(type(function).__call__),
            **options,
        )
        for mistake in _mistakes(new, is_named=name is not None):
            raise ImproperlyConfigured(f"The handler {new.name!r} cannot work: {mistake}")
        registry.add(new)
        return function

    return register


def _dotted_path(function: Any) -> str:
    if not hasattr(function, "__qualname__"):
        raise ImproperlyConfigured(f"The handler {function!r} has no name of its own. Give it a name=.")
    return f"{function.__module__}.{function.__qualname__}"


def _mistakes(new: Handler, *, is_named: bool) -> Iterator[str]:
    if not (isinstance(new.name, str) and 0 < len(new.name) <= 255 and new.name.isprintable()) or new.name.isdigit():
        yield "its name must be text of up to 255 characters, and not a number."
    if not _takes_one_argument(new.function):
        yield "it must take one argument, the event or the list of events."
    if inspect.isgeneratorfunction(new.function) or inspect.isasyncgenfunction(new.function):
        yield "it is a generator, so its body would never run."
    if new.max_attempts is not None and not _is_positive(new.max_attempts, int):
        yield "max_attempts must be a whole number, 1 or more."
    if new.timeout is not None and not _is_positive(new.timeout, int | float):
        yield "timeout must be a positive number of seconds."
    if new.once_per is not None:
        if not callable(new.once_per) or iscoroutinefunction(new.once_per):
            yield "once_per must be a plain function of the event."
        if not is_named:
            yield "once_per needs a name=, or moving the function would forget the keys that it has used."
        if not new.atomic:
            yield "once_per needs a transaction, so it cannot go with atomic=False."
    parsers = list(new.parse.values()) if isinstance(new.parse, Mapping) else [new.parse]
    if new.parse is not None and not (parsers and all(map(callable, parsers))):
        yield "parse must be a function, or a dictionary of functions by schema version."


def _is_positive(value: Any, kind: Any) -> bool:
    return isinstance(value, kind) and not isinstance(value, bool) and bool(value > 0)


def _takes_one_argument(function: Any) -> bool:
    try:
        inspect.signature(function, follow_wrapped=False, annotation_format=Format.STRING).bind(None)
    except TypeError:
        return False
    return True
