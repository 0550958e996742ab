"""Pruning rows to which the host's own tables have foreign keys."""

import itertools
import random

import pytest
from django.apps import apps
from django.db import connection, models
from django.db.models.signals import pre_delete
from django.test.utils import CaptureQueriesContext

from tests.commands.helpers import webhooks
from tests.operations.helpers import backdate, days_ago, fresh
from tests.processing.helpers import send
from webhook_inbox import handler
from webhook_inbox.models import Attempt, InboxEvent, Message, Rejection
from webhook_inbox.operations import deletion
from webhook_inbox.operations.rejections import dismiss
from webhook_inbox.operations.retention import prune
from webhook_inbox.testing import drain, send_webhook

pytestmark = pytest.mark.django_db(transaction=True)

_numbers = itertools.count()


@pytest.fixture
def endpoint(make_endpoint):
    return make_endpoint(keep_keys_days=30)


@pytest.fixture
def host_model(transactional_db):
    """Return a function that makes a model with these fields, and its table, for one test."""
    known, made = dict(apps.all_models["testapp"]), []

    def make(base=models.Model, /, **fields):
        made.append(type(f"Host{next(_numbers)}", (base,), {"__module__": "tests.testapp.models", **fields}))
        with connection.schema_editor() as editor:
            editor.create_model(made[-1])
        return made[-1]

    yield make
    with connection.schema_editor() as editor:
        for model in reversed(made):
            editor.delete_model(model)
    for name in apps.all_models["testapp"].keys() - known.keys():
        del apps.all_models["testapp"][name]
    apps.clear_cache()


def key(on_delete, to=InboxEvent, **options):
    return models.ForeignKey(to, on_delete, null=True, related_name="+", **options)


def expired(count, slug="shop"):
    events = [backdate(send(slug=slug), 40) for _ in range(count)]
    drain()
    return events


def left():
    assert Message.objects.count() == InboxEvent.objects.count()
    return dict(InboxEvent.objects.values_list("pk", "cleared"))


def pruned_as_foretold():
    planned, done = prune(dry_run=True), prune()
    assert planned == done
    return done


def test_rows_follow_their_event_as_each_key_asks(endpoint, host_model):
    event, _ = expired(2)
    recent = send()
    cascading = host_model(event=key(models.CASCADE))
    grandchild = host_model(parent=key(models.CASCADE, cascading))
    single = host_model(event=models.OneToOneField(InboxEvent, models.CASCADE))
    many = host_model(events=models.ManyToManyField(InboxEvent))
    staying = host_model(
        nulled=key(models.SET_NULL),
        reset=key(models.SET_DEFAULT, default=recent.pk),
        dangling=key(models.DO_NOTHING, db_constraint=False),
        message=key(models.SET_NULL, Message),
    )
    grandchild.objects.create(parent=cascading.objects.create(event=event))
    single.objects.create(event=event)
    many.objects.create().events.set([event, recent])
    staying.objects.create(nulled=event, reset=event, dangling=event, message_id=event.pk)

    assert prune(dry_run=True) == {"events": 2}
    with CaptureQueriesContext(connection) as queries:
        assert prune() == {"events": 2}

    assert left() == {recent.pk: ""}
    assert [model.objects.count() for model in (cascading, grandchild, single)] == [0, 0, 0]
    assert list(many.objects.get().events.all()) == [recent]
    assert staying.objects.values_list("nulled", "reset", "dangling", "message").get() == (
        None,
        recent.pk,
        event.pk,
        None,
    )
    assert not [query for query in queries if '"webhook_inbox_message"."body"' in query["sql"]]


@pytest.mark.parametrize("depth", [0, 1])
@pytest.mark.parametrize("on_delete", [models.PROTECT, models.RESTRICT, models.DO_NOTHING])
def test_a_protected_event_loses_only_its_payload_and_holds_up_no_other(endpoint, host_model, on_delete, depth):
    held, _, _ = expired(3)
    target = host_model(event=key(models.CASCADE)).objects.create(event=held) if depth else held
    holder = host_model(target=key(on_delete, type(target))).objects.create(target=target)

    assert pruned_as_foretold() == {"events": 2, "payloads": 1}

    assert (left(), bytes(fresh(held).body), prune()) == ({held.pk: "pruned"}, b"", {})
    holder.delete()
    assert pruned_as_foretold() == {"events": 1}


@pytest.mark.parametrize("on_delete", [models.RESTRICT, models.DO_NOTHING])
def test_a_row_that_goes_with_the_event_does_not_hold_it(endpoint, host_model, on_delete):
    free, held = expired(2)
    host = host_model(owner=key(models.CASCADE), cause=key(on_delete))
    host.objects.create(owner=free, cause=free)
    host.objects.create(owner=None, cause=held)

    assert pruned_as_foretold() == {"events": 1, "payloads": 1}
    assert left() == {held.pk: "pruned"}


