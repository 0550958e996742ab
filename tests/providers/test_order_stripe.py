"""Stripe's times are whole seconds, and one change often makes several events."""

import random
from itertools import count, pairwise, permutations

import pytest

from tests.providers.ordering import applied, assert_in_order
from tests.providers.sender import stored
from webhook_inbox import RetryLater, batch_handler, handler
from webhook_inbox.models import InboxEvent
from webhook_inbox.processing.staleness import MAX_TIED, in_order
from webhook_inbox.testing import drain, send_webhook

SECOND = 1_790_000_000
_numbers = count()


@pytest.fixture(autouse=True)
def stripe(make_endpoint):
    return make_endpoint("stripe", "stripe")


def event(event_type, before=None, *, at=SECOND, **state):
    kind = event_type.removeprefix("customer.").rpartition(".")[0] or "customer"
    data = {"object": {"id": "obj_1", "object": kind, **state}, **({"previous_attributes": before} if before else {})}
    return event_type, {"id": f"evt_{next(_numbers)}", "created": at, "data": data}


def update(old, new, **state):
    return event("customer.subscription.updated", {"status": old}, status=new, **state)


def send(*events):
    for event_type, payload in events:
        assert send_webhook("stripe", payload, event_type=event_type).status_code == 200


@pytest.mark.parametrize(
    "life",
    [
        "customer.subscription.created:incomplete customer.subscription.updated:incomplete "
        "customer.subscription.updated:active customer.subscription.updated:canceled "
        "customer.subscription.deleted:canceled",
        "invoice.created:draft invoice.updated:draft invoice.finalized:open invoice.payment_succeeded:paid",
        "invoice.payment_failed:open invoice.voided:void",
        "invoice.finalized:open invoice.marked_uncollectible:uncollectible invoice.paid:paid",
        "payment_intent.created:requires_payment_method payment_intent.processing:processing "
        "payment_intent.succeeded:succeeded",
        "charge.pending:pending charge.succeeded:succeeded",
        "payout.created:pending payout.updated:in_transit payout.paid:paid payout.failed:failed",
        "checkout.session.completed:complete checkout.session.async_payment_succeeded:complete",
        "customer.created: customer.updated: customer.deleted:",
    ],
)
def test_within_a_second_the_stage_decides(life):
    assert_in_order("stripe", *(event(step.split(":")[0], status=step.split(":")[1]) for step in life.split()))


def test_an_inquiry_that_is_closed_stays_closed():
    steps = {"updated": "warning_needs_response", "closed": "warning_closed"}

    assert_in_order("stripe", *(event(f"charge.dispute.{a}", object="dispute", status=b) for a, b in steps.items()))


def test_time_comes_before_the_stage():
    assert_in_order("stripe", event("plan.deleted"), event("plan.created", at=SECOND + 1))


def test_a_coupon_that_is_replaced_within_a_second_ends_as_the_new_one():
    old, new = {"created": SECOND - 500}, {"created": SECOND}

    assert_in_order(
        "stripe", event("coupon.deleted", **old), event("coupon.created", **new), event("coupon.deleted", **new)
    )


@pytest.mark.parametrize(
    ("older", "newer"),
    [
        (update("trialing", "active"), update("active", "past_due")),
        (
            update("trialing", "active", metadata={}),
            event("customer.subscription.updated", {"metadata": {"a": None}}, status="active", metadata={"a": "1"}),
        ),
        (
            event(
                "customer.subscription.updated",
                {"items": {"data": [{"quantity": 1}]}},
                items={"data": [{"quantity": 2}]},
            ),
            event(
                "customer.subscription.updated",
                {"items": {"data": [{"quantity": 2}]}},
                items={"data": [{"quantity": 3}]},
            ),
        ),
        (event("charge.succeeded", refunded=False), event("charge.refunded", {"refunded": False}, refunded=True)),
    ],
)
def test_previous_attributes_tell_two_updates_apart(older, newer):
    assert_in_order("stripe", older, newer)


def test_the_newer_update_is_not_stale_when_the_older_arrived_later_and_ran_first():
    fresh = []
    handler("stripe")(lambda event: event.is_stale or fresh.append(event.payload["data"]["object"]["status"]))
    send(update("active", "past_due"), update("trialing", "active"))
    InboxEvent.objects.filter(pk=stored()[0].pk).update(ready=False, due=stored()[0].due + 60)

    drain()
    drain(advance=120)

    assert fresh == ["active", "past_due"]


@pytest.mark.parametrize("ordered", [False, True])
def test_a_chain_of_stored_updates_ends_on_its_last_in_any_order(ordered):
    chain = [update("trialing", "active"), update("active", "past_due"), update("past_due", "unpaid")]

    for arrival in permutations(chain):
        assert arrival[applied("stripe", arrival, ordered=ordered, one_by_one=False)[-1]] is chain[-1]


@pytest.mark.parametrize("states", ["aba", "abca"])
def test_updates_that_lead_in_a_circle_go_by_arrival(states):
    updates = [update(old, new) for old, new in pairwise(states)]

    assert applied("stripe", updates, one_by_one=False) == list(range(len(updates)))


def test_without_the_other_payload_arrival_decides():
    stale = []
    handler("stripe")(lambda event: stale.append(event.is_stale))
    send(update("active", "past_due"))
    drain()
    InboxEvent.objects.update(cleared="pruned", body=b"")
    send(update("trialing", "active"))
    drain()

    assert stale == [False, False]


@pytest.mark.parametrize(("updates", "fresh"), [(3, [3]), (MAX_TIED + 1, [1])])
def test_a_list_has_one_fresh_update_and_among_very_many_it_is_the_last_to_arrive(updates, fresh):
    seen = []
    batch_handler("stripe")(lambda events: seen.extend(each for each in events if not each.is_stale))
    send(*(update(number - 1, number) for number in range(updates, 0, -1)))
    drain()

    assert [each.payload["data"]["object"]["status"] for each in seen] == fresh


def test_an_update_that_waits_for_the_creation_does_not_hold_it_back(stripe):
    stripe.ordered = True
    stripe.save()
    done = []

    @handler("stripe")
    def mirror(event):
        if event.event_type.endswith("updated") and not done:
            raise RetryLater(60)
        done.append(event.event_type.rpartition(".")[2])

    send(update("incomplete", "active"))
    drain()
    send(event("customer.subscription.created", status="incomplete"))
    drain(advance=61)

    assert done == ["created", "updated"]


def test_the_stages_do_not_describe_an_object_of_the_users_choice(make_endpoint):
    make_endpoint("own", "stripe", options={"object_id_path": "data.object.customer"})
    events = [event("customer.subscription.deleted", customer="c"), event("invoice.created", customer="c")]

    assert applied("own", events) == [0, 1]


@pytest.mark.parametrize("seed", range(20))
def test_any_shuffle_of_a_chain_is_put_back_in_order(seed):
    chance = random.Random(seed)
    steps = chance.sample(range(size := chance.randint(1, 12)), size)

    order = in_order(dict(enumerate(steps)), lambda first, second: second == first + 1)

    assert [steps[pk] for pk in order] == sorted(steps)


def test_an_event_that_is_moved_before_another_leaves_the_rest_as_they_arrived():
    assert in_order({1: "b", 2: "unrelated", 3: "a"}, lambda *pair: pair == ("a", "b")) == [3, 1, 2]
