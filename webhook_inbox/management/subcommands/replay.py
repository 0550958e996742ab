from argparse import ArgumentParser
from dataclasses import asdict

from webhook_inbox.management.filtering import Change, filters_of
from webhook_inbox.operations import replaying
from webhook_inbox.operations.finding.filters import NOT_GIVEN
from webhook_inbox.text import counted

_LEFT_OUT = {
    "without_payload": "pruned or erased",
    "under_way": "waiting or running already",
    "declined": "ignored under the endpoint's options",
}


class Replay(Change):
    help = "Make events due again. Only the handlers that are not done will run."

    @classmethod
    def add_arguments(cls, parser: ArgumentParser) -> None:
        super().add_arguments(parser)
        parser.add_argument("--rate", type=float, metavar="N", help="At most so many events a second.")
        parser.add_argument("--force", action="store_true", help="Run the --handler again even where it is done.")

    def run(self) -> None:
        options, filters = self.options, filters_of(self.options)
        events = filters.events_to_replay()
        handler = None if filters.handler is NOT_GIVEN else filters.handler
        preview = replaying.preview(events, handler=handler, force=options.force, limit=filters.limit)
        count = preview.replayable
        result = {**asdict(preview), "dry_run": options.dry_run, "events": count, "replay": None}
        for name, why in _LEFT_OUT.items():
            if left_out := getattr(preview, name):
                self.console.note(f"Leaving out {counted(left_out, 'event')}: {why}.")
        if options.dry_run or not count:
            self.console.result(result, f"Would replay {counted(count, 'event')}." if count else "Nothing to replay.")
            return
        forcing = f", and repeat the effects of {handler}" if options.force else ""
        self.confirm(f"Replay {counted(count, 'event')}{forcing}?")
        record = replaying.replay(
            events,
            handler=handler,
            force=options.force,
            rate=options.rate,
            limit=filters.limit,
            actor=self.actor,
            description=filters.describe(),
            on_progress=self.console.progress("Replayed"),
        )
        text = f"Replay #{record.pk} has handed {counted(record.total, 'event')} to the workers."
        self.console.result(result | {"events": record.total, "replay": record.pk}, text)
