"""A filter selects the same events, or meets the same refusal, whichever way it is given."""

import json
import re
from argparse import ArgumentParser
from contextlib import contextmanager
from typing import NamedTuple
from urllib.parse import urlencode

import pytest
from django.contrib.messages import get_messages
from django.db import transaction

from tests.admin.incident import EVENTS, REPLAYS
from tests.api.conftest import all_codenames
from tests.commands.helpers import webhooks
from tests.manual.pages import read, rows
from tests.operations.helpers import backdate, fail_on
from tests.processing.helpers import send
from webhook_inbox.management.commands.webhooks import SUBCOMMANDS
from webhook_inbox.models import Attempt, AuditRecord, InboxEvent, Message, Replay
from webhook_inbox.operations import replay
from webhook_inbox.operations.finding.filters import FILTERS
from webhook_inbox.operations.permissions import PERMISSIONS
from webhook_inbox.testing import drain, send_webhook

OPERATIONS = ["list", "replay", "erase"]
CHANGES = OPERATIONS[1:]
NUMBERS = [name for name, entry in FILTERS.items() if entry.is_number]


class Refused(NamedTuple):
    why: str


def through_admin(api, operation, pairs):
    api.client.cookies.pop("messages", None)
    if operation == "list":
        response = api.client.get(f"{EVENTS}?{urlencode(pairs)}")
    else:
        url = f"{REPLAYS}new/" if operation == "replay" else f"{EVENTS}erase/"
        response = api.client.post(f"{url}?{urlencode(pairs)}")
    if response.status_code == 403:
        return Refused("forbidden")
    if operation == "list":
        found = response.context
        return Refused(str(found["mistake"])) if "mistake" in found else {each.event_id for each in found["events"]}
    errors = [Refused(each.message) for each in get_messages(response.wsgi_request) if each.level_tag == "error"]
    return errors[0] if errors else changed(operation)


def through_api(api, operation, pairs):
    if operation == "list":
        response = api.call("GET", f"events/?{urlencode(pairs)}")
    else:
        body = ", ".join(f"{json.dumps(name)}: {json.dumps(value)}" for name, value in pairs)  # A name may repeat.
        response = api.client.post(f"/api/events/{operation}/", f"{{{body}}}", "application/json")
    answer = response.json()
    if response.status_code >= 400:
        return Refused("forbidden" if response.status_code == 403 else answer.get("detail", str(answer)))
    return {each["event_id"] for each in answer["results"]} if operation == "list" else changed(operation)


def through_command(api, operation, pairs):
    options = [f"--{name.replace('_', '-')}={value}" for name, value in pairs]
    result = webhooks(operation, "--json", *options, typed="y\n")
    if result.code:
        return Refused(result.err)
    return {each["event_id"] for each in result.json} if operation == "list" else changed(operation)


def changed(operation):
    changes = {"cleared": "erased"} if operation == "erase" else {"status": "retrying"}
    return set(InboxEvent.objects.filter(**changes).values_list("event_id", flat=True))


@contextmanager
def undone():
    with transaction.atomic():
        yield
        transaction.set_rollback(True)


def outcomes(api, operation, *pairs, ways=(through_admin, through_api, through_command)):
    """Return what each way in does with the same events."""
    found, records = [], AuditRecord.objects.count()
    for way in ways:
        with undone():
            found.append(way(api, operation, pairs))
            if isinstance(found[-1], Refused):
                assert (changed("replay"), changed("erase"), AuditRecord.objects.count()) == (set(), set(), records)
    return found


def assert_refused(found, why):
    assert [each for each in found if not (isinstance(each, Refused) and re.search(why, each.why))] == []


@pytest.fixture
def examples(endpoint, make_endpoint):
    """Three finished events. For each filter, a value and the events that it selects."""
    make_endpoint("tenant", source="tenants")
    fail_on("invoice.*")
    old = backdate(send("old", "invoice.paid", data={"id": "in_1"}, customer="cus_1"), 3)
    new = send("new", "order.paid", data={"id": " in_1"}, note=" ")
    other = send("other", "invoice.paid", slug="tenant")
    Message.objects.filter(pk=other.pk).update(account="acct_1")
    drain(raise_errors=False)
    record = replay(InboxEvent.objects.filter(pk=new.pk))
    drain()
    return {
        "endpoint": ("shop", {"old", "new"}),
        "source": ("tenants", {"other"}),
        "status": ("failed", {"old"}),
        "type": ("invoice.*", {"old", "other"}),
        "event_id": ("new", {"new"}),
        "object_id": ("in_1", {"old"}),
        "account": ("acct_1", {"other"}),
        "request_id": (old.request_id, {"old"}),
        "handler": ("failing", {"old"}),
        "group": (Attempt.objects.get().group, {"old"}),
        "replay": (record.pk, {"new"}),
        "value": ("cus_1", {"old"}),
        "since": ("2d", {"new", "other"}),
        "until": ("2d", {"old"}),
        "limit": (1, {"other"}),
    }


