"""What the subcommands share."""

import getpass
from abc import ABC, abstractmethod
from argparse import ArgumentParser, Namespace
from enum import IntEnum
from typing import Any

from django.core.management import BaseCommand, CommandError

from webhook_inbox.management.console import Console


class Exit(IntEnum):
    PROBLEM = 1  # The command ran, and the answer is no.
    MISTAKE = 2  # It cannot be done as asked. This is also the code of argparse.
    DATABASE = 3


class Problem(CommandError):
    def __init__(self, message: str) -> None:
        super().__init__(message, returncode=Exit.PROBLEM)


class Subcommand(ABC):
    help: str
    reports = True  # Whether it takes --json.

    def __init__(self, command: BaseCommand, options: dict[str, Any]) -> None:
        self.options = Namespace(**options)
        self.console = Console(command, wants_json=options.get("json", False))

    @classmethod  # noqa: B027
    def add_arguments(cls, parser: ArgumentParser) -> None:
        """Declare the subcommand's own arguments, if it has any."""

    @abstractmethod
    def run(self) -> None: ...

    @property
    def actor(self) -> str:
        try:
            return f"{getpass.getuser()} (command line)"
        except KeyError, OSError:  # A container's user may have no name.
            return "command line"
