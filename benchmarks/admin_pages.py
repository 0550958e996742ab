"""Every page of the admin, in the middle of an incident, on an inbox with a long history."""

import json
import statistics
import time

from django.contrib.auth import get_user_model
from django.test import Client

from benchmarks import endpoint_pages
from benchmarks.seeding import GROUP, seed
from webhook_inbox.models import InboxEvent, Replay, WebhookEndpoint
from webhook_inbox.operations import replay

ADMIN = "/admin/webhook_inbox/"


def run(events: int = 1_000_000, endpoints: int = 5000) -> list[tuple[str, float]]:
    """Seed the empty PostgreSQL database in use, and return the median milliseconds of each page."""
    # All in one day, so that every event is in the charts.
    seed(events, endpoints, failed=events // 25, waiting=events // 100, days=1)
    # The other pages go first, since they add the rejections that the overview sums up.
    return [*endpoint_pages.run(), *measure()]


def measure(repeats: int = 5) -> list[tuple[str, float]]:
    client = Client()
    client.force_login(get_user_model().objects.get_or_create(username="bench", is_staff=True, is_superuser=True)[0])
    return [
        (name, statistics.median(_milliseconds(client, ADMIN + url) for _ in range(repeats)))
        for name, url in _pages().items()
    ]


def _pages() -> dict[str, str]:
    failed = InboxEvent.objects.filter(status="failed")
    event = InboxEvent.objects.filter(status="processed").latest("pk")
    under_way = Replay.objects.last() or replay(failed, rate=1, limit=failed.count() // 2)
    busy, quiet = WebhookEndpoint.objects.order_by("pk")[:2]
    huge = quiet.ingest(json.dumps({"event_id": "huge", "rows": ["x" * 1000] * 20_000}).encode())
    lists = {
        "events": "",
        "the oldest events": "before=100",
        "events of a busy endpoint": f"endpoint={busy}",
        "events of a quiet endpoint": f"endpoint={quiet}",
        "failed events": "status=failed",
        "events of a failure group": f"group={GROUP}",
        "events of a replay": f"replay={under_way.pk}",
        "events of a common type": "type=invoice.*",
        "events of an unknown type": "type=unheard.of",
        "events of an unknown pattern": "type=unheard.*",
        "events of the last hour": "since=1h",
        "events until yesterday": "until=20h",
        "search by event id": f"q={event.event_id}",
        "search by object id": f"q={event.object_id}",
        "search by account": f"q={event.account}",
        "search by request id": f"q={event.request_id}",
    }
    return {
        "index": "",
        "overview": "overview/",
        "overview, a late page": "overview/?page=150",
        "failures": "failure/",
        "a failure group": f"failure/{GROUP}/",
        **{name: f"inboxevent/?{query}" for name, query in lists.items()},
        "an event": f"inboxevent/{event.pk}/",
        "a failed event": f"inboxevent/{failed.latest('pk').pk}/",
        "an event of 20 MB": f"inboxevent/{huge.pk}/",
        "preview of a group's replay": f"replay/new/?group={GROUP}",
        "preview of replaying everything": "replay/new/?until=0s",
        "preview of forcing an endpoint": f"replay/force/?endpoint={busy}",
        "preview of erasing an endpoint": f"inboxevent/erase/?endpoint={busy}",
        "replays": "replay/",
        "a replay under way": f"replay/{under_way.pk}/",
        "audit records": "auditrecord/",
    }


def _milliseconds(client: Client, url: str) -> float:
    began = time.perf_counter()
    if (status := client.get(url).status_code) != 200:
        raise RuntimeError(f"{url} answered {status}.")
    return (time.perf_counter() - began) * 1000
