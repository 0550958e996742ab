"""Which `once_per` keys are empty, and that the others keep their digests."""

from collections import namedtuple
from dataclasses import make_dataclass

import pytest
from hypothesis import given, settings, strategies

from tests.processing.helpers import apply, effects, send, status
from webhook_inbox import handler
from webhook_inbox.models import Attempt, OnceKey
from webhook_inbox.processing.blanks import is_blank
from webhook_inbox.testing import drain
from webhook_inbox.text import digest

Pair = namedtuple("Pair", "account id")
Key = make_dataclass("Key", ["account", "id"])


def handle_two_with(key):
    handler("shop", name="ship", once_per=lambda event: key)(apply)
    events = send("first"), send("second")
    drain(raise_errors=False)
    return [status(event) for event in events]


@pytest.mark.parametrize(
    "key",
    [("", ""), [None, " "], ((), [("", None)]), {"account": "", "id": None}, set(), b" ", Pair("", ""), Key("", None)],
    ids=repr,
)
def test_a_key_of_blanks_fails_each_event_and_skips_none(endpoint, key):
    assert (handle_two_with(key), effects()) == (["failed", "failed"], [])
    assert all("empty key" in attempt.error for attempt in Attempt.objects.all())


@pytest.mark.parametrize(
    "key", [0, False, (0, ""), (None, False), ("", "in_1"), {"id": "in_1"}, "None", Key("", 1)], ids=repr
)
def test_any_other_key_works_under_the_digest_of_its_text(endpoint, key):
    assert (handle_two_with(key), effects()) == (["processed", "processed"], ["first"])
    assert OnceKey.objects.get().digest.hex == digest("ship", endpoint.pk, str(key))[:32]


blanks = strategies.recursive(
    strategies.sampled_from([None, "", " ", "\t\n", b""]),
    lambda inner: (
        strategies.lists(inner) | strategies.tuples(inner) | strategies.dictionaries(strategies.text(), inner)
    ),
    max_leaves=8,
)


@settings(derandomize=True, database=None, deadline=None, max_examples=50)
@given(blanks, strategies.sampled_from([0, 0.0, False, "a", b"a"]))
def test_one_value_at_any_depth_makes_a_key(blank, value):
    assert is_blank(blank)
    assert not is_blank((blank, [{"id": value}, blank]))
