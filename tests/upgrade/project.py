"""The project that is upgraded. It runs under the release and under today's code, so it keeps to what both have."""

from io import StringIO
from urllib.parse import urlsplit

from django.core.management import call_command

from tests.providers import sender
from webhook_inbox import PermanentError, RetryLater, handler
from webhook_inbox.models import InboxEvent
from webhook_inbox.testing import drain

WRITTEN_AT = 1_790_000_000
SETTINGS = {
    "USE_CELERY": False,
    "URL_FETCHER": "tests.providers.sender.fetch",
    "ENDPOINTS": {"declared": {"provider": "generic", "source": "shop", "secrets": ["a-secret-in-settings"]}},
}
TROUBLES = {"error": RuntimeError, "permanent": PermanentError, "later": lambda: RetryLater(after=600)}


class Handlers:
    """Registers the project's handlers, and notes each run as its handler, its event's id and its idempotency key."""

    def __init__(self, troubles=()):
        self.troubles = dict(troubles)  # A payload's `trouble` names the error that some of the handlers raise.
        self.runs = []
        self.stale = []
        handler("shop", "order.*", name="credit")(self.note("credit"))
        handler("shop", "order.*", name="charge")(self.note("charge", self.stumble))
        handler("shop", "order.shipped", name="mail")(self.note("mail"))
        handler("shop", "invoice.paid", name="grant", once_per=lambda e: e.object_id)(self.note("grant"))
        handler("shop", "invoice.paid", name="thank", once_per=lambda e: (e.account, e.object_id))(self.note("thank"))
        handler("shop", "parcel.packed", name="book", atomic=False)(self.note("book", self.book))
        handler("outbox", "parcel.booked", name="ship")(self.note("ship", self.stumble))
        handler("shop", "plan.changed", name="mirror")(self.note("mirror", self.mirror))
        handler("senders", name="log")(self.note("log"))

    def note(self, name, then=lambda event: None):
        def run(event):
            self.runs.append([name, event.event_id, event.idempotency_key])
            then(event)

        return run

    def stumble(self, event):
        if trouble := self.troubles.get(event.payload.get("trouble")):
            raise trouble()

    def book(self, event):
        event.emit("parcel.booked", event.payload)
        self.stumble(event)

    def mirror(self, event):
        if event.is_stale:
            self.stale.append(event.event_id)


def webhooks(*arguments):
    call_command("webhooks", *arguments, stdout=StringIO(), stderr=StringIO())


def finish():
    """Do what staff would to leave nothing unfinished, and return the status of every event by its row's id."""
    webhooks("resume", "paused")
    webhooks("resume", "--handler=mail")
    webhooks("replay", "--status=failed", "--no-input")
    drain(advance=3600)
    return {str(pk): status for pk, status in InboxEvent.objects.order_by("pk").values_list("pk", "status")}


def post(request):
    """Send a recorded request, byte for byte."""
    return sender.post(sender.vector_request(request), slug_of(request))


def slug_of(request):
    return urlsplit(request["url"]).path.split("/")[2]
