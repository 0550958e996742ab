from argparse import ArgumentParser

from webhook_inbox.management.base import Problem, Subcommand
from webhook_inbox.operations.retention import prune
from webhook_inbox.text import some_of


class Prune(Subcommand):
    help = "Remove now what has had its time. Workers also do this by themselves."

    @classmethod
    def add_arguments(cls, parser: ArgumentParser) -> None:
        parser.add_argument("--dry-run", action="store_true", help="Only count.")
        parser.add_argument("--no-input", "--noinput", action="store_true", help="For scripts; prune never asks.")

    def run(self) -> None:
        dry_run = self.options.dry_run
        failed: list[str] = []
        progress = self.console.progress("Found" if dry_run else "Pruned")
        counts = prune(dry_run=dry_run, on_progress=progress, on_fault=failed.append)
        if self.console.wants_json or not counts:
            nothing = "Nothing was pruned." if failed else "Nothing to prune."
            self.console.result({"dry_run": dry_run, "pruned": counts}, nothing)
        else:
            self.console.line("Would prune:" if dry_run else "Pruned:")
            self.console.fields({f"  {name.replace('_', ' ')}": f"{count:,}" for name, count in counts.items()})
        if failed:
            raise Problem(f"Pruning failed on {some_of(set(failed))}. The log has the details.")
