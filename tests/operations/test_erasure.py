import contextvars
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from asgiref.sync import sync_to_async
from django.apps import apps
from django.db import connection, transaction

from tests.operations.helpers import fail_on, fresh
from tests.processing.helpers import apply, effects, send, send_about, status
from tests.testapp.models import Effect
from webhook_inbox import PermanentError, handler
from webhook_inbox.exceptions import OperationError
from webhook_inbox.models import Attempt, AuditRecord, InboxEvent, Message, Rejection
from webhook_inbox.operations import Filters, erase, replay
from webhook_inbox.operations.erasure import Erasure
from webhook_inbox.operations.health.failures import failure_groups
from webhook_inbox.operations.rejections import start_capture
from webhook_inbox.processing.worker import Worker
from webhook_inbox.storage import store
from webhook_inbox.testing import drain, send_webhook

pytestmark = pytest.mark.usefixtures("endpoint")


def everything_stored():
    rows = [row for model in apps.get_app_config("webhook_inbox").get_models() for row in model.objects.values_list()]
    requests = [request.body for each in Rejection.objects.all() if (request := each.request())]
    return repr([[bytes(cell) if isinstance(cell, memoryview) else cell for cell in row] for row in rows] + requests)


def deliver_all_about(customer):
    send(f"paid_{len(customer)}", customer=customer, data={"id": customer})
    send(f"paid_{len(customer)}", customer=customer, conflicting=True)
    send_webhook("shop", f'{{"customer": "{customer}", broken')
    send_webhook("shop", f'["{customer}"]')


def test_nothing_of_the_value_is_left_and_a_resend_restores_nothing(endpoint):
    fail_on()
    handler("shop", name="emits")(lambda event: event.emit("mail", {"to": f"Dear {event.payload['customer']}"}))
    handler("outbox", "mail", name="emits again")(lambda event: event.emit("print", event.payload))
    deliver_all_about("cus_1")
    start_capture(endpoint)
    send_webhook("shop", {"customer": "cus_1"}, headers={"X-Webhook-Signature": "v1=" + "0" * 64})
    drain(raise_errors=False)
    Message.objects.update(account="cus_1", headers={"x-customer": "cus_1"})

    done = erase(Filters(value="cus_1"), actor="ada")

    assert done == Erasure(events=1, emitted=2, unfinished=1, rejections=4, receipt=done.receipt)
    assert "cus_1" not in everything_stored()
    receipt = AuditRecord.objects.get(pk=done.receipt)
    assert (receipt.actor, receipt.details["events"], receipt.details["rejections"]) == ("ada", 1, 4)
    assert failure_groups() == []

    deliver_all_about("cus_1")
    drain()
    assert "cus_1" not in everything_stored()
    assert replay(InboxEvent.objects.all()).total == 0


def test_a_longer_value_and_another_endpoint_are_left_alone(make_endpoint):
    make_endpoint("other")
    fail_on()
    deliver_all_about("cus_12")
    send(slug="other", customer="cus_1")
    send_webhook("other", '["cus_1"]')
    drain(raise_errors=False)
    before = everything_stored()

    assert erase(Filters(endpoint="shop", value="cus_1"), dry_run=True) == Erasure()
    erase(Filters(endpoint="shop", value="cus_1"))

    AuditRecord.objects.filter(action="erase").delete()
    assert everything_stored() == before


def test_a_dry_run_counts_the_same_and_changes_nothing():
    handler("shop", name="emits")(lambda event: [event.emit("mail", payload) for payload in (event.payload, {})])
    deliver_all_about("cus_1")
    drain()
    before = everything_stored()

    planned = erase(Filters(value="cus_1"), dry_run=True)

    assert everything_stored() == before
    done = erase(Filters(value="cus_1"))
    assert (
        (planned.events + planned.emitted, planned.rejections)
        == (done.events + done.emitted, done.rejections)
        == (3, 3)
    )


def test_a_queryset_takes_the_rejections_of_its_event_ids_only():
    deliver_all_about("cus_1")

    assert erase(InboxEvent.objects.all()[:1]).rejections == 1
    assert Rejection.objects.get(resolution="erased").reason == "conflicting_duplicate"


def test_erasing_an_endpoint_takes_its_kept_requests_unless_narrowed_to_some_events():
    send_webhook("shop", "broken")

    assert erase(Filters(endpoint="shop", status="failed")).rejections == 0
    assert erase(Filters(endpoint="shop")).rejections == 1


def test_unfinished_events_end_as_ignored_and_never_run():
    fail_on("retry", error=ValueError)
    handler("shop", "later", name="applies")(apply)
    retrying = send(event_type="retry")
    drain(raise_errors=False)
    waiting = send(event_type="later")

    assert erase(InboxEvent.objects.all()).unfinished == 2

    drain(advance=86400)
    assert (status(retrying), status(waiting), effects()) == ("ignored", "ignored", [])
    assert fresh(waiting).payload is None


