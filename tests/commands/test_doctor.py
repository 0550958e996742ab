import re
import socket
import time
from contextlib import closing
from unittest import mock

import pytest
from celery import Celery
from django.db import OperationalError, connection
from django.db.migrations.recorder import MigrationRecorder

from tests.commands.helpers import webhooks
from tests.operations.helpers import backdate, days_ago
from tests.processing.helpers import apply, send
from webhook_inbox import handler
from webhook_inbox.models import WebhookEndpoint, Worker
from webhook_inbox.operations.doctor import storage, workers


@pytest.fixture(autouse=True)
def _healthy(endpoint):
    handler("shop", name="applies")(apply)
    send()
    webhooks("work", "--drain")


def findings(check):
    result = webhooks("doctor", "--json")
    assert result.code == any(each["level"] == "error" for each in result.json)
    faults = [each for each in result.json if each["level"] != "ok" and each["check"] == check]
    assert all(each["fix"] for each in faults)
    return " ".join(f"{each['level']}: {each['message']}" for each in faults)


def test_a_healthy_site_has_nothing_to_fix():
    lines = webhooks("doctor").out.splitlines()

    # A server for tests may well run without fsync.
    assert {line.split()[0] for line in lines if "durability" not in line and "Fix:" not in line} == {"ok"}
    assert len(lines) >= 13


def test_system_checks_are_among_the_findings(settings):
    settings.WEBHOOK_INBOX = {"ENDPOINT": {}}
    assert "webhook_inbox.E001" in findings("settings")


def test_a_database_that_is_down(monkeypatch):
    monkeypatch.setattr(storage.sql, "now", mock.Mock(side_effect=OperationalError("refused")))
    assert findings("database") == "error: It cannot be used: refused"


def test_a_missing_migration():
    MigrationRecorder(connection).migration_qs.filter(app="webhook_inbox").delete()
    assert findings("migrations").startswith("error")


@pytest.mark.postgres
def test_commits_that_do_not_wait_for_the_disk():
    with connection.cursor() as cursor:
        cursor.execute("SET LOCAL synchronous_commit = off")
    assert "synchronous_commit is off" in findings("durability")


@pytest.mark.postgres
def test_a_snapshot_that_has_been_open_for_long_is_named_without_its_query(monkeypatch):
    monkeypatch.setattr(storage, "MAX_OPEN_SECONDS", 0)
    with closing(connection.copy()) as other, other.cursor() as cursor:
        cursor.execute("SET application_name = 'report'")
        cursor.execute("BEGIN ISOLATION LEVEL REPEATABLE READ")
        cursor.execute("SELECT pg_backend_pid(), 'hunter2'")
        pid, output = cursor.fetchone()[0], webhooks("doctor").out

    assert re.search(rf"pid {pid} \(application 'report'\) .* for \d+ s and", output)
    assert f"pg_terminate_backend({pid})" in output
    assert "hunter2" not in output


def test_a_drifting_clock(monkeypatch):
    monkeypatch.setattr(storage, "time", mock.Mock(time=lambda: time.time() + 600))
    assert "ahead of the database" in findings("clock")


def test_another_database_unless_it_is_a_replica(monkeypatch):
    databases = {"default": {"NAME": "a"}, "ledger": {"NAME": "b"}, "replica": {"TEST": {"MIRROR": "default"}}}
    monkeypatch.setattr(storage, "settings", mock.Mock(DATABASES=databases))

    assert "'ledger'" in findings("databases")
    assert "replica" not in findings("databases")


def test_a_broker_that_answers_refuses_or_is_missing(settings, monkeypatch):
    settings.WEBHOOK_INBOX = {"USE_CELERY": True}

    def with_broker(url):
        monkeypatch.setattr(workers, "current_app", Celery(broker=url, set_as_current=False, fixups=[]))
        return findings("broker")

    assert with_broker("memory://") == ""
    assert "no broker URL" in with_broker(None)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        refused = with_broker(f"redis://:hunter2@127.0.0.1:{deaf.getsockname()[1]}")
    assert "cannot be reached" in refused
    assert "hunter2" not in refused


def test_a_queue_without_a_live_worker(make_endpoint):
    make_endpoint("bulk", queue="bulk")
    assert findings("workers") == ""

    Worker.objects.update(queues=[""])
    assert findings("workers").startswith("error: No worker of the queue 'bulk'")
    Worker.objects.update(expires=0)
    assert "the default queue" in findings("workers")


def test_a_worker_on_other_code():
    Worker.objects.update(handlers=["older"])
    assert "lacks applies and also has older" in findings("releases")


def test_events_without_a_handler_and_a_handler_without_an_endpoint(make_endpoint):
    make_endpoint("billing"), make_endpoint("unused")
    send(slug="billing")
    handler("biling", name="misspelt")(apply)

    assert "No handler listens to the events of billing." in findings("handlers")
    assert "'biling' of the handler misspelt. Did you mean 'billing'?" in findings("handlers")


def test_secrets_that_need_a_fallback_key_or_are_lost(settings):
    settings.SECRET_KEY, settings.SECRET_KEY_FALLBACKS = "new", [settings.SECRET_KEY]
    assert findings("secrets") == "warning: A fallback key is needed for shop."

    settings.SECRET_KEY_FALLBACKS = []
    assert findings("secrets") == "error: No key decrypts what is stored for shop."


def test_endpoints_that_answer_503(endpoint):
    endpoint.secrets.update(expires_at=days_ago(1))
    WebhookEndpoint.objects.create(slug="dropped", provider="generic", settings_fields=["provider"])

    assert "error: There is no current secret for shop," in findings("secrets")
    assert "warning: The settings no longer have dropped," in findings("secrets")


def test_a_quiet_endpoint(endpoint):
    WebhookEndpoint.objects.update(created_at=days_ago(30))
    assert findings("traffic") == ""

    backdate(endpoint.events.get(), 8)
    assert "No event has come to shop" in findings("traffic")


def test_a_rate_limit_in_a_cache_of_one_process():
    WebhookEndpoint.objects.update(rate_limit="10/s")
    assert "do not share" in findings("rate limits")
