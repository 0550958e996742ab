"""Ways in which a handler could get a write past its done mark, or lose one."""

import asyncio
import contextvars
import copy
import gc
import pickle
import threading
import weakref
from contextlib import suppress

import pytest
from asgiref.sync import async_to_sync, sync_to_async
from django.db import connection, transaction
from django.utils import timezone, translation

from tests.processing.helpers import apply, effects, send, send_about, status
from tests.testapp.models import Effect
from webhook_inbox import PermanentError, RetryLater, batch_handler, handler
from webhook_inbox.models import Attempt, InboxEvent
from webhook_inbox.processing.worker import Worker
from webhook_inbox.testing import drain

real_commits = pytest.mark.django_db(transaction=True)


def raw(*statements):
    with connection.cursor() as cursor:
        for statement in statements:
            cursor.execute(statement)


def swallowing(function):
    with suppress(Exception):
        function()


ENDINGS = {
    "COMMIT": (1, lambda: raw("COMMIT")),
    "ROLLBACK": (0, lambda: raw("ROLLBACK")),
    "COMMIT, then BEGIN": (1, lambda: raw("COMMIT", "BEGIN")),
    "the driver's commit": (1, lambda: connection.connection.commit()),
    "the driver's rollback": (0, lambda: connection.connection.rollback()),
    "COMMIT, swallowed": (1, lambda: swallowing(lambda: raw("COMMIT"))),
    "COMMIT AND CHAIN": (1, lambda: raw("COMMIT AND CHAIN" if connection.vendor == "postgresql" else "END")),
    "a script": (0, lambda: raw("ROLLBACK; SELECT 1; BEGIN" if connection.vendor == "postgresql" else "ROLLBACK")),
    "a script that fails": (1, lambda: raw("COMMIT; SELECT 1 / 0" if connection.vendor == "postgresql" else "END")),
}


@real_commits
@pytest.mark.parametrize("then", ["returns", "raises", "writes", "defers"])
@pytest.mark.parametrize("ending", ENDINGS)
def test_a_handler_that_ends_its_transaction_fails_at_once(endpoint, ending, then):
    committed, end = ENDINGS[ending]

    @handler("shop")
    def handle(event):
        apply(event)
        if event.event_id == "rogue":
            end()
            if then == "writes":
                apply(event)
            elif then != "returns":
                raise RuntimeError if then == "raises" else RetryLater

    rogue, _ = send("rogue"), send("next")
    drain(advance=3600, raise_errors=False)

    assert (status(rogue), effects()) == ("failed", ["rogue"] * committed + ["next"])
    assert "raw COMMIT or ROLLBACK" in Attempt.objects.get().error


@real_commits
def test_savepoints_scripts_and_a_label_of_its_own_are_no_ending(endpoint):
    @handler("shop")
    def handle(event):
        with suppress(ValueError), transaction.atomic():
            apply(event, "undone")
            raise ValueError
        if connection.vendor == "postgresql":
            raw("SET LOCAL application_name = 'shop'", "DO $$ BEGIN NULL; BEGIN NULL; END; BEGIN NULL; END; END $$")
        raw("SELECT 'front end and chain'", "SELECT 'COMMIT; BEGIN'")
        apply(event, "kept")

    send("evt")
    drain()
    assert effects() == effects("kept") == ["evt"]


STRAYS = {
    "asyncio.run": lambda event: asyncio.run(Effect.objects.acreate(event_id=event.event_id)),
    "asyncio.to_thread": lambda event: asyncio.to_thread(apply, event),
    "swallowed": lambda event: swallowing(lambda: asyncio.run(Effect.objects.all().aupdate(handler="stray"))),
}


@real_commits
@pytest.mark.filterwarnings("ignore::ResourceWarning")
@pytest.mark.parametrize("stray", STRAYS)
def test_a_write_on_another_connection_is_refused(endpoint, stray, close_other_threads):
    handler("shop", name="strays", max_attempts=3)(STRAYS[stray])
    event = send()
    drain(advance=3600, raise_errors=False)

    assert (status(event), effects()) == ("failed", [])
    assert "another connection" in Attempt.objects.get(is_open=True).error


