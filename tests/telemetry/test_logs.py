import json
import logging

import django
import pytest
from django.db import OperationalError, transaction
from django.utils.log import AdminEmailHandler

from tests.conftest import SECRET
from tests.live.sender import sign
from tests.processing.helpers import send
from tests.testapp.models import Effect
from webhook_inbox import batch_handler, handler
from webhook_inbox.providers.builtin.generic import Generic
from webhook_inbox.storage import store
from webhook_inbox.testing import drain

CARD, TOKEN = "card-4242-4242", "token-in-the-query"
BODY = json.dumps({"event_id": "evt_1", "event_type": "order.paid", "card": CARD}).encode()


@pytest.fixture
def told(settings, caplog, mailoutbox):
    """Return a function that gives all that was logged or mailed, with every logger mailing its errors as HTML."""
    if django.VERSION >= (6, 1):
        settings.MAILERS = {"default": {"BACKEND": "django.core.mail.backends.locmem.EmailBackend"}}
    settings.ADMINS = ["admin@example.com"] if django.VERSION >= (6, 0) else [("Admin", "admin@example.com")]
    mailer = AdminEmailHandler(include_html=True)
    mailer.setLevel(logging.WARNING)
    caplog.set_level(logging.DEBUG)
    logging.root.addHandler(mailer)

    def everything():
        mails = [part for mail in mailoutbox for part in (mail.subject, mail.body, *(a[0] for a in mail.alternatives))]
        return "\n".join([caplog.text, *(repr(vars(record)) for record in caplog.records), *mails])

    yield everything
    logging.root.removeHandler(mailer)


def deliver(client, headers, body=BODY):
    return client.post(f"/webhooks/shop/?token={TOKEN}", body, "application/json", headers=headers)


def signed(body=BODY, secret=SECRET):
    return {name: value for name, value in sign(body, secret).items() if name != "Content-Type"}


def records(caplog, name):
    return [record for record in caplog.records if record.name == f"webhook_inbox.{name}"]


def test_a_request_gets_one_record_with_its_facts(client, endpoint, caplog):
    caplog.set_level(logging.INFO)
    response = deliver(client, signed())

    (record,) = records(caplog, "requests")
    expected = {
        "request_id": response["X-Request-Id"],
        "source": "shop",
        "event_id": "evt_1",
        "signature_valid": True,
        "matched_secret": endpoint.secrets.get().label,
        "http_status": 202,
        "outcome": "accepted",
    }
    assert vars(record).items() >= expected.items()
    assert {"timestamp_skew_seconds", "ingress_latency_ms", "enqueue_result"} <= vars(record).keys()


def test_each_event_of_a_batch_gets_a_record_and_stays_on_its_line(endpoint, caplog):
    batch_handler("shop", name="ledger")(lambda events: None)
    send("first"), send("second\n\x1b[2Jforged")
    caplog.set_level(logging.INFO)
    drain()

    assert [record.getMessage().strip() for record in records(caplog, "handlers")] == [
        "ledger: done on attempt 1 event=first",
        r"ledger: done on attempt 1 event=second\n\x1b[2Jforged",
    ]


def quoting(*arguments):
    raise ValueError(f"cannot read {CARD} under {SECRET}")


def unreachable(*arguments):
    raise OperationalError(f"connection lost\nDETAIL: {CARD}")


@pytest.mark.parametrize(
    ("fault", "secret", "status"),
    [
        (None, SECRET, 202),
        (None, "another-secret", 401),
        ((Generic, "verify", quoting), SECRET, 503),
        ((Generic, "split", quoting), SECRET, 400),
        ((store, "store", unreachable), SECRET, 503),
    ],
    ids=["stored", "forged", "verify raises", "split raises", "database down"],
)
def test_nothing_told_of_a_request_holds_a_credential_or_the_payload(
    client, endpoint, told, mailoutbox, monkeypatch, fault, secret, status
):
    if fault:
        monkeypatch.setattr(*fault)
    headers = signed(secret=secret)

    assert deliver(client, headers | {"Cookie": f"cart={TOKEN}", "X-Shop-Hmac": TOKEN}).status_code == status

    assert bool(mailoutbox) == (status != 202)
    assert "shop" in told()
    private = [SECRET, CARD, TOKEN, headers["X-Webhook-Signature"][3:], signed()["X-Webhook-Signature"][3:]]
    assert [each for each in private if each in told()] == []


def reads_a_card(event):
    card = event.payload["card"]
    return int(card)


async def reads_it_later(event):
    reads_a_card(event)


def chains(event):
    try:
        reads_a_card(event)
    except ValueError as error:
        raise RuntimeError(event.payload) from error


def breaks_a_query(event):
    Effect.objects.filter(pk=event.payload["card"]).delete()


def fails_after_the_commit(event):
    transaction.on_commit(lambda: reads_a_card(event))


@pytest.mark.parametrize(
    ("function", "options"),
    [
        *[(each, {}) for each in (reads_a_card, reads_it_later, chains, breaks_a_query, fails_after_the_commit)],
        (print, {"parse": lambda payload: int(payload["card"])}),
    ],
)
def test_a_failed_handler_is_mailed_with_its_place_but_not_the_payload(endpoint, told, mailoutbox, function, options):
    handler("shop", name="charge", max_attempts=2, **options)(function)
    send(card=CARD)
    drain(advance=10**6, raise_errors=False)

    assert "test_logs.py" in mailoutbox[-1].body
    assert "ValueError" in told()
    assert "***-***-***" in mailoutbox[-1].body
    assert CARD not in told()