def test_a_key_that_only_a_parent_model_has_protects_too(endpoint, host_model):
    held, _ = expired(2)
    parent = host_model()
    row = host_model(parent, event=key(models.CASCADE)).objects.create(event=held)
    host_model(target=key(models.PROTECT, parent)).objects.create(target_id=row.pk)

    assert prune() == {"events": 1, "payloads": 1}
    assert left() == {held.pk: "pruned"}


def test_the_databases_own_on_delete_is_obeyed(endpoint, host_model):
    (event,) = expired(1)
    host = host_model(event=key(models.DO_NOTHING))
    with connection.cursor() as cursor:
        cursor.execute(f"DROP TABLE {host._meta.db_table}")
        cursor.execute(
            f"CREATE TABLE {host._meta.db_table} (id bigint, "
            "event_id bigint REFERENCES webhook_inbox_inboxevent (message_id) ON DELETE CASCADE)"
        )
    host.objects.create(id=1, event=event)

    assert pruned_as_foretold() == {"events": 1}
    assert not host.objects.exists()


def test_protected_events_cost_no_query_each(endpoint, host_model):
    def queries_with(count):
        host.objects.bulk_create(host(event=event) for event in expired(count))
        prune()
        with CaptureQueriesContext(connection) as queries:
            assert prune() == {}
        return len(queries)

    host = host_model(event=key(models.PROTECT))

    assert queries_with(1) == queries_with(20)


@pytest.mark.parametrize("seed", range(3))
def test_a_constraint_that_django_does_not_know_is_found_by_trying(endpoint, host_model, monkeypatch, seed):
    monkeypatch.setattr(deletion, "BATCH", 4)
    chance, events, times = random.Random(seed), expired(20), [days_ago(days) for days in (40, 50, 60)]
    for event in events:  # Many share a time, as the events of one request do.
        InboxEvent.objects.filter(pk=event.pk).update(received_at=chance.choice(times))
    held = chance.sample(events, 9)
    host = host_model(event=key(models.DO_NOTHING))
    host.objects.bulk_create(host(event=event) for event in held)
    del apps.all_models["testapp"][host._meta.model_name]
    apps.clear_cache()

    assert prune() == {"events": 11, "payloads": 9}
    assert left() == dict.fromkeys((event.pk for event in held), "pruned")


def test_an_error_in_the_hosts_code_is_reported_and_stops_nothing_else(endpoint, make_endpoint, host_model, caplog):
    def refuse(**_):
        raise RuntimeError

    make_endpoint("other", keep_keys_days=30)
    held, _ = expired(2)
    expired(1, "other")
    host = host_model(event=key(models.CASCADE))
    host.objects.create(event=held)
    pre_delete.connect(refuse, host)
    try:
        result = webhooks("prune", "--json")
    finally:
        pre_delete.disconnect(refuse, host)

    assert (result.code, result.json["pruned"], left()) == (1, {"events": 2, "payloads": 1}, {held.pk: "pruned"})
    assert "the events of 'shop' (RuntimeError)" in result.err
    assert "Pruning failed on the events of 'shop'" in caplog.text


def test_a_protected_attempt_keeps_its_row_but_not_its_text(make_endpoint, host_model):
    make_endpoint(keep_payloads_days=7)
    outcomes = iter([0, 0, 1])
    handler("shop", name="flaky")(lambda event: 1 / next(outcomes))
    event = backdate(send(), 10)
    drain(advance=600, raise_errors=False)
    held, _ = Attempt.objects.all()
    host_model(attempt=key(models.PROTECT, Attempt)).objects.create(attempt=held)

    assert pruned_as_foretold() == {"payloads": 1}
    assert (fresh(event).payload, Attempt.objects.values_list("pk", "error").get()) == (None, (held.pk, ""))


def test_a_protected_rejection_keeps_its_row_but_not_its_request(endpoint, host_model):
    for body in ("held", "free"):
        send_webhook("shop", body)
        dismiss(Rejection.objects.get(body=body.encode()))
    Rejection.objects.update(received_at=days_ago(31))
    held, free = Rejection.objects.order_by("pk")
    host = host_model(protects=key(models.PROTECT, Rejection), follows=key(models.CASCADE, Rejection))
    host.objects.bulk_create([host(protects=held), host(follows=free), host(follows=free)])

    assert pruned_as_foretold() == {"rejections": 1, "payloads": 1}
    assert (Rejection.objects.values_list("pk", "body").get(), host.objects.count()) == ((held.pk, None), 1)
