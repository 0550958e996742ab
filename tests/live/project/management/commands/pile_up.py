from itertools import batched

from django.core.management import BaseCommand

from tests.live.sender import encode
from webhook_inbox.models import InboxEvent, Status
from webhook_inbox.models.declared import sync_endpoint
from webhook_inbox.providers import Event
from webhook_inbox.storage.store import Arrival, store


class Command(BaseCommand):
    help = "Store a backlog of events, much faster than requests could. A payment takes 10 ms."

    def add_arguments(self, parser):
        parser.add_argument("slug")
        parser.add_argument("count", type=int)
        parser.add_argument("--type", default="payment", dest="event_type")
        parser.add_argument("--prefix", default="backlog", help="of the events' ids")
        parser.add_argument("--object", default="", dest="object_id", help="the id of the object that they share")
        parser.add_argument("--failed", action="store_true", help="leave them as dead letters")

    def handle(self, slug, count, event_type, prefix, object_id, failed, **options):
        body = encode("backlog", seconds=0.01)
        events = [Event(id=f"{prefix}{each}", type=event_type, body=body, object_id=object_id) for each in range(count)]
        endpoint = sync_endpoint(slug)
        for batch in batched(events, 5000, strict=False):
            store(endpoint, batch, Arrival())
        if failed:
            InboxEvent.objects.update(status=Status.FAILED, ready=False, due=None)