@pytest.mark.parametrize("name", FILTERS)
def test_a_filter_selects_the_same_events(api, examples, name):
    value, expected = examples[name]
    assert {
        each["event_id"] for each in webhooks("show", "--json", f"--{name.replace('_', '-')}={value}").json
    } == expected
    for operation in ["list"] if name == "limit" else OPERATIONS:
        assert outcomes(api, operation, (name, value)) == [expected] * 3, operation


@pytest.mark.parametrize("operation", OPERATIONS)
def test_text_is_read_alike(api, examples, operation):
    assert outcomes(api, operation, ("status", "failed, ignored"), ("source", "shop")) == [{"old", "new"}] * 3
    assert outcomes(api, operation, ("object_id", " in_1")) == [{"new"}] * 3
    assert outcomes(api, operation, ("event_id", "nobody")) == [set()] * 3


@pytest.mark.parametrize("number", ["19.90", "0.10000000000000000001", "12345678901234567890123"])
def test_a_number_in_the_apis_body_keeps_its_digits(api, endpoint, number):
    send_webhook("shop", f'{{"event_id": "number", "total": {number}}}')
    send("text", total=number), send("near", total=0.1)
    assert outcomes(api, "erase", ("value", number)) == [{"number", "text"}] * 3
    api.client.post("/api/events/erase/", f'{{"value": {number}}}', "application/json")
    assert changed("erase") == {"number", "text"}


@pytest.mark.parametrize("number", ["1.2345678E7", "2.5e-4"])
def test_the_api_reads_a_value_with_an_exponent(api, endpoint, number):
    send("wanted", total=12345678, share=0.00025), send("other", total=1)
    api.client.post("/api/events/erase/", f'{{"value": {number}}}', "application/json")
    assert changed("erase") == {"wanted"}


def test_a_fraction_elsewhere_in_the_apis_body_stays_a_number(api, endpoint):
    api.patch("endpoints/shop/", {"metadata": {"share": 0.5}})
    assert api.get("endpoints/shop/")["metadata"] == {"share": 0.5}
    assert api.post("events/replay/", {"endpoint": "shop", "rate": 0.5}, 202)["rate"] == 0.5


def test_forcing_passes_over_an_event_that_the_handler_does_not_listen_to(api, examples):
    event = InboxEvent.objects.get(event_id="new")
    api.client.post(f"{REPLAYS}force/?id={event.pk}", {"handler": "failing"})
    api.post(f"events/{event.pk}/replay/", {"handler": "failing", "force": True}, 202)
    assert (
        webhooks("replay", "--event-id=new", "--handler=failing", "--force", "--no-input").out == "Nothing to replay.\n"
    )
    assert list(Replay.objects.filter(forced_handler="failing").values_list("total", flat=True)) == [0, 0]


@pytest.mark.parametrize("operation", CHANGES)
def test_a_change_with_a_limit_takes_the_oldest_but_a_page_that_can_be_sent_twice_refuses_one(api, examples, operation):
    in_admin, *others = outcomes(api, operation, ("since", "2d"), ("limit", 1))
    assert others == [{"new"}] * 2
    assert_refused([in_admin], "A limit only shortens the list")


@pytest.mark.parametrize("pairs", [[], [("limit", 1)]])
@pytest.mark.parametrize("operation", CHANGES)
def test_a_change_needs_a_filter_besides_the_limit(api, examples, operation, pairs):
    found = outcomes(api, operation, *pairs)[len(pairs) :]  # The admin takes no limit for a change.
    assert_refused(found, "needs a filter other than the limit, such as endpoint")
    assert len(set(found)) == 1


def test_the_refusal_says_how_to_replay_every_event(api, examples):
    advice = re.search(r"set the filter (\w+) to (\w+)", webhooks("replay").err).groups()
    assert outcomes(api, "replay", advice) == [{"old", "new", "other"}] * 3


@pytest.mark.parametrize("name", FILTERS)
def test_a_repeated_filter_is_refused(api, examples, name):
    pair = (name, examples[name][0])
    for operation in OPERATIONS:
        assert_refused(outcomes(api, operation, pair, pair), "once")


