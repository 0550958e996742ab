"""A request that was kept as a rejection, when it comes again."""

import uuid

import pytest

from tests.operations.helpers import days_ago
from tests.providers.sender import stored
from tests.receiving.sender import ACCEPTED, DUPLICATE, outcome, post
from webhook_inbox.exceptions import OperationError
from webhook_inbox.models import InboxEvent, Rejection, RejectionCopy
from webhook_inbox.operations import Filters, erase, rejections
from webhook_inbox.operations.retention import prune
from webhook_inbox.storage import duplicates

NO_ID, REFUSED = {"ref": "r1", "total": 5}, (400, "missing_event_id")
ID_HEADERS = ["X-Delivery-Id", "X-Dedupe-Key", "X-Acme-Ref", "X-Idempotency-Token", "X-Line-Retry-Key"]
LIKE_A_PROXYS = ["X-Request-Id", "Request-Id", "X-Trace-Id", "X-Acme-Nonce", "X-Trace-Key"]


def attempt(payload=NO_ID, **headers):
    """Post it with all that a retry and the proxies on its way change."""
    fresh = ("X-Request-Id", "Traceparent", "CF-Ray", "X-Amzn-Trace-Id", "X-Forwarded-For", "X-Attempt", "Date")
    fresh += ("X-Client-Port", "Rndr-Id", "X-Kong-Request-Id", "X-Correlation-Id", "X-Varnish")
    return post(payload, headers={name: uuid.uuid4().hex for name in fresh} | headers)


def configure(endpoint, **options):
    endpoint.options = options
    endpoint.save()


def resolve_all(action):
    return [pk for rejection in Rejection.objects.filter(resolution="").order_by("pk") for pk in action(rejection)]


def test_retries_are_one_rejection_that_each_of_their_request_ids_finds(endpoint, admin_client):
    request_ids = [attempt()["X-Request-Id"] for _ in range(3)]

    (rejection,) = Rejection.objects.all()
    assert rejection.times == 3
    for request_id in request_ids:
        page = admin_client.get("/admin/webhook_inbox/inboxevent/", {"q": request_id})
        assert page.context["rejections"] == [rejection]


@pytest.mark.parametrize("transactional", [False, pytest.param(True, marks=pytest.mark.django_db(transaction=True))])
@pytest.mark.parametrize("options", [{"id_path": "ref"}, {"id_header": "X-Delivery-Id"}, {"dedupe": "body"}])
def test_a_resend_of_an_accepted_request_is_its_duplicate(endpoint, options, transactional):
    header = {"X-Delivery-Id": "D-1"}
    assert outcome(attempt(**header)) == REFUSED
    resolve_all(rejections.accept)
    (event,) = stored()

    before = attempt(**header)
    configure(endpoint, **options)
    after = attempt(b'{ "total": 5, "ref": "r1" }', **header)

    assert outcome(before) == outcome(after) == DUPLICATE
    assert before.json()["event_id"] == event.event_id
    assert (stored(), duplicates.count(event), rejections.unresolved().count()) == ([event], 2, 0)
    assert outcome(attempt({"ref": "r2"}, **header | {"X-Delivery-Id": "D-2"})) == ACCEPTED


def test_once_the_ids_place_is_known_no_other_header_matters(endpoint):
    attempt(**{"X-Unheard-Of": "1"}), attempt(**{"X-Unheard-Of": "2"})
    rejections.accept(Rejection.objects.earliest("pk"))
    configure(endpoint, id_path="ref")

    assert outcome(attempt(**{"X-Unheard-Of": "3"})) == DUPLICATE
    assert resolve_all(rejections.try_again) == []
    assert len(stored()) == 1


@pytest.mark.parametrize("body", [b"not JSON", b"[1]"])
def test_so_is_a_resend_of_an_accepted_body_that_cannot_be_read(endpoint, body):
    attempt(body)
    resolve_all(rejections.accept)

    assert outcome(attempt(body)) == DUPLICATE


def test_it_stays_a_duplicate_for_as_long_as_keys_are_kept(endpoint):
    attempt()
    resolve_all(rejections.accept)
    Rejection.objects.update(received_at=days_ago(100))
    InboxEvent.objects.update(
        received_at=Rejection.objects.get().received_at, status="processed", ready=False, due=None
    )
    configure(endpoint, id_path="ref")

    prune()
    assert outcome(attempt()) == DUPLICATE

    endpoint.keep_keys_days = 99
    endpoint.save()
    prune()
    assert outcome(attempt()) == ACCEPTED


@pytest.mark.parametrize("name", [*ID_HEADERS, *LIKE_A_PROXYS])
def test_equal_bodies_with_their_ids_in_a_header_are_all_recovered(endpoint, name):
    for delivery in ("D-1", "D-2", "D-1", "D-3", "D-2"):
        assert outcome(attempt(**{name: delivery})) == REFUSED
    configure(endpoint, id_header=name)

    resolve_all(rejections.try_again)

    assert [event.event_id for event in stored()] == ["D-1", "D-2", "D-3"]
    assert outcome(attempt(**{name: "D-3"})) == DUPLICATE


@pytest.mark.parametrize("name", [name for name in ID_HEADERS if name != "X-Acme-Ref"])
def test_accepting_one_delivery_does_not_swallow_another_with_its_body(endpoint, name):
    attempt(**{name: "D-1"})
    resolve_all(rejections.accept)

    assert outcome(attempt(**{name: "D-2"})) == REFUSED
    assert len(resolve_all(rejections.accept)) == 1
    configure(endpoint, id_header=name)
    assert [outcome(attempt(**{name: each})) for each in ("D-1", "D-2", "D-3")] == [DUPLICATE, DUPLICATE, ACCEPTED]


