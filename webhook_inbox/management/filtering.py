"""The filters as options, and the subcommands that change what they select."""

from argparse import Action, ArgumentParser, Namespace
from typing import Any

from webhook_inbox.management.base import Problem, Subcommand
from webhook_inbox.operations.finding.filters import FILTERS, Filters


class _Once(Action):
    """By default argparse keeps only the last, so `--value a --value b` would quietly leave `a` unerased."""

    def __call__(self, parser: ArgumentParser, namespace: Namespace, values: Any, option: str | None = None) -> None:
        if getattr(namespace, self.dest) is not self.default:
            parser.error(f"{option} can be given only once.")
        setattr(namespace, self.dest, values)


def add_filters(parser: ArgumentParser, note: str | None = None) -> None:
    group = parser.add_argument_group("filters", note)
    for name, entry in FILTERS.items():
        option, kind = f"--{name.replace('_', '-')}", int if entry.is_number else str
        group.add_argument(option, type=kind, help=str(entry.help), action=_Once, default=getattr(Filters, name))


def filters_of(options: Namespace) -> Filters:
    return Filters(**{name: getattr(options, name) for name in FILTERS})


class Change(Subcommand):
    @classmethod
    def add_arguments(cls, parser: ArgumentParser) -> None:
        add_filters(parser, "Give at least one besides --limit.")
        parser.add_argument("--dry-run", action="store_true", help="Only say what would be done.")
        parser.add_argument("--no-input", "--noinput", dest="interactive", action="store_false", help="Do not ask.")

    def confirm(self, question: str) -> None:
        if self.options.interactive and not self.console.confirms(question):
            raise Problem("Nothing was changed.")
