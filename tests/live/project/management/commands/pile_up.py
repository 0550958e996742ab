from django.core.management import BaseCommand

from tests.live.sender import encode
from webhook_inbox.models import InboxEvent, Status
from webhook_inbox.models.declared import sync_endpoint
from webhook_inbox.providers import Event
from webhook_inbox.storage.store import Arrival, store


class Command(BaseCommand):
    help = "Store a backlog of events that take 10 ms each, much faster than requests could."

    def add_arguments(self, parser):
        parser.add_argument("slug")
        parser.add_argument("count", type=int)
        parser.add_argument("--failed", action="store_true", help="leave them as dead letters")

    def handle(self, slug, count, failed, **options):
        body = encode("backlog", seconds=0.01)
        events = [Event(id=f"backlog{number}", type="payment", body=body) for number in range(count)]
        store(sync_endpoint(slug), events, Arrival())
        if failed:
            InboxEvent.objects.update(status=Status.FAILED, ready=False, due=None)
