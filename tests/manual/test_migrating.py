"""The procedure of "Moving a live view", with the page's own code."""

import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import product
from threading import Event
from types import ModuleType

import pytest
from django.db import connection
from django.http import HttpResponse
from django.test.utils import isolate_apps
from django.urls import path

from tests.manual.pages import example
from tests.processing.helpers import effects
from tests.servers import wait_until
from tests.testapp.models import Effect
from webhook_inbox.models import WebhookEndpoint
from webhook_inbox.processing.registry import registry
from webhook_inbox.testing import drain, send_webhook

PAGE = "docs/migrating.md"


class Site:
    """Runs the old code and the new side by side, as during a deploy."""

    def __init__(self, settings, client):
        self.settings, self.client = settings, client
        self.after_writing = lambda: None
        self.code = {"__name__": "tests.testapp.models", "apply_event": self.apply_event}
        with isolate_apps("tests.testapp"):
            self.deploy("billing/models.py")
        for title in ("billing/ledger.py", "billing/webhooks.py", "urls.py"):
            self.deploy(title)
        self.new_urls = self.urlconf(self.code["urlpatterns"])
        self.old_urls = self.urlconf([path("billing/hook/", self.view)])

    def deploy(self, title):
        exec(example(PAGE, title), self.code)

    def urlconf(self, patterns):
        module = ModuleType("urls")
        module.urlpatterns = patterns
        return module

    def apply_event(self, payload):
        Effect.objects.create(event_id=payload["id"])
        self.after_writing()

    def view(self, request):
        self.code["handle_once"](json.loads(request.body))
        return HttpResponse()

    def to_the_view(self, event_id):
        self.settings.ROOT_URLCONF = self.old_urls
        assert self.client.post("/billing/hook/", {"id": event_id}, "application/json").status_code == 200

    def to_the_inbox(self, event_id):
        self.settings.ROOT_URLCONF = self.new_urls
        response = send_webhook("stripe", {"id": event_id})
        assert (response.status_code, response.wsgi_request.path) == (200, "/billing/hook/")

    def work(self, _event_id=None):
        drain(advance=60)


class Crash(Exception):
    pass


def crash():
    raise Crash


@pytest.fixture
def site(transactional_db, settings, client):
    WebhookEndpoint.objects.create(slug="stripe", provider="stripe")
    site = Site(settings, client)
    with connection.schema_editor() as editor:
        editor.create_model(site.code["HandledEvent"])
    yield site
    with connection.schema_editor() as editor:
        editor.delete_model(site.code["HandledEvent"])


def test_any_sequence_of_deliveries_runs_and_crashes_gives_an_acknowledged_event_one_effect(site):
    def work_now(_event_id):
        drain()

    moves = [(site.to_the_inbox, False), *product([site.to_the_view, work_now], [False, True])]
    acknowledged = set()
    for number, sequence in enumerate(product(moves, repeat=3)):
        for move, crashes in sequence:
            site.after_writing = crash if crashes else lambda: None
            with suppress(Crash):
                move(f"evt_{number}")
                if move is not work_now:
                    acknowledged.add(f"evt_{number}")
        site.after_writing = lambda: None
        site.work()

    assert len(acknowledged) > 90
    assert sorted(effects()) == sorted(acknowledged)


def test_after_the_move_no_resend_or_waiting_event_is_applied_again(site):
    site.to_the_view("old")
    site.to_the_inbox("moved")
    site.work()
    site.to_the_inbox("both")
    site.to_the_view("both")
    site.to_the_inbox("waiting")

    del registry.handlers["billing"]
    site.deploy("billing/webhooks.py, after the move")
    for event_id in ["old", "moved", "both", "waiting", "new"] * 2:
        site.to_the_inbox(event_id)
        site.work()

    assert effects() == ["old", "moved", "both", "waiting", "new"]


@pytest.mark.postgres
@pytest.mark.parametrize("ending", [lambda: None, crash], ids=["commits", "crashes"])
def test_a_handler_that_races_the_old_code_waits_for_its_outcome(site, ending):
    has_written = Event()

    def is_waited_for():
        with connection.cursor() as cursor:
            cursor.execute("SELECT 1 FROM pg_locks WHERE NOT granted AND pg_backend_pid() = ANY(pg_blocking_pids(pid))")
            return cursor.fetchone()

    def hold_the_transaction():
        site.after_writing = lambda: None
        has_written.set()
        wait_until(is_waited_for, "the handler to reach the ledger")
        ending()

    def old_task():
        with suppress(Crash):
            site.code["handle_once"]({"id": "evt"})
        connection.close()

    site.to_the_inbox("evt")
    site.after_writing = hold_the_transaction
    with ThreadPoolExecutor() as pool:
        old = pool.submit(old_task)
        wait_until(has_written.is_set, "the old code to write")
        site.work()
        old.result()

    assert effects() == ["evt"]
