import dataclasses
import json
import random
from urllib.parse import urlencode

import pytest

from tests.operations.helpers import backdate, days_ago, fail_on
from tests.processing.helpers import send
from webhook_inbox import handler
from webhook_inbox.exceptions import OperationError
from webhook_inbox.models import Attempt, InboxEvent, Message
from webhook_inbox.operations import Filters, erase
from webhook_inbox.operations.finding import filters
from webhook_inbox.operations.finding.filters import search
from webhook_inbox.operations.finding.times import parse_moment
from webhook_inbox.testing import drain

pytestmark = pytest.mark.usefixtures("endpoint")


def found(**given):
    return list(Filters(**given).events().values_list("event_id", flat=True))


def holding(body, body_format="json", event_id="holder"):
    event = send(event_id)
    Message.objects.filter(pk=event.pk).update(body=body, body_format=body_format)


def test_each_filter_selects_its_events(make_endpoint):
    make_endpoint("tenant", source="tenants")
    fail_on("invoice.*")
    old = backdate(send("old", "invoice.paid", data={"id": "in_1"}), 3)
    send("new", "order.paid")
    other = send("other", "invoice.paid", slug="tenant")
    Message.objects.filter(pk=other.pk).update(account="acct_1")
    drain(raise_errors=False)

    assert found() == ["old", "new", "other"]
    assert found(endpoint="tenant") == found(source="tenants") == found(account="acct_1") == ["other"]
    assert found(status="failed") == found(handler="failing") == found(group=Attempt.objects.get().group) == ["old"]
    assert found(event_id="old") == found(object_id="in_1") == found(request_id=old.request_id) == ["old"]
    assert found(status="failed,ignored", type="invoice.*") == ["old", "other"]
    assert found(since="2d") == ["new", "other"]
    assert found(until=days_ago(2).date().isoformat(), since=days_ago(9).isoformat()) == ["old"]


def test_the_outbox_is_a_source_of_its_own():
    handler("shop", name="emits")(lambda event: event.emit("mail", {}))
    send("parent")
    drain()

    assert found(source="shop") == found(handler="emits") == ["parent"]
    assert [event.event_type for event in Filters(source="outbox").events()] == ["mail"]


@pytest.mark.parametrize("more", [{}, {"value": "x"}])
@pytest.mark.parametrize("chunk", [1, 100])
def test_a_limit_takes_either_end_and_leaves_the_queryset_refinable(more, chunk, monkeypatch):
    monkeypatch.setattr(filters, "CHUNK", chunk)
    for name in "abc":
        send(name, note="x")

    assert (found(limit=2, **more), found(limit=9, **more)) == (["a", "b"], ["a", "b", "c"])
    newest = Filters(limit=2, **more).events(newest_first=True)
    assert [event.event_id for event in newest.filter(status="received")] == ["c", "b"]


@pytest.mark.parametrize(
    ("pattern", "types"),
    [
        ("a.*", ["a.b", "a.c", "a.\n"]),
        ("a?b", ["a.b", "axb"]),
        ("a.[!b]", ["a.c", "a.\n"]),
        ("[A-Z].b", ["A.b"]),
        ("x[0]", ["x[0]"]),
        ("a.b", ["a.b"]),
    ],
)
def test_a_type_is_matched_as_a_handler_would_match_it(pattern, types):
    for event_type in ("a.b", "a.c", "axb", "A.b", "a.\n", "x[0]"):
        send(event_type=event_type)

    assert [event.event_type for event in Filters(type=pattern).events()] == types


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"endpoint": "shpo"}, "Did you mean 'shop'"),
        ({"source": "shpo"}, "Did you mean 'shop'"),
        ({"status": "faild"}, "Did you mean 'failed'"),
        ({"handler": "failng"}, "Did you mean 'failing'"),
        ({"group": "abc\0"}, "No event is in a failure group"),
        ({"type": "[z-a]"}, "not a pattern"),
        ({"since": "yesterday"}, "not a time"),
        ({"since": "0001-01-01T00:00+23:00"}, "not a time"),
        ({"since": "999999999w"}, "not a length of time"),
        ({"since": "1h", "until": "2h"}, "No time is left"),
        ({"limit": 0}, "1 or more"),
        ({"endpoint": "shop", "value": ""}, "value is given, but empty"),
    ],
)
def test_a_mistake_is_an_error_and_never_an_empty_result(given, message):
    fail_on()
    with pytest.raises(OperationError, match=message):
        Filters(**given).events()


