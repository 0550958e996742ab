"""The terminal. All text passes through here, so that a sender's control characters never reach it."""

import json
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import datetime
from itertools import chain, islice
from time import monotonic
from typing import Any

from django.core.management import BaseCommand
from django.core.serializers.json import DjangoJSONEncoder
from django.utils import timezone

from webhook_inbox.exceptions import OperationError
from webhook_inbox.text import printable

_ROWS_MEASURED = 200
_WIDEST_COLUMN = 72
_SECONDS_BETWEEN_PROGRESS = 2
_UNITS = (("d", 86400), ("h", 3600), ("min", 60))


class Console:
    """Results go to standard output, as text or as JSON. Questions and progress go to standard error."""

    def __init__(self, command: BaseCommand, *, wants_json: bool) -> None:
        self.wants_json = wants_json
        self.style = command.style
        self._stdout, self._stderr = command.stdout, command.stderr

    def line(self, text: str = "", style: Callable[[str], str] | None = None) -> None:
        self._stdout.write(printable(text), style)

    def block(self, text: str, indent: str = "  ") -> None:
        for line in text.rstrip("\n").split("\n"):
            self.line(indent + line)

    def heading(self, text: str) -> None:
        self.line()
        self.line(text, self.style.MIGRATE_HEADING)

    def fields(self, values: Mapping[str, object]) -> None:
        """Print each name beside its value, leaving out the empty ones."""
        shown = {name: cell(value) for name, value in values.items() if value not in (None, "")}
        width = max(map(len, shown), default=0)
        for name, value in shown.items():
            self.line(f"{name.ljust(width)}  {value}")

    def table(self, headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
        """Print any number of rows in flat memory: the first ones set the widths."""
        cells = ([cell(value) for value in row] for row in rows)
        first = [[heading.upper() for heading in headings], *islice(cells, _ROWS_MEASURED)]
        widths = [min(max(map(len, column)), _WIDEST_COLUMN) for column in zip(*first, strict=True)]
        for row in chain(first, cells):
            self.line("  ".join(map(str.ljust, row, widths, strict=False)).rstrip())

    def result(self, data: Any, text: str) -> None:
        self.json(data) if self.wants_json else self.line(text)

    def json(self, data: Any) -> None:
        self._stdout.write(as_json(data, indent=2))

    def json_array(self, items: Iterable[str]) -> None:
        """Print items that are JSON already, in flat memory and one to a line."""
        self._stdout.write("[", ending="")
        for index, item in enumerate(items):
            self._stdout.write(f"{',' if index else ''}\n  {item}", ending="")
        self._stdout.write("\n]")

    def note(self, text: str) -> None:
        self._stderr.write(printable(text), str)

    def progress(self, verb: str) -> Callable[[int], None]:
        """Return a function that reports a running count now and then. Quick work prints nothing."""
        last = monotonic()

        def report(count: int) -> None:
            nonlocal last
            if monotonic() - last >= _SECONDS_BETWEEN_PROGRESS:
                last = monotonic()
                self.note(f"{verb} {count:,} so far...")

        return report

    def confirms(self, question: str) -> bool:
        self._stderr.write(f"{printable(question)} [y/N] ", str, ending="")
        self._stderr.flush()
        if not (answer := sys.stdin.readline()):
            raise OperationError("There is nobody to confirm this. Add --no-input to go ahead without asking.")
        return answer.strip().lower() in ("y", "yes")


def cell(value: object) -> str:
    if isinstance(value, datetime):
        return _aware(value).strftime("%Y-%m-%d %H:%M:%S")
    return "-" if value in (None, "") else printable(str(value))


def age(seconds: float | None) -> str:
    if seconds is None:
        return ""
    unit, size = next((entry for entry in _UNITS if seconds >= 2 * entry[1]), ("s", 1))
    return f"{max(seconds, 0) // size:.0f} {unit}"


def _aware(moment: datetime) -> datetime:
    return timezone.localtime(moment) if timezone.is_aware(moment) else timezone.make_aware(moment)


class _Encoder(DjangoJSONEncoder):
    def default(self, o: Any) -> Any:
        return _aware(o).isoformat() if isinstance(o, datetime) else super().default(o)


def as_json(data: Any, indent: int | None = None) -> str:
    return json.dumps(data, cls=_Encoder, indent=indent)