def test_erasing_a_retrying_event_lets_its_successor_go(endpoint):
    endpoint.ordered = True
    endpoint.save()

    @handler("shop", name="applies")
    def applies(event):
        apply(event) if event.event_id == "second" else 1 / 0

    send_about("order", 1, "first")
    send_about("order", 2, "second")
    drain(raise_errors=False)
    erase(Filters(event_id="first"))
    drain()

    assert effects() == ["second"]


def test_an_erasure_needs_a_filter_and_a_limit_moves_on():
    events = [send(), send(), send()]
    with pytest.raises(OperationError, match="needs a filter"):
        erase(Filters(limit=1))

    for _ in range(2):
        erase(Filters(endpoint="shop", limit=1))

    assert [fresh(event).cleared for event in events] == ["erased", "erased", ""]


def test_a_handler_can_erase_its_own_event_and_later_errors_quote_nothing():
    @handler("shop", "redact", name="redacts")
    def redacts(event):
        erase(Filters(value=event.payload["customer"]))

    fail_on("redact")
    order = send(customer="cus_1")
    drain()
    request = send(event_type="redact", customer="cus_1")
    drain(raise_errors=False)

    assert (fresh(order).cleared, fresh(request).cleared, fresh(request).done) == (
        "erased",
        "erased",
        {"redacts": "done"},
    )
    assert "cus_1" not in everything_stored()


def test_an_event_that_a_worker_has_loaded_has_no_effect_once_erased():
    handler("shop", "redact", name="redacts")(lambda event: erase(Filters(value="cus_1")))

    @handler("shop", "order.paid", name="copies")
    def copies(event):
        Effect.objects.create(event_id=event.payload["customer"])
        event.emit("copy", event.payload)

    send(event_type="redact")
    erased, other = send(customer="cus_1"), send(customer="cus_2")
    drain()

    assert (fresh(erased).status, fresh(other).status) == ("ignored", "processed")
    assert list(Effect.objects.values_list("event_id", flat=True)) == ["cus_2"]
    assert "cus_1" not in everything_stored()


def test_a_refreshed_event_forgets_its_erased_payload():
    event = send(customer="cus_1")
    assert event.payload["customer"] == "cus_1"
    erase(InboxEvent.objects.all())
    event.refresh_from_db()
    assert event.payload is None


def test_an_erasure_rolls_back_with_its_handler():
    @handler("shop", name="redacts")
    def redacts(event):
        erase(Filters(value="cus_1"))
        raise ValueError

    event = send(customer="cus_1")
    drain(raise_errors=False)

    assert (fresh(event).payload["customer"], AuditRecord.objects.filter(action="erase").count()) == ("cus_1", 0)


@pytest.mark.postgres
@pytest.mark.django_db(transaction=True)
def test_two_handlers_that_erase_each_others_event_do_not_deadlock(make_endpoint):
    both_running = threading.Barrier(2, timeout=10)

    @handler("pair", name="redacts")
    def redacts(event):
        both_running.wait()
        erase(Filters(event_id=event.payload["other"]))
        erase(Filters(event_id=event.event_id))

    def work(queue):
        try:
            Worker([queue]).work()
        finally:
            connection.close()

    for name, other in ("ab", "ba"):
        make_endpoint(name, source="pair", queue=name)
        send(name, slug=name, other=other)
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(work, "ab"))

    # Whichever erases second finds its own event erased, and is rolled back.
    outcomes = sorted(InboxEvent.objects.values_list("status", "cleared"))
    assert outcomes == [("ignored", "erased"), ("processed", "erased")]
    assert not Attempt.objects.exists()


@pytest.mark.parametrize("customer", [None, "", "  ", [], {}])
def test_a_missing_customer_id_erases_nothing_of_the_shop(make_endpoint, customer):
    make_endpoint("shopify", "shopify")

    @handler("shopify", "customers/redact", name="redacts")
    def redact_customer(event):
        erase(Filters(account=event.account, value=event.payload["customer"]["id"]))

    shop = {"X-Shopify-Shop-Domain": "ours.myshopify.com"}
    send_webhook("shopify", {"customer": {"id": customer}}, event_type="customers/redact", headers=shop)
    send_webhook("shopify", {"id": 1}, event_type="orders/create", headers=shop)
    drain(raise_errors=False)

    assert list(InboxEvent.objects.values_list("cleared", flat=True)) == ["", ""]
    assert "The filter value is given, but empty" in Attempt.objects.get().error


def elsewhere(function):
    """Call it in another thread, and so on another connection."""
    try:
        return function()
    finally:
        connection.close()


def erase_as_staff():
    """Erase the order from outside the handler that is running."""
    return contextvars.Context().run(erase, Filters(type="order.paid"))