@pytest.mark.parametrize("blank", [None, "", " \t"])
@pytest.mark.parametrize("name", [field.name for field in dataclasses.fields(Filters) if field.name != "limit"])
def test_a_filter_that_is_none_or_blank_is_an_error_that_names_it(name, blank):
    send("evt_1")

    for given in ({name: blank}, {"endpoint": "shop", name: blank}):
        for use in [erase] if blank and name == "value" else [Filters.events, erase]:  # Whitespace can be looked for.
            with pytest.raises(OperationError, match=f"is given, but empty: {name}="):
                use(Filters(**given))

    assert InboxEvent.objects.get().payload


def test_zero_is_a_value_and_none_is_no_limit():
    send("zero", number=0), send("one", number=1)

    assert found(value=0, limit=None) == ["zero"]


@pytest.mark.parametrize("use_tz", [True, False])
def test_a_time_without_an_offset_is_local(settings, use_tz):
    settings.TIME_ZONE, settings.USE_TZ = "Asia/Tokyo", use_tz

    assert parse_moment("2027-01-02") == parse_moment("2027-01-01T15:00Z") == parse_moment("2027-01-01 16:00+01:00")


@pytest.mark.parametrize(
    ("value", "body", "body_format", "matches"),
    [
        ("cus_1", rb'{"a": [{"b": "cus_1"}]}', "json", True),
        ("cus_1", rb'{"a": "\u0063us\u005F1"}', "json", True),
        ("cus_1", rb'{"a": "cus_12", "b": "xcus_1", "c": "for cus_1", "d": "CUS_1", "cus_1": 0}', "json", False),
        ("gid://shop/1", rb'{"a": "gid:\/\/shop\/1"}', "json", True),
        ("zoë😀", rb'{"a": "zo\u00eb\ud83d\ude00"}', "json", True),
        ("\0", rb'{"a": "\u0000"}', "json", True),
        ("1200", rb'{"a": 1200}', "json", True),
        ("1200", rb'{"a": "1200"}', "json", True),
        ("1250", rb'{"a": 1.25e3}', "json", True),
        ("1200", rb'{"a": 12000, "b": 1200.5, "c": -1200}', "json", False),
        ("9007199254740993", rb'{"a": 9007199254740992}', "json", False),
        ("1", rb'{"a": true}', "json", False),
        ("+1 555", b"From=%2B1+555&To=1", "form", True),
        ("+1 555", b"From=%2B1+5556", "form", False),
        ("a@b.c", urlencode({"payload": '{"to": "a@b.c"}'}).encode(), "json_in_form", True),
        ("a&b", b"<r><name>a&amp;&#98;</name></r>", "xml", True),
        ("cus_1", b"sent to cus_1.", "text", True),
        ("cus_1", b"sent to cus_12", "text", False),
    ],
)
def test_a_value_matches_whole_however_it_was_escaped(value, body, body_format, matches):
    holding(body, body_format)

    assert found(value=value) == (["holder"] if matches else [])


def test_any_text_finds_itself_and_not_a_longer_one():
    rng = random.Random(1)
    values = {"".join(rng.choices("aB0-.%_/\\\"' \n\0é😀\ud800", k=rng.randint(1, 5))) for _ in range(60)}
    bodies = {value: json.dumps({"a": [value]}, ensure_ascii=rng.random() < 0.5) for value in sorted(values)}
    for number, body in enumerate(bodies.values()):
        holding(body.encode(errors="surrogatepass"), event_id=f"holder {number}")

    assert [found(value=value) for value in bodies] == [[f"holder {number}"] for number in range(len(bodies))]


def test_a_value_is_searched_across_chunks_and_refused_when_too_common(monkeypatch):
    monkeypatch.setattr("webhook_inbox.operations.finding.values.CHUNK", 2)
    monkeypatch.setattr("webhook_inbox.operations.finding.values.CHUNK_BYTES", 1)
    for name in "abcde":
        send(name, note="common")
    assert found(value="common") == list("abcde")

    monkeypatch.setattr(filters, "MOST_VALUE_MATCHES", 4)
    with pytest.raises(OperationError, match="More than 4 events"):
        found(value="common")


def test_the_description_withholds_what_may_name_a_person():
    described = Filters(endpoint="shop", value="cus_1", account="acct_1", object_id="in_1").describe()

    assert described == "endpoint shop, object id (withheld), account (withheld), value (withheld)"
    assert Filters(limit=3).is_empty


def test_search_takes_any_exact_id():
    long_id = "x" * 3000
    event = send("evt_1", data={"id": long_id})
    send("evt_12")
    Message.objects.filter(pk=event.pk).update(account="acct_1")

    for text in ("evt_1", long_id, "acct_1", event.request_id):
        assert list(search(text).filter(status="received")) == [event]
    assert [list(search(text)) for text in ("", "evt", "\0", "\ud800")] == [[]] * 4