@real_commits
def test_other_connections_may_read_and_may_write_for_a_handler_without_a_transaction(endpoint, close_other_threads):
    counts = []
    handler("shop", name="writes", atomic=False)(STRAYS["asyncio.run"])
    handler("shop", name="reads")(lambda event: counts.append(asyncio.run(Effect.objects.acount())))
    handler("shop", name="joins")(lambda event: async_to_sync(Effect(event_id="joined").asave)())
    send("evt")
    drain()
    assert (effects(), counts) == (["evt", "joined"], [1])


@pytest.fixture
def close_other_threads():
    yield
    asyncio.run(sync_to_async(lambda: connection.close())())
    gc.collect()


@pytest.mark.parametrize("fails", [True, False])
def test_a_half_read_iterator_does_not_reach_the_next_event(shop, fails):
    Effect.objects.bulk_create(Effect(event_id="old") for _ in range(5))
    kept = []

    @handler("shop")
    def handle(event):
        if event.event_id == "reader":
            kept.append(Effect.objects.iterator(chunk_size=2))
            next(kept[0])
            assert not fails
        else:
            apply(event, "next")
            kept.clear()
            apply(event, "next")

    send("reader"), send("next")
    drain(raise_errors=False)
    assert (effects("next"), Attempt.objects.count()) == (["next", "next"], fails)


@pytest.mark.parametrize(
    ("delete", "cause"),
    [
        (lambda event: event.delete(), "cannot delete"),
        (lambda event: copy.copy(event).delete(), "cannot delete"),
        (lambda event: InboxEvent.objects.filter(pk=event.pk).delete(), "deleted or rewrote"),
        (lambda event: InboxEvent.objects.all().delete(), "deleted or rewrote"),
    ],
)
@pytest.mark.parametrize("in_lists", [False, True])
def test_a_handler_that_deletes_its_event_fails_and_blocks_nothing(shop, delete, cause, in_lists):
    def handle(events):
        for event in events if in_lists else [events]:
            apply(event)
            if event.event_id == "doomed":
                delete(event)

    (batch_handler if in_lists else handler)("shop", max_attempts=2)(handle)
    doomed, _ = send("doomed"), send("next")
    drain(advance=3600, raise_errors=False)

    assert (status(doomed), effects()) == ("failed", ["next"])
    assert cause in Attempt.objects.get(is_open=True).error


def test_a_handlers_event_can_be_copied_and_pickled(endpoint):
    seen = []

    @handler("shop", parse=dict)
    def handle(event):
        for twin in (copy.copy(event), copy.deepcopy(event), pickle.loads(pickle.dumps(event))):
            seen.append(
                (twin == event, twin.parsed["n"], twin.endpoint.slug, twin.idempotency_key == event.idempotency_key)
            )
            with pytest.raises(TypeError, match="cannot save"):
                twin.save()
        with pytest.raises(RuntimeError, match="pickled"):
            twin.emit("late", {})
        copy.deepcopy(event).emit("in time", {})

    send(n=1)
    drain()
    assert seen == [(True, 1, "shop", True)] * 3
    assert InboxEvent.objects.filter(event_type="in time").exists()


@pytest.mark.parametrize("fails", [True, False])
def test_time_zone_and_language_do_not_leak(endpoint, fails):
    seen = []

    @handler("shop")
    def handle(event):
        seen.append((timezone.get_current_timezone_name(), translation.get_language()))
        timezone.activate("Asia/Tokyo")
        translation.activate("de")
        assert not fails

    send(), send()
    with timezone.override("Europe/Paris"), translation.override("fr"):
        drain(raise_errors=False)
        assert (timezone.get_current_timezone_name(), translation.get_language()) == ("Europe/Paris", "fr")
    assert seen == [("UTC", "en-us")] * 2


def test_a_commit_hook_runs_once_in_a_test_that_captures_hooks_itself(endpoint, django_capture_on_commit_callbacks):
    handler("shop")(lambda event: transaction.on_commit(lambda: apply(event)))
    send("evt")
    with django_capture_on_commit_callbacks(execute=True):
        transaction.on_commit(lambda: Effect.objects.create(event_id="the test's own"))
        drain()
    assert effects() == ["evt", "the test's own"]