@pytest.mark.parametrize("atomic", [True, False])
@pytest.mark.parametrize("source", ["shop", "outbox"])
def test_an_emit_after_someone_elses_erasure_leaves_nothing(source, atomic):
    if source == "outbox":
        handler("shop", name="passes on")(lambda event: event.emit("passed", event.payload))

    @handler(source, "order.paid", "passed", name="copies", atomic=atomic)
    def copies(event):
        erase_as_staff()
        event.emit("copy", event.payload)
        emitted.extend(InboxEvent.objects.filter(event_type="copy"))
        raise PermanentError

    emitted = []
    send(customer="cus_1")
    drain(raise_errors=False)

    assert emitted == []
    if not atomic:  # Otherwise the erasure, which shares the test's connection, is rolled back with the run.
        assert "cus_1" not in everything_stored()


def test_an_emit_from_a_commit_hook_after_an_erasure_leaves_nothing():
    @handler("shop", name="copies later")
    def copies(event):
        transaction.on_commit(erase_as_staff)
        transaction.on_commit(lambda: event.emit("copy", event.payload))

    event = send(customer="cus_1")
    drain()

    assert status(event) == "processed"
    assert "cus_1" not in everything_stored()


@pytest.mark.parametrize("atomic", [True, False])
def test_a_handler_that_erases_its_event_goes_last_and_only_its_own_emit_stays(atomic):
    @handler("shop", name="redacts", atomic=atomic)
    def redacts(event):
        event.emit("before", event.payload)
        erase(Filters(value="cus_1"))
        event.emit("after", {"redacted": True})

    handler("shop", name="copies", atomic=atomic)(lambda event: event.emit("copy", event.payload))
    handler("outbox", name="hears")(lambda event: heard.append(event.event_type))
    heard, event = [], send(customer="cus_1")
    drain()

    assert (heard, fresh(event).done) == (["after"], {"redacts": "done", "copies": "done"})
    assert "cus_1" not in everything_stored()


@pytest.mark.parametrize("atomic", [True, False])
def test_no_handler_starts_on_an_erased_payload_and_none_is_dropped(atomic):
    starts = []
    handler("shop", name="redacts", atomic=atomic)(lambda event: erase(Filters(value="cus_1")))

    @handler("shop", name="sibling")
    def sibling(event):
        starts.append(fresh(event).cleared)
        assert len(starts) > 1

    event = send(customer="cus_1")
    drain(advance=3600, raise_errors=False)

    assert (starts, status(event), fresh(event).cleared) == ([""], "failed", "erased")
    assert Attempt.objects.get(is_open=True).error_type == "EventErased"
    erase(InboxEvent.objects.all())
    assert (status(event), Attempt.objects.filter(is_open=True).count()) == ("ignored", 0)


def test_an_async_handler_may_emit_after_erasing_its_event():
    @handler("shop", name="redacts")
    async def redacts(event):
        await sync_to_async(erase)(Filters(value="cus_1"))
        event.emit("after", {"redacted": True})

    send(customer="cus_1")
    drain()

    assert InboxEvent.objects.get(event_type="after").payload == {"redacted": True}


@pytest.mark.parametrize("atomic", [True, False])
def test_no_handler_begins_on_an_event_that_was_erased_after_it_was_loaded(atomic):
    starts = []
    handler("shop", "redact", name="redacts")(lambda event: erase(Filters(value="cus_1")))
    handler("shop", "order.paid", name="copies", atomic=atomic)(lambda event: starts.append(event.event_id))

    send(event_type="redact")
    erased, _ = send("erased", customer="cus_1"), send("other", customer="cus_2")
    drain()

    assert (status(erased), starts) == ("ignored", ["other"])


@pytest.mark.postgres
@pytest.mark.django_db(transaction=True)
@pytest.mark.parametrize("first", ["emit", "erasure"])
def test_an_emit_and_an_erasure_that_overlap_leave_nothing(first, monkeypatch):
    def wait_until_it_is_blocked_or_done(future):
        with connection.cursor() as cursor:
            while not future.done():
                cursor.execute("SELECT 1 FROM pg_locks WHERE pg_backend_pid() = ANY(pg_blocking_pids(pid))")
                if cursor.fetchone():
                    return

    def store_during_an_erasure(*arguments):
        wait_until_it_is_blocked_or_done(pool.submit(elsewhere, erase_as_staff))
        return real_store(*arguments)

    @handler("shop", name="copies", atomic=False)
    def copies(event):
        if first == "emit":
            monkeypatch.setattr(store, "store", store_during_an_erasure)
            event.emit("copy", event.payload)
            return
        with transaction.atomic():
            erase_as_staff()
            emitting = pool.submit(elsewhere, lambda: event.emit("copy", event.payload))
            wait_until_it_is_blocked_or_done(emitting)
        emitting.result(timeout=10)

    real_store = store.store
    send(customer="cus_1")
    with ThreadPoolExecutor(1) as pool:
        drain()

    assert InboxEvent.objects.filter(event_type="copy").count() == (first == "emit")
    assert "cus_1" not in everything_stored()