def test_a_header_named_like_a_credential_is_kept_only_encrypted(endpoint):
    attempt(**{"X-Dedupe-Key": "perhaps-a-credential"})

    assert "perhaps-a-credential" not in repr(list(Rejection.objects.values()))


@pytest.mark.parametrize("accepted", [False, True])
def test_an_erased_request_does_not_come_back_before_or_after_the_fix(endpoint, accepted):
    attempt()
    if accepted:
        resolve_all(rejections.accept)
    erase(Filters(value="r1"))

    attempt(b'{"total":5,"ref":"r1"}', **{"X-Unheard-Of": "1"})
    configure(endpoint, id_path="ref")

    assert outcome(attempt()) == DUPLICATE
    assert [each.request() for each in Rejection.objects.all()] == [None]
    assert [event.cleared for event in stored()] == ["erased"] * accepted


def test_a_request_that_was_accepted_before_there_were_digests_is_recognised(endpoint):
    attempt(**{"X-Delivery-Id": "D-1"})
    resolve_all(rejections.accept)
    Rejection.objects.update(content_sha256="", headers_sha256="", header_digests=None, event_id="")

    assert outcome(attempt(**{"X-Delivery-Id": "D-1"})) == DUPLICATE
    configure(endpoint, id_header="X-Delivery-Id")
    assert [outcome(attempt(**{"X-Delivery-Id": each})) for each in ("D-1", "D-2")] == [DUPLICATE, ACCEPTED]


def test_where_every_delivery_is_an_event_an_accepted_one_stops_none(endpoint):
    attempt()
    resolve_all(rejections.accept)
    configure(endpoint, dedupe="none")

    assert outcome(attempt()) == ACCEPTED


def test_accepting_a_body_again_is_refused_where_nothing_says_that_it_is_another_delivery(endpoint):
    attempt(**{"X-Acme-Ref": "D-1"}), attempt(**{"X-Acme-Ref": "D-2"})

    with pytest.raises(OperationError, match=r"differs in: .*x-acme-ref"):
        resolve_all(rejections.accept)
    assert len(stored()) == 1

    configure(endpoint, id_header="X-Acme-Ref")
    assert len(resolve_all(rejections.try_again)) == 1


@pytest.mark.parametrize("name", LIKE_A_PROXYS)
def test_an_id_in_a_header_like_a_proxys_is_compared_once_it_is_named(endpoint, name):
    attempt(**{name: "{D-1}"})
    resolve_all(rejections.accept)
    configure(endpoint, id_header=name)

    assert [outcome(attempt(**{name: each})) for each in ("{D-1}", "{D-2}")] == [DUPLICATE, ACCEPTED]


def test_retries_under_an_id_that_is_no_usable_request_id_are_one_event(endpoint):
    for _ in range(3):
        attempt(**{"X-Request-Id": "{A-1}"})
    configure(endpoint, id_header="X-Request-Id")

    resolve_all(rejections.try_again)

    assert [event.event_id for event in stored()] == ["{A-1}"]
    assert set(RejectionCopy.objects.values_list("sealed_headers", flat=True)) == {""}


def test_a_query_that_changes_with_each_attempt_makes_no_new_event(endpoint):
    post(NO_ID, path="/webhooks/shop/?attempt=1&x=1")
    resolve_all(rejections.accept)

    assert outcome(post(NO_ID, path="/webhooks/shop/?attempt=2&x=1")) == DUPLICATE
    configure(endpoint, id_path="ref")
    assert outcome(post(NO_ID, path="/webhooks/shop/?attempt=3&x=2")) == DUPLICATE


def test_erasure_clears_the_copies_and_another_delivery_is_refused_until_the_fix(endpoint):
    attempt(**{"X-Delivery-Id": "D-1"}), attempt(**{"X-Delivery-Id": "D-1"})
    erase(Filters(value="D-1"))

    assert outcome(attempt(**{"X-Delivery-Id": "D-2"})) == REFUSED
    assert list(RejectionCopy.objects.values_list("sealed_headers", flat=True)) == ["", ""]
    configure(endpoint, id_header="X-Delivery-Id")
    assert [outcome(attempt(**{"X-Delivery-Id": each})) for each in ("D-1", "D-2")] == [DUPLICATE, ACCEPTED]


def as_the_first_release_kept_it():
    Rejection.objects.update(content_sha256="", headers_sha256="", header_digests=None)


def test_a_request_without_digests_and_its_retry_are_accepted_once_in_any_order(endpoint):
    attempt(**{"X-Api-Key": "not-stored"})
    as_the_first_release_kept_it()
    attempt(**{"X-Api-Key": "not-stored"})
    older, newer = Rejection.objects.order_by("pk")

    assert len(rejections.accept(newer)) == 1
    assert rejections.accept(older) == []


def test_a_request_that_was_erased_without_digests_does_not_come_back(endpoint):
    attempt(**{"X-Delivery-Id": "D-1"})
    erase(Filters(value="r1"))
    as_the_first_release_kept_it()
    configure(endpoint, id_header="X-Delivery-Id")

    assert outcome(attempt(**{"X-Delivery-Id": "D-1"})) == DUPLICATE


def test_an_old_request_without_digests_is_remembered_once_it_is_accepted(endpoint):
    attempt()
    as_the_first_release_kept_it()
    Rejection.objects.update(received_at=days_ago(31))
    resolve_all(rejections.accept)
    prune()
    configure(endpoint, id_path="ref")

    assert outcome(attempt()) == DUPLICATE