@pytest.fixture
def repeatable_read():
    raw("SET default_transaction_isolation = 'repeatable read'")
    yield
    connection.close()


@real_commits
@pytest.mark.parametrize("ordered", [False, True])
@pytest.mark.parametrize("setup", ["atomic=False", pytest.param("repeatable_read", marks=pytest.mark.postgres)])
def test_is_stale_is_refused_where_it_could_not_hold(make_endpoint, request, setup, ordered):
    make_endpoint(ordered=ordered)
    if is_atomic := setup == "repeatable_read":
        request.getfixturevalue(setup)
    stale = []
    handler("shop", atomic=is_atomic)(lambda event: stale.append(event.is_stale))
    send_about("o", 2)
    if ordered:
        drain()
        send_about("o", 1)
        drain()
    else:
        with pytest.raises(PermanentError, match="Make 'shop' ordered"):
            drain()
    assert stale == ([False, True] if ordered else [])


@real_commits
def test_a_list_that_ends_its_transaction_is_not_run_again_in_halves(endpoint):
    batch_handler("shop")(lambda events: ([apply(event) for event in events], raw("COMMIT")))
    events = [send() for _ in range(8)]
    drain(advance=3600, raise_errors=False)
    assert (len(effects()), {status(event) for event in events}) == (8, {"failed"})


@real_commits
@pytest.mark.parametrize("commits", [True, False])
def test_a_handler_that_leaves_autocommit_off_does_not_take_the_worker_along(endpoint, commits):
    @handler("shop", atomic=False)
    def handle(event):
        if event.event_id == "manual":
            transaction.set_autocommit(False)
        apply(event)
        if event.event_id == "manual" and commits:
            transaction.commit()

    manual, later = send("manual"), send("later")
    drain(raise_errors=False)
    assert transaction.get_autocommit()
    assert (status(manual), status(later)) == ("processed" if commits else "retrying", "processed")
    assert effects() == ["manual"] * commits + ["later"]


@pytest.mark.parametrize("atomic", [True, False])
def test_a_failed_runs_iterator_is_not_left_to_the_garbage_collector(shop, atomic, request):
    Effect.objects.bulk_create(Effect(event_id="old") for _ in range(3))
    iterators = []

    @handler("shop", atomic=atomic)
    def handle(event):
        rows = Effect.objects.iterator(chunk_size=1)
        iterators.append(weakref.ref(rows))
        for _ in rows:
            raise ValueError

    send()
    request.addfinalizer(gc.enable)
    gc.disable()
    Worker().work()
    assert [each() for each in iterators] == [None]


@pytest.mark.parametrize("atomic", [True, False])
def test_an_error_that_counts_as_false_is_an_error(shop, atomic):
    class NoErrors(Exception):
        def __len__(self):
            return 0

    @handler("shop", atomic=atomic)
    def handle(event):
        raise NoErrors

    event = send()
    with pytest.raises(NoErrors):
        drain()
    assert (status(event), Attempt.objects.count()) == ("retrying", 1)


@real_commits
def test_a_thread_that_outlives_a_failed_run_cannot_write(endpoint):
    go_on, errors, threads = threading.Event(), [], []

    def write_late(event):
        go_on.wait(10)
        try:
            apply(event)
        except Exception as error:
            errors.append(type(error).__name__)
        connection.close()

    @handler("shop")
    def handle(event):
        threads.append(threading.Thread(target=write_late, args=[event], context=contextvars.copy_context()))
        threads[0].start()
        raise ValueError

    send()
    drain(raise_errors=False)
    go_on.set()
    threads[0].join()
    assert (errors, effects()) == (["WriteOutsideTransaction"], [])


def test_is_stale_is_refused_in_another_thread(endpoint):
    handler("shop", name="asks")(lambda event: asyncio.to_thread(lambda: event.is_stale))
    send_about("o", 1)
    with pytest.raises(RuntimeError, match="another thread"):
        drain()


def test_a_commit_hook_may_open_a_durable_block(shop):
    handler("shop")(lambda event: transaction.on_commit(lambda: transaction.atomic(durable=True)(apply)(event)))
    send("evt")
    drain()
    assert effects() == ["evt"]
