"""One test's installation of the live project: its settings, its processes and a view of its database."""

import json
import sqlite3
from collections import Counter
from contextlib import ExitStack, closing

import psycopg
from celery import Celery

from tests.live import sender
from tests.live.project.stage import Stage
from tests.servers import CeleryWorker, Gunicorn, RunServer, Uvicorn, Worker, manage, wait_until
from webhook_inbox.models.event import hash_of_id

EVENTS = "webhook_inbox_inboxevent JOIN webhook_inbox_message ON id = message_id"
ENDPOINT = {"provider": "generic", "source": "shop", "secrets": [sender.SECRET]}
SETTINGS = {
    "ENDPOINTS": {
        "shop": ENDPOINT,
        "busy": ENDPOINT,
        "ordered": {**ENDPOINT, "ordered": True},
        "reports": {**ENDPOINT, "queue": "reports"},
    },
    "SWEEP_INTERVAL": 0.2,
    "RETRY_DELAY": 0.1,
    "MAX_RETRY_DELAY": 0.2,
    # Longer than any test, so that no test passes thanks to a rescue that it did not ask for.
    "LEASE_TIMEOUT": 3600,
}
WEB_SERVERS = {
    "gunicorn": lambda env, *options: Gunicorn(env, "django.core.wsgi:get_wsgi_application()", "--threads=8", *options),
    "uvicorn": lambda env, *options: Uvicorn(env, "django.core.asgi:get_asgi_application", "--factory", *options),
    "runserver": RunServer,
}
POOLS = ["prefork", "threads", "solo"]
WORKERS = ["work", *POOLS]


class Deployment(ExitStack):
    def __init__(self, directory, database_url):
        super().__init__()
        self.database_url = database_url
        self.stage = Stage(directory)
        self.supervised = []
        self.web = None
        self.env = {
            "DJANGO_SETTINGS_MODULE": "tests.live.project.settings",
            "DATABASE_URL": database_url,
            "CELERY_BROKER_URL": "",
            "STAGE": str(directory),
        }
        self.configure()

    def configure(self, **settings):
        """Set WEBHOOK_INBOX keys for the processes that start from now on."""
        self.env["WEBHOOK_INBOX"] = json.dumps(SETTINGS | settings)

    def configure_django(self, **settings):
        """Set other Django settings for the processes that start from now on."""
        self.env["MORE_SETTINGS"] = json.dumps(settings)

    def manage(self, *arguments):
        return manage(self.env, *arguments)

    def migrate(self):
        self.manage("migrate", "--run-syncdb")

    def start(self, process):
        self.enter_context(process)
        # pytest shows this when the test has failed.
        self.callback(lambda: print(f"--- {type(process).__name__} {process.pid} ---\n{process.log[-5000:]}"))
        return process

    def start_web(self, server="gunicorn", *options):
        self.web = self.start(WEB_SERVERS[server](self.env, *options))
        return self.web

    def start_worker(self, kind="work", *options, concurrency=1, supervised=False):
        """Start `webhooks work`, or Celery with the pool that `kind` names. A supervised one restarts if it exits."""
        if kind == "work":
            worker = Worker(self.env, *options)
        else:
            worker = CeleryWorker(self.env, "tests.live.project.celery", *options, pool=kind, concurrency=concurrency)
        if supervised:
            self.supervised.append(worker)
        return self.start(worker)

    def send(self, event_id, event_type="payment", *, slug="shop", **payload):
        """Deliver a new event, and insist that it is accepted."""
        answer = sender.post(self.web.port, sender.encode(event_id, event_type, **payload), slug)
        assert answer.status == 202, answer

    def send_many(self, prefix, count, *arguments, **options):
        event_ids = [f"{prefix}{number}" for number in range(count)]
        for event_id in event_ids:
            self.send(event_id, *arguments, **options)
        return event_ids

    def send_task(self, name, *arguments, copies=1, **options):
        with Celery(broker=self.env["CELERY_BROKER_URL"], set_as_current=False, fixups=[]) as host:
            for _ in range(copies):
                host.send_task(name, arguments, **options)

    def query(self, statement):
        if self.database_url.startswith("sqlite"):
            connection = sqlite3.connect(self.database_url.removeprefix("sqlite:///"), timeout=30)
        else:
            connection = psycopg.connect(self.database_url, autocommit=True)
        with closing(connection):
            return connection.execute(statement).fetchall()

    def count(self, rows):
        return self.query(f"SELECT count(*) FROM {rows}")[0][0]

    def statuses(self):
        return dict(self.query(f"SELECT event_id, status FROM {EVENTS}"))

    def status(self, event_id):
        named = f"id_hash = {hash_of_id(event_id)}"
        return self.query(f"SELECT status FROM {EVENTS} WHERE {named}")[0][0]

    def effects(self):
        """Return the event id of each committed effect, in the order they were written."""
        return [event_id for (event_id,) in self.query("SELECT event_id FROM project_effect ORDER BY id")]

    def errors(self):
        """Return the exception of each failed attempt, in order."""
        return [name for (name,) in self.query("SELECT error_type FROM webhook_inbox_attempt ORDER BY id")]

    def listed_workers(self):
        return json.loads(self.manage("webhooks", "status", "--json"))["workers"]

    def unfinished(self):
        return self.count("webhook_inbox_inboxevent WHERE status IN ('received', 'processing', 'retrying')")

    def supervise(self):
        for worker in self.supervised:
            if not worker.running:
                worker.start(wait=False)

    def wait_until(self, condition, what, **options):
        return wait_until(lambda: self.supervise() or condition(), what, **options)

    def wait_for_run(self, event_id, number=1):
        """Return the id of the process in which this run of the event has begun."""
        self.wait_until(lambda: len(self.stage.runs(event_id)) >= number, f"run {number} of {event_id}")
        return self.stage.runs(event_id)[number - 1]

    def wait_for_status(self, event_id, status):
        self.wait_until(lambda: self.status(event_id) == status, f"{event_id} to be {status}")

    def assert_handled_once(self, *event_ids):
        """Wait until no work is left, then check that these events, and no others, had one effect each."""
        self.wait_until(lambda: not self.unfinished(), "every event to finish")
        assert Counter(self.effects()) == Counter(event_ids)
        assert self.statuses().items() >= dict.fromkeys(event_ids, "processed").items()
