"""The steps of an object's life, which put its events in order where their times cannot."""

import re
from collections.abc import Mapping, Sequence
from fnmatch import translate
from types import EllipsisType
from typing import Any

from webhook_inbox.providers.fields import Field, as_text
from webhook_inbox.providers.request import Request


class Stages:
    """Steps from first to last, as in `Stages("*.created", ..., "*.deleted")`.

    A step is a glob of the event's type, or a tuple of globs that rank alike. `...` stands for every other event, and
    is stage 0, which is also the stage of whatever was stored without one. A step must describe the object itself:
    the deletion of a comment does not end its issue.

    `of` names other fields to match than the type, such as the object's status. The first that matches a step decides.

    Stages only break ties between equal times. With `without_times` they also order the events that have no time,
    which is right only where an id is never used again and an object never returns to an earlier step.
    """

    def __init__(
        self, *steps: str | tuple[str, ...] | EllipsisType, of: Sequence[Field] = (), without_times: bool = False
    ) -> None:
        if steps.count(...) != 1:
            raise ValueError("Stages needs one `...`, to say where all other events stand.")
        self.of = of
        self.without_times = without_times
        self._steps = [
            (stage, re.compile("|".join(map(translate, [step] if isinstance(step, str) else step))))
            for stage, step in enumerate(steps, start=-steps.index(...))
            if step is not ...
        ]

    def read(self, request: Request, item: Any, event_type: str) -> int:
        for text in (field.read(request, item) for field in self.of) if self.of else [event_type]:
            for stage, pattern in self._steps:
                if pattern.match(text):
                    return stage
        return 0


# Comparisons for `Provider.leads_to`. Where either value is missing or unknown, neither is the earlier.


def is_lower(first: Any, second: Any) -> bool:
    """Compare two values of a counter, such as an object's version."""
    return isinstance(first, int) and isinstance(second, int) and first < second


def ranks_lower(ranks: Mapping[str, int], first: Any, second: Any) -> bool:
    """Compare two statuses by their places in a life cycle."""
    return is_lower(ranks.get(as_text(first)), ranks.get(as_text(second)))
