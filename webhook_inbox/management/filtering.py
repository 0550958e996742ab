"""The filters as options, and the subcommands that change what they select."""

from argparse import Action, ArgumentParser, Namespace
from typing import Any

from webhook_inbox.management.base import Problem, Subcommand
from webhook_inbox.operations.finding.filters import NOT_GIVEN, Filters

_FILTERS = {
    "endpoint": ("SLUG", "One endpoint."),
    "source": ("NAME", "The endpoints of one source, or outbox."),
    "status": ("STATUS", "One status, or several with commas."),
    "type": ("GLOB", "A type, or a pattern such as 'invoice.*'."),
    "event_id": ("ID", "The sender's id of the event."),
    "object_id": ("ID", "The object that the event is about."),
    "account": ("ID", "The shop, connected account or workspace."),
    "request_id": ("ID", "The request that brought the event."),
    "handler": ("NAME", "The events that a handler listens to."),
    "group": ("GROUP", "A failure group, as `status` shows it."),
    "value": ("VALUE", "A whole value anywhere in the payload."),
    "since": ("TIME", "Received at or after this time: 2h, 2027-01-02 or ISO 8601."),
    "until": ("TIME", "Received before this time."),
}


class _Once(Action):
    """By default argparse keeps only the last, so `--value a --value b` would quietly leave `a` unerased."""

    def __call__(self, parser: ArgumentParser, namespace: Namespace, values: Any, option: str | None = None) -> None:
        if getattr(namespace, self.dest) is not NOT_GIVEN:
            parser.error(f"{option} can be given only once.")
        setattr(namespace, self.dest, values)


def add_filters(parser: ArgumentParser, limit_help: str) -> None:
    group = parser.add_argument_group("filters")
    for name, (metavar, text) in _FILTERS.items():
        group.add_argument(f"--{name.replace('_', '-')}", metavar=metavar, help=text, action=_Once, default=NOT_GIVEN)
    group.add_argument("--limit", metavar="N", type=int, help=limit_help)


def filters_of(options: Namespace) -> Filters:
    return Filters(**{name: getattr(options, name) for name in (*_FILTERS, "limit")})


class Change(Subcommand):
    @classmethod
    def add_arguments(cls, parser: ArgumentParser) -> None:
        add_filters(parser, "At most so many, the oldest first.")
        parser.add_argument("--dry-run", action="store_true", help="Only say what would be done.")
        parser.add_argument("--no-input", "--noinput", dest="interactive", action="store_false", help="Do not ask.")

    def confirm(self, question: str) -> None:
        if self.options.interactive and not self.console.confirms(question):
            raise Problem("Nothing was changed.")
