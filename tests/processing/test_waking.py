"""Where wake-ups go and how many, however the host has set up Celery."""

from contextlib import ExitStack

import pytest
from celery import Celery
from kombu import Exchange, Queue

from tests.servers import Redis
from webhook_inbox import tasks
from webhook_inbox.operations.doctor import workers
from webhook_inbox.processing.waking import MAX_QUEUE_LENGTH, TASK_NAME, TIME_LIMIT, Waker

QUEUES = [Queue(name, Exchange("site"), routing_key=name) for name in ("celery", "other", "reports")]


class Host:
    """A Celery app and its waker, which publishes here and now instead of in a thread."""

    def __init__(self, app):
        self.app = app
        self.waker = Waker()

    def wake(self, *queues, force=False):
        self.waker._wanted.update({(queue, force): self.app for queue in queues})
        self.waker._publish_wanted()

    def take(self, url=None):
        """Empty the queues, and return the messages of each that had any."""
        with self.app.connection_for_read(url) as broker:
            bound = [queue(broker.default_channel) for queue in self.app.conf.task_queues]
            taken = {queue.name: list(iter(lambda queue=queue: queue.get(no_ack=True), None)) for queue in bound}
        return {name: messages for name, messages in taken.items() if messages}

    def woken(self, url=None):
        """Return the queue that each message names, by where it came."""
        assert not self.waker.is_failing
        return {name: [each.payload[0][0] for each in messages] for name, messages in self.take(url).items()}


@pytest.fixture
def make_host():
    def make_host(broker="memory://", **conf):
        app = stack.enter_context(Celery(set_as_current=False, fixups=[]))
        app.conf.update({"broker_url": broker, "task_queues": QUEUES, **conf})
        return Host(app)

    with ExitStack() as stack:
        yield make_host


@pytest.fixture
def redis():
    with Redis() as redis:
        yield redis


@pytest.fixture
def spare():
    with Redis() as redis:
        yield redis


@pytest.mark.parametrize(
    ("route", "default"),
    [
        ({"priority": 3}, "celery"),
        ({"queue": "other"}, "other"),
        ({"queue": "other", "exchange": "site", "routing_key": "other"}, "other"),
    ],
)
def test_a_route_moves_the_default_queue_and_no_other(make_host, route, default):
    host = make_host(task_routes={"*": route})

    host.wake("", "reports")

    assert host.woken() == {default: [default], "reports": ["reports"]}


def test_a_topic_exchange_copies_no_wake_up_to_another_queue(make_host):
    topics = Exchange("topics", type="topic")
    host = make_host(task_queues=[Queue("celery", topics, routing_key="task.any"), Queue("audit", topics, "#")])
    with host.app.connection_for_write() as broker:
        for queue in host.app.conf.task_queues:
            queue(broker.default_channel).declare()

    host.wake("")

    assert host.woken() == {"celery": ["celery"]}


def test_a_queue_that_celery_does_not_know_holds_up_no_other(make_host):
    host = make_host(task_create_missing_queues=False)

    host.wake("mistyped", "")

    assert host.woken() == {"celery": ["celery"]}


def test_a_wake_up_has_its_own_time_limits_and_no_expiry(make_host):
    annotations = {"*": {"soft_time_limit": 1, "time_limit": 2, "expires": 3}}
    host = make_host(task_soft_time_limit=60, task_time_limit=300, task_annotations=annotations)
    assert host.app.tasks[tasks.work.name].expires == 3

    host.wake("")

    [message] = host.take()["celery"]
    assert list(message.headers["timelimit"]) == [TIME_LIMIT, TIME_LIMIT]
    assert message.headers["expires"] is None


@pytest.mark.parametrize(
    "conf",
    [{}, {"broker_transport_options": {"global_keyprefix": "site:"}}, {"task_routes": {"*": {"priority": 6}}}],
    ids=["plain", "prefix", "priority"],
)
def test_a_queue_without_a_worker_stops_growing_until_it_is_emptied(make_host, redis, conf):
    host = make_host(redis.url(), **conf)

    for _ in range(3 * MAX_QUEUE_LENGTH):
        host.wake("", "reports")
    assert host.woken() == {name: [name] * MAX_QUEUE_LENGTH for name in ("celery", "reports")}

    host.wake("")
    assert host.woken() == {"celery": ["celery"]}


@pytest.mark.parametrize(("force", "added"), [(False, []), (True, [TASK_NAME])])
def test_only_a_forced_wake_up_joins_a_queue_that_is_full_of_the_hosts_tasks(make_host, redis, force, added):
    host = make_host(redis.url())
    for _ in range(MAX_QUEUE_LENGTH):
        host.app.send_task("export")

    host.wake("", force=force)

    assert [each.headers["task"] for each in host.take()["celery"]] == ["export"] * MAX_QUEUE_LENGTH + added


@pytest.mark.parametrize("fault", [Redis.kill, Redis.freeze])
@pytest.mark.parametrize("join", [";".join, list], ids=["text", "list"])
def test_a_dead_first_broker_is_passed_over(make_host, redis, spare, monkeypatch, settings, join, fault):
    settings.WEBHOOK_INBOX = {"USE_CELERY": True}
    host = make_host(join([redis.url(), spare.url()]))
    monkeypatch.setattr(workers, "current_app", host.app)
    monkeypatch.setattr(workers, "_TIMEOUT", 1)
    fault(redis)

    host.wake("")

    assert host.woken(spare.url()) == {"celery": ["celery"]}
    assert workers.broker() == workers.ok("broker", "It answers.")


def test_a_wake_up_that_met_a_dying_broker_goes_to_the_next(make_host, redis, spare):
    host = make_host(f"{redis.url()};{spare.url()}")
    host.wake("")
    assert host.woken(redis.url()) == {"celery": ["celery"]}
    redis.kill()

    host.wake("reports")
    assert host.waker.is_failing
    host.wake()

    assert host.woken(spare.url()) == {"reports": ["reports"]}


def test_an_outage_of_every_broker_is_logged_once_and_loses_no_wake_up(make_host, redis, spare, caplog):
    host = make_host([redis.url(), spare.url()])
    redis.kill()
    spare.kill()

    host.wake("")
    host.wake("reports")
    spare.start()
    host.wake()

    assert host.woken(spare.url()) == {"celery": ["celery"], "reports": ["reports"]}
    assert caplog.text.count("The broker cannot be reached") == 1