@pytest.mark.parametrize("name", FILTERS)
def test_a_blank_filter_is_refused(api, examples, name):
    other = ("source", "shop") if name == "endpoint" else ("endpoint", "shop")
    why = "(?i)int|whole number" if name in NUMBERS else "empty|blank"
    for operation in OPERATIONS:
        empty_field, *others = outcomes(api, operation, other, (name, ""))
        assert empty_field == {"old", "new"}  # A browser sends every field of the form.
        assert_refused(others, why)
        whitespace = outcomes(api, operation, other, (name, " "))
        if name == "value" and operation != "erase":
            assert whitespace == [{"new"}] * 3
        else:
            assert_refused(whitespace, why)


@pytest.mark.parametrize(
    ("pairs", "why"),
    [
        ([("endpoint", "shpo")], "Did you mean 'shop'"),
        ([("endpoint", " shop")], "Did you mean 'shop'"),
        ([("source", "tenant")], "Did you mean 'tenants'"),
        ([("status", "failed,ignord")], "Did you mean 'ignored'"),
        ([("type", "[z-a]")], "not a pattern"),
        ([("handler", "failng")], "Did you mean 'failing'"),
        ([("group", "abc")], "No event is in a failure group"),
        ([("replay", 10**9)], "There is no replay"),
        ([("since", "yesterday")], "not a time"),
        ([("since", "1h"), ("until", "2h")], "No time is left"),
    ],
)
def test_a_mistake_is_refused_in_the_same_words(api, examples, pairs, why):
    found = [each for operation in OPERATIONS for each in outcomes(api, operation, *pairs)]
    assert_refused(found, why)
    assert len(set(found)) == 1


@pytest.mark.parametrize("name", NUMBERS)
def test_a_number_is_whole_and_in_range(api, examples, name):
    for operation in OPERATIONS:
        for bad in (0, -1, 2**63, "1.5", "many"):
            assert_refused(outcomes(api, operation, ("endpoint", "shop"), (name, bad)), f"(?i){name}")


@pytest.mark.parametrize("operation", OPERATIONS)
def test_a_mistyped_filter_is_refused(api, examples, operation):
    assert_refused(outcomes(api, operation, ("endpoint", "shop"), ("acount", "acct_1")), "acount")


@pytest.mark.parametrize("name", FILTERS)
def test_a_filter_needs_only_the_permissions_of_its_entry(api, examples, name):
    extra = set(PERMISSIONS.get(FILTERS[name].needs, ()))
    assert extra == ({"view_payload"} if name == "value" else set())
    pairs = {"until": "0s", name: examples[name][0]}.items()
    for operation in ["list"] if name == "limit" else OPERATIONS:
        own = set(PERMISSIONS["view_events" if operation == "list" else operation])
        api.permit(*own | extra)
        assert outcomes(api, operation, *pairs) == outcomes(api, operation, *pairs, ways=[through_command]) * 3
        for codename in extra:
            api.permit(*all_codenames() - {codename})
            assert_refused(outcomes(api, operation, *pairs, ways=[through_admin, through_api]), "forbidden")
            assert f'name="{name}"' not in api.client.get(EVENTS).text


@pytest.mark.parametrize("name", ["object_id", "account", "value"])
def test_no_record_keeps_a_filter_that_may_name_a_person(api, examples, name):
    value = examples[name][0]
    for way in (through_admin, through_api, through_command):
        with undone():
            assert way(api, "replay", [(name, value)]) == way(api, "erase", [(name, value)]) == examples[name][1]
            records = str([*Replay.objects.values(), *AuditRecord.objects.values()])
            assert (value in records, "(withheld)" in records) == (False, True)


@pytest.mark.parametrize("name", FILTERS)
def test_a_filter_is_offered_and_explained_everywhere(api, schema, name):
    text, option = str(FILTERS[name].help), f"--{name.replace('_', '-')}"
    page = api.client.get(EVENTS)
    assert f'name="{name}"' in page.text
    assert page.context["selection"][name].help_text == text

    parameters = {each["name"]: each for each in schema["paths"]["/api/events/"]["get"]["parameters"]}
    bodies = [schema["components"]["schemas"][f"Inbox{kind}Many"]["properties"] for kind in ("Replay", "Erase")]
    assert all(fields[name]["description"].startswith(text) for fields in (parameters, *bodies))

    for command in ("show", *OPERATIONS):
        SUBCOMMANDS[command].add_arguments(parser := ArgumentParser(color=False))
        assert f"{option} {name.upper()} {text}" in " ".join(parser.format_help().split())

    assert option in " ".join(row[0] for row in rows("docs/commands.md", "Filters"))
    assert f"`{name}`" in read("docs/api.md").partition("### Filters")[2].partition("\n## ")[0]
